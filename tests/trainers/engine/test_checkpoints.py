import errno
import os
import signal

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from nin_keras.data.images.storage import ChangedPhotoError
from nin_keras.errors import InputError
from trainers.engine import checkpoints
from trainers.engine.checkpoints import Checkpoint, Checkpoints, Progress

RECIPE = {"optimizer": "adamw", "average_decay": 0.5, "schedule": "cosine", "warmup": 0.2}


def saved_steps(folder):
    return [int(path.stem[5:]) for path in Checkpoints(folder / "checkpoints").paths()]


def filled(folder, steps=(1, 2)):
    store = Checkpoints(folder)
    for step in steps:
        store.save(Checkpoint(Progress(step), [np.full(50, step, "float32")]))
    return store


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_mid_epoch_and_the_resume_is_exact(fit, regression, tmp_path, number):
    whole, first, second = regression(), regression(), regression()
    expected = fit(whole, "whole", **RECIPE)
    first.after_update = lambda step: step == 4 and signal.raise_signal(number)
    with pytest.raises(KeyboardInterrupt, match="Stopped after step 6 of 12, and saved"):
        fit(first, **RECIPE)
    assert saved_steps(tmp_path / "run") == [4, 6]

    resumed = fit(second, **RECIPE)
    assert second.updates == list(range(6, 12))
    np.testing.assert_array_equal(second.weights()[0], whole.weights()[0])
    assert [row["loss"] for row in resumed.history] == [row["loss"] for row in expected.history]
    assert saved_steps(tmp_path / "run") == [6, 8, 12]


@pytest.mark.parametrize(("where", "step"), [("batches", 6), ("validate", 8), ("validate", 12)])
def test_an_unreadable_photo_saves_and_the_resume_is_exact(fit, regression, tmp_path, where, step):
    whole, first, second = regression(), regression(), regression()
    expected = fit(whole, "whole", **RECIPE)

    def batches(*arguments):
        missing = tf.data.TFRecordDataset(str(tmp_path / "gone"))
        some = whole.batches(*arguments)
        return some.take(step).concatenate(tf.data.Dataset.zip(some, missing).map(lambda x, _: x))

    def validate():
        if len(first.updates) == step:
            raise ChangedPhotoError
        return regression.validate(first)

    setattr(first, where, {"batches": batches, "validate": validate}[where])
    with pytest.raises((ChangedPhotoError, tf.errors.NotFoundError)):
        fit(first, **RECIPE)
    resumed = fit(second, **RECIPE)
    assert second.updates == list(range(step, 12))
    np.testing.assert_array_equal(second.weights()[0], whole.weights()[0])
    for name in ("step", "loss", "val_loss"):
        assert [row[name] for row in resumed.history] == [row[name] for row in expected.history]


def test_older_checkpoints_go_only_if_the_newest_is_whole(tmp_path):
    store = filled(tmp_path, [1, 2, 3])
    whole = store.paths()[-1].read_bytes()
    store.paths()[-1].write_bytes(whole[:-1])
    store.keep_only_newest()
    assert len(store.paths()) == 3
    store.paths()[-1].write_bytes(whole)
    store.keep_only_newest()
    assert [path.name for path in tmp_path.iterdir()] == ["step-000000003.npz"]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_damage_anywhere_never_restores_wrong_values(tmp_path_factory, place, truncate):
    store = filled(tmp_path_factory.mktemp("checkpoints"))
    content = bytearray(store.paths()[-1].read_bytes())
    position = int(place * len(content))
    content[position] ^= 0xFF
    store.paths()[-1].write_bytes(content[:position] if truncate else content)
    newest = store.newest()
    assert newest.progress.step == 1 or not truncate
    assert [value.tolist() for value in newest.values] == [[newest.progress.step] * 50]


def test_a_damaged_checkpoint_is_named_and_kept_aside(tmp_path, caplog):
    store = filled(tmp_path)
    store.paths()[-1].write_bytes(b"")
    assert store.newest().progress.step == 1
    assert "step-000000002.npz is damaged" in caplog.text
    assert (tmp_path / "step-000000002.damaged").exists()


def test_a_run_with_only_damaged_checkpoints_does_not_start_again_silently(tmp_path):
    store = filled(tmp_path, [1])
    store.paths()[0].write_bytes(b"?")
    with pytest.raises(InputError, match="Every checkpoint"):
        store.newest()


def test_a_full_disk_loses_nothing(tmp_path, monkeypatch):
    store = filled(tmp_path, [1, 2, 3])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def full(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match=r"No space left.*Earlier checkpoints are intact"):
        store.save(Checkpoint(Progress(4), []))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_newer_format_is_refused_and_left_alone(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "FORMAT", 2)
        store = filled(tmp_path)
    with pytest.raises(InputError, match="newer nin-keras"):
        store.newest()
    assert len(store.paths()) == 2
