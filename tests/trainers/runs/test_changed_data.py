"""Photos that are deleted or replaced during a run, or between two of its attempts."""

import json
import shutil
import time
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image

from nin_keras.data import load_dataset
from nin_keras.data.dataset import changed_files, pixel_hashes
from nin_keras.errors import InputError
from trainers import api
from trainers.runs.split_record import SplitRecord

SHAPES = Path(__file__).parents[2] / "contract/stored/shapes"
# An own network with other classes is another network, so these tests need a built-in one.
NETWORK = {"arch": "nin_small", "width": 0.1, "batch_norm": False}
DAMAGE = {
    "deleted": Path.unlink,
    "emptied": lambda path: path.write_bytes(b""),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "smaller": lambda path: Image.new("RGB", (3, 3)).save(path),
}


def after_first_epoch(action):
    return lambda row: row["epoch"] == 1 and action()


def saved_steps(folder):
    return sorted(int(path.stem[5:]) for path in folder.glob("checkpoints/*"))


@pytest.mark.parametrize("damage", DAMAGE)
def test_changed_files_are_found_and_touched_ones_are_not(photos, damage):
    Image.new("RGBA", (8, 8)).save(photos / "cat/read from the cache.png")
    split, since = load_dataset(photos, validation_fraction=None).validation, time.time() - 60
    (photos / "cat/1.png").touch()
    DAMAGE[damage](photos / "dog/2.png")
    assert changed_files(split, since) == [str(photos / "dog/2.png")]


@pytest.mark.slow
@pytest.mark.parametrize(("side", "damage"), [("train", "zeroed"), ("validation", "deleted")])
def test_the_run_names_the_photo_and_goes_on_with_its_work_and_its_split(
    train, photos, tmp_path, side, damage
):
    before, run = load_dataset(photos), tmp_path / "run"
    lost = Path(getattr(before, side).name(0))
    options = {"epochs": 12, "batch_size": 5}  # 15 photos would make one step fewer an epoch
    with pytest.raises(InputError, match=rf"(?s){lost}.*`accept_changed_data`"):
        train(photos, run, **options, on_epoch=after_first_epoch(lambda: DAMAGE[damage](lost)))
    stopped_at = saved_steps(run)[-1]
    gone = "1 \\+ 0" if side == "train" else "0 \\+ 1"
    with pytest.raises(InputError, match=rf"(?s)or left out: {gone}.*`accept_changed_data`"):
        train(photos, run, **options)

    # One more epoch with the flag, and the rest without it.
    rows = []
    train(photos, run, **options, accept_changed_data=True, on_epoch=lambda r: not rows.append(r))
    assert stopped_at <= rows[0]["step"] <= stopped_at + 4
    metrics = train(photos, run, **options).metrics
    assert [row["step"] for row in metrics["history"]] == list(range(4, 49, 4))
    assert sum("after its data had changed" in text for text in metrics["warnings"]) == 1
    kept = set(pixel_hashes(before.validation)[side == "validation" :])
    assert set(SplitRecord.read(run / "split.npz").validation) == kept
    assert metrics["keras"]["images"] == len(kept)


@pytest.mark.slow
def test_a_photo_replaced_by_another_is_a_warning_and_the_new_one_is_not_scored(
    train, photos, tmp_path
):
    replaced, run = Path(load_dataset(photos).validation.name(0)), tmp_path / "run"
    replace = after_first_epoch(lambda: DAMAGE["smaller"](replaced))
    [warning] = train(photos, run, epochs=2, on_epoch=replace).metrics["warnings"]
    assert str(replaced) in warning
    with pytest.raises(InputError, match=f"new or edited: '{replaced}'"):
        train(photos, run, epochs=3)
    data = train(photos, run, epochs=3, accept_changed_data=True).metrics["data"]
    assert (data["train_images"], data["validation_images"]) == (17, 3)


@pytest.mark.slow
@pytest.mark.parametrize("is_recorded", [True, False])
def test_with_other_classes_the_schedule_starts_again_from_the_weights(
    train, paint, photos, tmp_path, is_recorded
):
    run, options = tmp_path / "run", NETWORK | {"epochs": 2, "learning_rate": 1e-9}
    train(photos, run, **options)
    # Stands for what training has done, which a new network would not have.
    path = run / "checkpoints/step-000000004.npz"
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {"arr_0": np.full_like(arrays["arr_0"], 0.125)})
    if not is_recorded:  # as an earlier release leaves an unfinished run
        record = json.loads((run / "run.json").read_text())
        del record["examples"]
        (run / "run.json").write_text(json.dumps(record))
        for name in ("split.npz", "labels.txt", "metrics.json"):
            (run / name).unlink()
    paint(photos / "bird")
    said = "classes that are new: 'bird'" if is_recorded else "reads the data differently"
    with pytest.raises(InputError, match=rf"(?s)16 \+ 4 images.* → 24 \+ 6 images.*{said}"):
        train(photos, run, **options)

    result = train(photos, run, **options, accept_changed_data=True)
    assert result.model.labels.names == ("bird", "cat", "dog")
    first = keras.ops.convert_to_numpy(result.model.variables[0])
    np.testing.assert_allclose(first, 0.125, atol=1e-5)
    assert [row["step"] for row in result.metrics["history"]] == [2, 4]
    warnings = " ".join(result.metrics["warnings"])
    assert "schedule started again" in warnings
    assert ("Leakage cannot be checked" in warnings) != is_recorded


@pytest.mark.slow
def test_a_detector_survives_a_deleted_photo(tmp_path):
    data = shutil.copytree(SHAPES, tmp_path / "shapes")
    options = {"width": 0.125, "last_module": "3a", "image_size": 32, "epochs": 6}
    options |= {"export": False, "precision": "float32", "output_dir": tmp_path / "run"}
    delete = after_first_epoch((data / "train/3.png").unlink)
    with pytest.raises(InputError, match=r"(?s)train/3\.png.*`accept_changed_data`"):
        api.train_detector(str(data), **options, on_epoch=delete)
    metrics = api.train_detector(str(data), **options, accept_changed_data=True).metrics
    assert (metrics["data"]["train_images"], len(metrics["history"])) == (11, 6)


@pytest.mark.slow
def test_a_named_recipe_goes_on_with_as_many_photos_set_aside(train, paint, photos, tmp_path):
    for name in ("cat", "dog"):
        paint(photos / name, count=56, start=10)  # 106 to train on, and a tenth rounds up
    run, options = tmp_path / "run", NETWORK | {"recipe": "nin_mnist", "calibrate": True}
    assert train(photos, run, **options).metrics["settings"]["calibration_images"] == 11
    for name in map(load_dataset(photos).train.name, range(2)):
        Path(name).unlink()
    metrics = train(photos, run, **options, epochs=2, accept_changed_data=True).metrics
    assert (metrics["data"]["train_images"], metrics["settings"]["calibration_images"]) == (104, 11)
