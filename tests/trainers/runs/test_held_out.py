"""Which photos `evaluate` scores, for runs whose records the tests write themselves."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from nin_keras import InputError
from nin_keras.data import load_dataset
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from trainers import api
from trainers.runs.folder import RunFolder
from trainers.runs.leakage import split_as_trained
from trainers.runs.split_record import SplitRecord

STORED = Path(__file__).parents[2] / "contract/stored"


def names(split):
    return {"/".join(Path(split.name(index)).parts[-2:]) for index in range(len(split))}


def run_on(dataset, folder):
    RunFolder(folder).write("run.json", {"settings": {}, "steps": 1})
    SplitRecord.of(dataset).write(folder / "split.npz")
    (folder / "model.tflite").touch()
    return folder / "model.tflite"


def scored(photos, *models):
    whole = load_dataset(photos, validation_fraction=None)
    return names(split_as_trained(models, whole, str(photos)).validation)


def test_new_photos_are_scored_unless_they_may_be_copies_or_edits(photos, paint, tmp_path):
    before = load_dataset(photos, validation_fraction=0.3, seed=7)
    model, held_out = run_on(before, tmp_path / "run"), names(before.validation)
    assert scored(photos, model) == held_out
    loaded = load_dataset(photos)
    assert split_as_trained([model], loaded, loaded) is loaded, "the caller chose this split"

    paint(photos / "cat", count=2, start=10)
    paint(photos / "bird", count=1)
    trained = Path(before.train.name(0)).rename(photos / "cat/a_png.rf.1.png")
    (photos / "cat/11.png").rename(photos / "cat/a_png.rf.2.png")
    assert scored(photos, model) == held_out | {"cat/10.png", "bird/0.png"}
    trained.unlink()
    assert scored(photos, model) == held_out | {"bird/0.png"}


def test_a_test_set_loses_only_its_training_photos(photos, paint, tmp_path):
    before = load_dataset(photos)
    paint(test := tmp_path / "test/cat", count=2, start=10)
    shutil.copy(before.train.name(0), test / "seen.png")
    shutil.copy(before.validation.name(0), test / "unseen.png")
    model = run_on(before, tmp_path / "run")
    assert scored(test.parent, model) == {"cat/10.png", "cat/11.png", "cat/unseen.png"}


def test_several_models_are_scored_on_what_none_trained_on(photos, tmp_path):
    one, other = (load_dataset(photos, validation_fraction=0.6, seed=seed) for seed in (0, 1))
    first, second = run_on(one, tmp_path / "one"), run_on(other, tmp_path / "other")
    assert scored(photos, first, second) == names(one.validation) & names(other.validation)
    rest = run_on(replace(one, train=one.validation, validation=one.train), tmp_path / "rest")
    with pytest.raises(InputError, match="held out different photos"):
        scored(photos, first, rest)


def test_a_detectors_record_outranks_its_fraction_and_seed(tmp_path):
    pytest.importorskip("pycocotools")
    shutil.copytree(STORED / "shapes/train", tmp_path / "data/train")
    shutil.copy(STORED / "shapes/train.json", data := tmp_path / "data")
    run, usual = shutil.copytree(STORED / "v1-detector", tmp_path / "run"), 0.2
    whole = load_detection_dataset(str(data), None)
    train, validation = (whole.validation.take(rows) for rows in np.split(np.arange(12), [7]))
    SplitRecord.of(replace(whole, train=train, validation=validation)).write(run / "split.npz")
    for fraction in (None, usual):
        model = run / "model.tflite"
        scores = api.evaluate_detector(data, model=model, validation_fraction=fraction)
        assert (scores["images"], scores["skipped_images"], scores["warnings"]) == (5, 7, [])
