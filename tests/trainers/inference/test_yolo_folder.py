"""Predictions as YOLO labels: written, corrected and read back."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nin_keras import InputError
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from trainers import api

STORED = Path(__file__).parents[2] / "contract/stored"
CORRECTED = "1 0.500000 0.500000 0.250000 0.500000\n"


@pytest.fixture
def predict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("new").mkdir()
    for name in ("0.png", "1.png", "2.png"):
        shutil.copy(STORED / "shapes/val" / name, "new")
    return lambda photos=".": api.predict(photos, model=STORED / "v1-detector/model.tflite")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["turned.jpg", "classes.jpg", "a.png.jpg", "1.jpg", "train.jpg"])
def test_the_labels_read_back_as_the_boxes_of_the_upright_photos(predict, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(STORED / "shapes/val/3.png").rotate(90, expand=True).save(f"new/{name}", exif=exif)
    coco = predict()
    data = load_detection_dataset(coco["yolo_folder"], None)
    names = {category["id"]: category["name"] for category in coco["categories"]}
    assert len(data.validation) == len(coco["images"]) == 4
    assert len(coco["annotations"]) >= 4
    for index, (image, read) in enumerate(
        zip(coco["images"], data.validation.targets, strict=True)
    ):
        rows = [row for row in coco["annotations"] if row["image_id"] == image["id"]]
        height, width, _ = data.validation.image(index).shape
        assert (height, width) == (image["height"], image["width"]) == (60, 96)
        assert [data.labels.names[i] for i in read.classes] == [
            names[x["category_id"]] for x in rows
        ]
        boxes = np.hstack([read.boxes[:, :2], read.boxes[:, 2:] - read.boxes[:, :2]])
        expected = np.reshape([row["bbox"] for row in rows], (-1, 4))
        np.testing.assert_allclose(boxes * (width, height, width, height), expected, atol=0.02)


def test_predictions_are_never_taken_for_labels_in_silence(predict):
    folder = Path(predict()["yolo_folder"])
    with pytest.raises(InputError, match="a detector's predictions"):
        load_detection_dataset(".", None)

    (folder / "labels/1.txt").write_text(CORRECTED)
    named, above = (load_detection_dataset(str(path), None) for path in (folder, folder.parent))
    assert (len(named.validation), len(above.validation)) == (3, 1)
    assert above.validation.targets[0].boxes.tolist() == [[0.375, 0.25, 0.625, 0.75]]
    assert "nobody has changed, used as labels" in named.warnings[0]
    assert "2 of its label files are predictions" in str(above.left_out[0])

    (folder / "unconfirmed.sha256").unlink()
    confirmed = load_detection_dataset(str(folder.parent), None)
    assert (len(confirmed.validation), confirmed.warnings) == (3, ())


@pytest.mark.parametrize(
    "work",
    [
        lambda folder: (folder / "labels/1.txt").write_text(CORRECTED),
        lambda folder: (folder / "labels/classes.txt").write_text("a\nb\n"),
        lambda folder: (folder / "images/1.txt").write_text(CORRECTED),
        lambda folder: (folder / "images/1.jpg").unlink(),
        lambda folder: (folder / "unconfirmed.sha256").unlink(),
    ],
)
def test_predicting_again_leaves_a_folder_alone_once_someone_has_worked_in_it(predict, work):
    folder = Path("detections/yolo")
    assert predict("new") == predict("new")
    work(folder)
    before = contents(folder)
    assert [predict("new")["yolo_folder"] for _ in range(2)] == [f"{folder}-2"] * 2
    assert contents(folder) == before
    assert not list(folder.parent.glob(".partial*"))


def test_the_copies_are_photos_only_if_named_and_are_then_kept(predict):
    first = predict()
    assert predict("detections/yolo/images")["yolo_folder"] == "detections/yolo-2"
    Path("detections/yolo/labels/1.txt").write_text(CORRECTED)
    assert predict()["images"] == first["images"]
