"""Replicas and workers, as real processes, against one device."""

import json
import os
import shutil
import time
from contextlib import ExitStack
from pathlib import Path

import keras
import numpy as np
import pytest

from benchmarks.clusters import LocalCluster
from benchmarks.crash_resume import saved_step
from nin_keras import Classifier
from trainers.engine.precision import fastest_precision

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[3] / "contract/stored"


@pytest.fixture
def workers():
    """Starts a loopback worker for each list of flags, in a cluster of two."""
    with ExitStack() as stack:

        def start(*flags_of_each, module="trainers.train"):
            cluster = stack.enter_context(LocalCluster(worker=2))
            return [
                cluster.start(task, module, [*flags, "--strategy=multi_worker"])
                for task, flags in zip(cluster.tasks, flags_of_each, strict=False)
            ]

        yield start


def ending(worker, seconds=180):
    stderr = worker.communicate(timeout=seconds)[1]
    return worker.returncode, stderr


@pytest.fixture
def assert_same_run(last_checkpoint):
    def check(folder, other, score="val_top1"):
        for found, expected in zip(last_checkpoint(folder), last_checkpoint(other), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-5)
        rows = [json.loads((f / "metrics.json").read_text())["history"] for f in (folder, other)]
        for found, expected in zip(*rows, strict=True):
            for name in ("loss", "val_loss", score):
                assert found[name] == pytest.approx(expected[name], rel=1e-3)

    return check


@pytest.mark.parametrize("update", [[], ["--optimizer=muon", "--learning_rate=0.001"]], ids=str)
def test_two_replicas_make_the_same_update(
    update, process, command, tiny, tmp_path, assert_same_run
):
    flags = [*tiny, "--max_steps=4", "--batch_norm=false", "--dropout=0", "--clip_norm=0.1"]
    flags += ["--quantization=none", *update]
    mirrored = ["--strategy=mirrored", "--cpu_replicas=2"]
    two = process("train", *flags, *mirrored, f"--output_dir={tmp_path}/two")
    assert two.status == 0, two.stderr
    assert "replicas: 2" in two.stderr
    assert command("train", *flags, f"--output_dir={tmp_path}/one").status == 0
    assert_same_run(tmp_path / "two", tmp_path / "one")


def test_replicas_and_workers_learn_several_labels_as_one_device_does(
    workers, process, command, colours, tmp_path, assert_same_run
):
    rows, data = ["image,labels"], tmp_path / "data"
    data.mkdir()
    for number, photo in enumerate(sorted(colours.glob("*/*/*.png"))):
        shutil.copy(photo, data / f"{number}.png")
        labels = {"red": "red", "green": "red;green", "blue": ""}[photo.parent.name]
        rows.append(f"{number}.png,{'green' if number % 7 == 0 else labels}")
    (data / "labels.csv").write_text("\n".join(rows))
    flags = [f"--data={data}", "--width=0.25", "--batch_size=12", "--precision=float32"]
    flags += ["--max_steps=4", "--batch_norm=false", "--export=false", "--mirror=true"]
    assert command("train", *flags, f"--output_dir={tmp_path}/one").status == 0
    mirrored = ["--strategy=mirrored", "--cpu_replicas=2", f"--output_dir={tmp_path}/replicas"]
    assert process("train", *flags, *mirrored).status == 0
    both = workers(*[[*flags, f"--output_dir={tmp_path}/workers"]] * 2)
    for status, stderr in map(ending, both):
        assert status == 0, stderr
    for name in ("replicas", "workers"):
        assert_same_run(tmp_path / name, tmp_path / "one", "val_map")


