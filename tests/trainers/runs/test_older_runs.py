"""A run that release 5376965 began goes on, though its copies are now divided otherwise."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from nin_keras.data import load_dataset
from nin_keras.data.dataset import pixel_hashes
from nin_keras.data.images.storage import ArrayImages
from nin_keras.data.splits import Collection, assemble
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.errors import InputError
from trainers.options.run import RunOptions
from trainers.runs.plan import data_setting
from trainers.runs.run_split import RunSplit
from trainers.runs.split_record import SplitRecord, other_splits, resplit

SHAPES = Path(__file__).parents[2] / "contract/stored/shapes"
# What that release wrote in run.json.
SETTINGS = {
    "classifier": "40 + 10 images, fingerprint ce84a5d9dd410ba4",
    "own splits": "36 + 14 images, fingerprint e6b7c5adde8c9e16",
    "detector": "13 + 3 images, fingerprint 11b58e7d7de8586d",
}


def load(kind, folder, relabelled=False):
    if kind == "detector":
        folder.mkdir(exist_ok=True)
        for number in range(16):
            shutil.copy(SHAPES / f"train/{number % 12}.png", folder / f"{number}.png")
            (folder / f"{number}.txt").write_text(f"0 0.5 0.5 0.4 0.{4 + relabelled}")
        return load_detection_dataset(str(folder), 0.2)
    numbers = np.arange(50) % 40
    classes = numbers % 2 ^ (relabelled & (numbers == 20))
    images = ArrayImages(np.uint8(numbers).reshape(-1, 1, 1, 1), (("all", 50),))
    held_out = (np.arange(50) >= 36) & (kind == "own splits")
    return assemble(Collection(images, list(map(str, classes)), held_out), "all", 0.2, 0)


def going_on(folder, loaded, setting, **options):
    split = RunSplit(
        RunOptions(output_dir=folder, **options), loaded, {"settings": {"data": setting}}
    )
    split.require_same_data()
    return resplit(loaded, split.held_out), split.record()


@pytest.mark.parametrize("is_recorded", [True, False])
@pytest.mark.parametrize("kind", SETTINGS)
def test_the_data_is_recognised_and_no_leak_passes_unsaid(kind, is_recorded, tmp_path, caplog):
    loaded = load(kind, tmp_path / "data")
    then = next(other_splits(loaded, None, 0.2, 0))
    assert data_setting(loaded) != data_setting(then) == SETTINGS[kind]
    old = SplitRecord.of(then)
    if is_recorded:
        old.write(tmp_path / "split.npz")
    with pytest.raises(InputError, match="The data has changed"):
        going_on(tmp_path, load(kind, tmp_path / "other", relabelled=True), SETTINGS[kind])

    dataset, record = going_on(tmp_path, loaded, SETTINGS[kind])
    leaks = np.isin(pixel_hashes(dataset.validation), old.train).any()
    assert leaks == ("accuracy is too high" in caplog.text) == (kind == "own splits")
    record.write(tmp_path / "split.npz")
    assert going_on(tmp_path, loaded, data_setting(dataset))[0].fingerprint == dataset.fingerprint


def test_another_fraction_is_not_taken_for_an_older_split(photos, tmp_path):
    SplitRecord.of(before := load_dataset(photos)).write(tmp_path / "split.npz")
    other = load_dataset(photos, validation_fraction=0.5)
    with pytest.raises(InputError, match="`validation_fraction`"):
        going_on(tmp_path, other, data_setting(before), validation_fraction=0.5)
