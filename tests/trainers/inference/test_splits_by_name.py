"""`evaluate` scores a split by its name, and takes the flags that choose how data is read."""

import shutil
from pathlib import Path

import pytest

from nin_keras.errors import InputError
from trainers import api

STORED = Path(__file__).parents[2] / "contract/stored"


def test_each_split_of_classes(models, photos, tmp_path):
    files = sorted(photos.glob("*/*"), key=lambda file: file.name)
    for file, split in zip(files, ["train"] * 5 + ["val"] * 2 + ["test"] * 3, strict=True):
        (tmp_path / split / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, tmp_path / split / file.parent.name)

    def count(data, **options):
        return api.evaluate(data, model=models / "ours.tflite", **options)["images"]

    splits = (None, "validation", "test", "train")
    assert [count(tmp_path, split=split, format="folders") for split in splits] == [2, 2, 3, 5]
    for split in ("test", "train"):
        with pytest.raises(InputError, match=f"no {split}.* split.*Drop `split`"):
            count(photos, split=split)
    with pytest.raises(InputError, match="`background` is not for classification"):
        count(photos, background=photos)


@pytest.mark.slow
def test_a_detector_is_scored_on_the_background_photos_that_it_held_out(photos, tmp_path):
    data, run = shutil.copytree(STORED / "shapes", tmp_path / "data"), tmp_path / "run"
    tiny = {"arch": "googlenet", "width": 0.125, "last_module": "3a", "image_size": 64}
    quick = {"max_steps": 1, "batch_size": 2, "export": False, "seed": 3}
    used = api.train_detector(data, output_dir=run, background=photos, **tiny, **quick)
    trained, scored = (len(list((data / split).iterdir())) for split in ("train", "val"))

    counts = [used.metrics["data"][key] for key in ("train_images", "validation_images")]
    assert counts == [trained + 8, scored + 2]
    scores = api.evaluate(data, model=run, background=photos)
    assert (scores["images"], scores["warnings"]) == (scored + 2, [])
    assert api.evaluate(data, model=run, split="train")["images"] == trained