def test_workers_learn_from_a_teacher_as_one_device_does(
    workers, command, colours, tmp_path, assert_same_run
):
    images = keras.Input((16, 16, 3))
    means = keras.layers.GlobalAveragePooling2D()(images)
    scores = keras.layers.Dense(3, "softmax", kernel_initializer=keras.initializers.Identity(0.1))
    Classifier(images, scores(means), labels=["red", "green", "blue"]).save(tmp_path / "t.keras")
    data = shutil.copytree(colours, tmp_path / "data")
    (heap := tmp_path / "heap").mkdir()
    for photo in sorted(data.glob("train/*/1*.png")):
        photo.rename(heap / f"{photo.parent.name}{photo.name}")
    flags = [f"--data={data}", f"--unlabelled={heap}", f"--teacher={tmp_path}/t.keras"]
    flags += ["--width=0.25", "--batch_size=12", "--precision=float32", "--max_steps=4"]
    flags += ["--batch_norm=false", "--export=false"]
    one = command("train", *flags, f"--output_dir={tmp_path}/one", "--json").json
    assert one["teacher"]["used"] > 20
    for status, stderr in map(ending, workers(*[[*flags, f"--output_dir={tmp_path}/two"]] * 2)):
        assert status == 0, stderr
    assert_same_run(tmp_path / "two", tmp_path / "one")


def test_workers_survive_a_kill_and_match_one_process(
    workers, command, tiny, tmp_path, assert_same_run
):
    # A low rate keeps rounding differences from growing.
    flags = [*tiny, "--epochs=6", "--batch_norm=synchronized", "--dropout=0"]
    flags += ["--learning_rate=0.001", "--quantization=none"]
    both = [[*flags, f"--output_dir={tmp_path / name}"] for name in ("chief", "other")]
    chief, other = workers(*both)
    while not saved_step(tmp_path / "chief"):
        assert chief.poll() is None, ending(chief)
        time.sleep(0.002)
    other.kill()
    status, stderr = ending(chief, seconds=60)
    assert status == 2
    assert "Start all the workers again" in stderr

    for status, stderr in map(ending, workers(*both)):
        assert status == 0, stderr
        assert "Resuming after step" in stderr
    assert not (tmp_path / "other").exists()
    assert command("train", *flags, f"--output_dir={tmp_path}/one").status == 0
    assert_same_run(tmp_path / "chief", tmp_path / "one")


def test_workers_that_disagree_both_say_how(workers, tiny, tmp_path, monkeypatch):
    # The second stands for a machine on which `auto` means float16.
    (tmp_path / "other_machine.py").write_text(
        "import runpy\n"
        "from trainers.runs import lifecycle\n"
        "lifecycle.fastest_precision = lambda: 'float16'\n"
        "runpy.run_module('trainers.train', run_name='__main__')\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    flags = [*tiny, f"--output_dir={tmp_path}/run", "--precision=auto"]
    with LocalCluster(worker=2) as cluster:
        chief = cluster.start(("worker", 0), "trainers.train", flags)
        other = cluster.start(("worker", 1), "other_machine", [*flags, "--seed=3"])
        for status, stderr in map(ending, (chief, other)):
            assert status == 2
            assert "seed: 0 → 3" in stderr
            assert f'precision: "{fastest_precision()}" → "float16"' in stderr


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("detector", ["train", f"--data={STORED}/shapes", "--width=0.1", "--last_module=3a"]),
        ("compress", ["--data=sample", f"--model={STORED}/v1/model.keras", "--stages=prune,qat"]),
    ],
)
def test_two_workers_do_the_other_jobs_as_one_process_does(workers, command, name, flags, tmp_path):
    flags = [*flags, "--max_steps=2", "--batch_size=4"]
    if name == "detector":
        flags += ["--image_size=32", "--batch_norm=synchronized", "--precision=float32"]
    flags += ["--min_agreement=0"]  # two steps are too few to recover from pruning
    both = workers(*[[*flags, f"--output_dir={tmp_path}/two"]] * 2, module=f"trainers.{name}")
    for status, stderr in map(ending, both):
        assert status == 0, stderr
    one = command(name, *flags, f"--output_dir={tmp_path}/one", "--json").json
    two = json.loads((tmp_path / "two/metrics.json").read_text())
    assert len(two["devices"]) == 2
    assert (tmp_path / "two/model.tflite").exists()
    assert two["history"][0]["loss"] == pytest.approx(one["history"][0]["loss"], rel=0.1)


def test_a_worker_that_never_arrives_is_named(workers, tiny, tmp_path):
    [chief] = workers([*tiny, f"--output_dir={tmp_path}", "--worker_timeout=1"])
    status, stderr = ending(chief)
    assert status == 2
    assert "Nothing answers at 127.0.0.1:" in stderr
