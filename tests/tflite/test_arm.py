"""Fresh exports in LiteRT's build for 64-bit Arm, against this machine's. See `make arm`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nin_keras
from nin_keras.data import read_image
from nin_keras.models.model_file import load_model
from tests.lrn_googlenet import CLASSES, lrn_googlenet
from tflite.converter import convert
from tflite.detection.exporting import DetectorExport
from tflite.lowering import QUANTIZATIONS

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/contract/stored"
ARM_PYTHON = os.environ.get("NIN_KERAS_ARM_PYTHON")
# In a score or a coordinate. Integer kernels may round differently on two processors.
TOLERANCES = {"int8": 0.03, "dynamic": 0.01, "int16x8": 1e-3, "float16": 1e-4, "none": 1e-4}
FP16_TOLERANCE = 0.03
# These networks have LRN or suppression, and so no such file.
MODES = [mode for mode in QUANTIZATIONS if mode != "full_integer"]
CONFIDENT = 0.5

pytestmark = pytest.mark.skipif(
    not ARM_PYTHON, reason="NIN_KERAS_ARM_PYTHON does not name an Arm Python: use `make arm`"
)


def run(python, *arguments):
    done = subprocess.run([python, *arguments], capture_output=True, encoding="utf-8", timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def answers(folder, files, photos):
    """For each of "here", "arm" and "arm fp16": each file's outputs, by name."""
    for mode, content in files.items():
        (folder / f"{mode}.tflite").write_bytes(content)
        np.save(folder / f"{mode}.npy", photos)

    def ask(python, *flags):
        run(python, ROOT / "tests/litert_client.py", folder, *flags)
        found = {mode: dict(np.load(folder / f"{mode}.npz")) for mode in files}
        for mode in files:
            (folder / f"{mode}.npz").unlink()
        return found

    return {
        "here": ask(sys.executable),
        "arm": ask(ARM_PYTHON),
        "arm fp16": ask(ARM_PYTHON, "fp16"),
    }


def tolerance(machine, mode):
    return FP16_TOLERANCE if machine == "arm fp16" else TOLERANCES[mode]


@pytest.fixture(scope="module")
def googlenet():
    model, photos = lrn_googlenet()
    return {mode: convert(model, mode, photos) for mode in MODES}, photos


@pytest.fixture(scope="module")
def classified(googlenet, tmp_path_factory):
    return answers(tmp_path_factory.mktemp("classifier"), *googlenet)


@pytest.fixture(scope="module")
def detected(tmp_path_factory):
    model = load_model(STORED / "v1-detector/model.keras")
    photos = [read_image(path) for path in sorted(STORED.glob("shapes/train/*.png"))]
    files = {mode: DetectorExport(model).convert(mode, photos) for mode in MODES}
    squares = [Image.fromarray(photo).resize((model.resize_rule.width,) * 2) for photo in photos]
    return answers(tmp_path_factory.mktemp("detector"), files, np.stack(squares))


def test_the_machine_is_aarch64():
    assert run(ARM_PYTHON, "-c", "import platform; print(platform.machine())") == "aarch64\n"


@pytest.mark.parametrize("machine", ["arm", "arm fp16"])
@pytest.mark.parametrize("mode", MODES)
def test_a_classifier_gives_the_same_scores(classified, machine, mode):
    expected, found = (classified[own][mode]["probabilities"] for own in ("here", machine))
    assert found.argmax(1).tolist() == [index % CLASSES for index in range(len(found))]
    np.testing.assert_allclose(found, expected, atol=tolerance(machine, mode))


def test_fp16_is_really_used(classified):
    half, single = (classified[own]["none"]["probabilities"] for own in ("arm fp16", "arm"))
    assert np.abs(half - single).max() > 1e-5


@pytest.mark.parametrize("machine", ["arm", "arm fp16"])
@pytest.mark.parametrize("mode", MODES)
def test_a_detector_finds_the_same_boxes(detected, machine, mode):
    here, there = detected["here"][mode], detected[machine][mode]
    for own, other in ((here, there), (there, here)):
        confident = own["scores"] > CONFIDENT
        assert confident.sum() >= 8
        assert len(set(own["classes"][confident])) > 1
        assert own["boxes"][confident].std(0).min() > 0.1
        # Boxes with nearly the same score may change places.
        for photo, rank in np.argwhere(confident):
            errors = np.maximum(
                np.abs(other["boxes"][photo] - own["boxes"][photo, rank]).max(1),
                np.abs(other["scores"][photo] - own["scores"][photo, rank]),
            )
            same_class = other["classes"][photo] == own["classes"][photo, rank]
            assert errors[same_class].min() <= tolerance(machine, mode)


def test_the_example_prints_the_same_labels(googlenet, tmp_path):
    files, photos = googlenet
    (tmp_path / "model.tflite").write_bytes(files["int8"])
    paths = [tmp_path / f"{index}.jpg" for index in range(CLASSES)]
    for path, photo in zip(paths, photos, strict=False):
        Image.fromarray(photo).resize((90, 90)).save(path)

    def best(python):
        text = run(python, ROOT / "examples/classify_photo.py", tmp_path / "model.tflite", *paths)
        labels, percentages = zip(*re.findall(r"\.jpg: (.+?) ([\d.]+)%", text), strict=True)
        return labels, np.float32(percentages) / 100

    (expected_labels, expected), (labels, scores) = best(sys.executable), best(ARM_PYTHON)
    assert labels == expected_labels
    assert len(set(labels)) == CLASSES
    np.testing.assert_allclose(scores, expected, atol=TOLERANCES["int8"])


def test_pretrained_googlenet_picks_the_same_classes(reference_data, tmp_path):
    model = nin_keras.GoogLeNet(weights=reference_data / "bvlc_googlenet.caffemodel")
    paths = sorted(reference_data.glob("imagenet-sample/val/*/*"))[::25]
    photos = np.stack([model.resize_rule.apply(read_image(path)) for path in paths])
    found = answers(tmp_path, {"int8": convert(model, "int8", photos)}, photos)
    classes = {machine: own["int8"]["probabilities"].argmax(1) for machine, own in found.items()}
    assert len(set(classes["here"])) > len(photos) / 2
    for machine in ("arm", "arm fp16"):
        # Rounding may decide one photo that lies between two classes.
        assert (classes[machine] != classes["here"]).sum() <= 1, machine
