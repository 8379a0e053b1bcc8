"""Recognises a file, opens it once and runs it on frames."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from nin_keras import InputError
from nin_keras.data import read_image
from nin_keras.detection.boxes import iou
from tflite.converter import convert
from tflite.recognition import is_tflite, task_of
from tflite.runtime import load

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/contract/stored"
ON_A_DEVICE = """
import json, sys
from importlib.metadata import packages_distributions

INSTALLED = {"ai_edge_litert", "flatbuffers", "numpy", "PIL", "nin_keras", "tflite"}
for name in set(packages_distributions()) - INSTALLED - sys.stdlib_module_names:
    sys.modules.setdefault(name, None)

import numpy as np
from PIL import Image
from tflite.runtime import load

for model, photo in zip(sys.argv[1::2], sys.argv[2::2]):
    print(json.dumps(load(model).predict(np.asarray(Image.open(photo)))[0]._asdict()))
try:
    from nin_keras import NIN
except ModuleNotFoundError as error:
    print(json.dumps(error.name))
"""


def test_both_tasks_run_in_silence_with_only_litert_numpy_and_pillow(
    colour_model, colour_photos, tmp_path
):
    (tmp_path / "colours.bin").write_bytes(convert(colour_model(), "none"))
    document = json.loads((STORED / "shapes/train.json").read_text())
    image = document["images"][0]
    files = [tmp_path / "colours.bin", colour_photos / "val/緑/0.png"]
    files += [STORED / "v1-detector/model.tflite", STORED / "shapes" / image["file_name"]]
    line = [sys.executable, "-c", ON_A_DEVICE, *files]
    done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, "")

    colour, shape, missing = map(json.loads, done.stdout.splitlines())
    assert (colour["label"], colour["class_index"], colour["box"]) == ("緑", 1, None)
    assert missing == "keras"
    names = {category["id"]: category["name"] for category in document["categories"]}
    own = [row for row in document["annotations"] if row["image_id"] == image["id"]]
    boxes = np.array([row["bbox"] for row in own if names[row["category_id"]] == shape["label"]])
    corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    assert iou(corners, np.array(shape["box"])).max() > 0.5


@pytest.mark.parametrize("run", ["v1", "v1-detector"])
def test_answers_are_limited_in_number_and_score(run):
    model, frame = load(STORED / run / "model.tflite"), read_image(STORED / "shapes/train/0.png")
    first, second, third = model.predict(frame, top=3, min_score=0)
    assert model.predict(frame, min_score=(second.score + third.score) / 2) == [first, second]
    for wrong in (frame / 255, frame[..., 0], frame[None], frame[:0]):
        with pytest.raises(InputError, match="uint8 RGB"):
            model.predict(wrong)


def test_a_file_is_recognised_by_its_contents(tmp_path):
    classifier = shutil.copy(STORED / "v1/model.tflite", tmp_path / "a.keras")
    detector = shutil.copy(STORED / "v1-detector/model.tflite", tmp_path / "b")
    misnamed = shutil.copy(STORED / "v1/model.keras", tmp_path / "c.tflite")
    (damaged := tmp_path / "d.tflite").write_bytes(b"notes")
    assert all(map(is_tflite, [classifier, detector, damaged, tmp_path / "absent.tflite"]))
    assert not any(map(is_tflite, [misnamed, tmp_path, STORED / "v1/labels.txt", object()]))
    assert list(map(task_of, [classifier, detector])) == ["classification", "detection"]
    with pytest.raises(InputError, match="is not a TFLite file"):
        task_of(damaged)
