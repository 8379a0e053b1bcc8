"""Which file is written. Real classifiers meet the gate in test_exporting.py."""

from pathlib import Path

import keras
import numpy as np
import pytest
from keras import ops

from nin_keras.detection.boxes import Detections
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.detection.networks import Detector
from nin_keras.detection.scoring import evaluate
from tflite import gate
from tflite.benchmark.latency import Latency
from tflite.changes import is_clear_loss, is_clearly_low
from tflite.detection.exporting import agreement, export_detector, is_broken
from tflite.detection.runtime import TFLiteDetector

STORED = Path(__file__).parents[1] / "contract/stored"
KINDS = {
    "sound": {"agreement": 0.96, "broken": False},
    "exact": {"agreement": 1.0, "broken": False},
    "lossy": {"agreement": 0.92, "broken": False, "loss": "It lost accuracy."},
    "broken": {"agreement": 0.1, "broken": True},
}


@pytest.mark.parametrize(
    ("kinds", "mode", "least", "written"),
    [
        ("sound", None, None, "int8"),
        ("sound", None, 0.97, None),
        ("lossy", "int8", None, "int8"),
        ("lossy sound", None, None, "dynamic"),
        ("lossy lossy broken lossy", None, None, "int8"),
        ("broken lossy broken exact", None, None, "none"),
        ("broken broken lossy lossy", None, None, "float16"),
        ("broken sound exact", None, 0.97, "float16"),
        ("broken broken broken broken", None, None, None),
        ("broken broken broken broken", None, 0, "int8"),
    ],
)
def test_modes_are_tried_in_order_and_no_further_than_needed(
    tmp_path, monkeypatch, kinds, mode, least, written
):
    monkeypatch.setattr(gate, "latency", lambda _: Latency(1, 1.0, 1.0, 1))
    left, path = kinds.split(), tmp_path / "m.tflite"

    def convert(name):
        common = {"content": name.encode(), "scores": name, "disagreement": "It differs"}
        return gate.Candidate(quantization=name, **common, **KINDS[left.pop(0)])

    record, scores = gate.write_best(convert, path, mode, least)

    assert not left
    assert (path.read_text() if path.exists() else None) == written
    assert record["passed"] == bool(written)
    assert record["quantization"] == scores == (written or "int8")


@pytest.mark.parametrize("images", [3, 10, 30, 100, 1000])
def test_sampling_noise_seldom_condemns_a_sound_file(images):
    random = np.random.default_rng(images)
    changed = random.binomial(images, 0.08, 200)
    worse, better = random.binomial(images, 0.03, (2, 200))
    assert sum(is_clearly_low(count, images) for count in changed) <= 2
    assert sum(map(is_clear_loss, worse, better)) <= 1
    assert is_clearly_low(images, images)


@pytest.mark.parametrize(
    ("scores", "photos", "broken"),
    [
        ([0.08, 0.07], 20, False),
        ([0.3, 0.07], 20, True),
        ([0.9, 0.9], 20, True),
        ([0.9, 0.9], 2, False),
    ],
)
def test_other_boxes_break_a_detector_unless_they_are_near_ties_or_few(scores, photos, broken):
    boxes = np.array([[0, 0, 0.2, 0.2], [0, 0.5, 0.2, 0.7]])
    first, second = (
        [Detections(boxes + shift, np.zeros(2, int), np.array(scores))] * photos
        for shift in (0, 0.25)
    )
    assert agreement(first, second) == 0
    assert is_broken(first, second) == broken


def test_a_detector_that_int8_ruins_falls_back(tmp_path, monkeypatch):
    model, features = keras.models.load_model(STORED / "v1-detector/model.keras"), Detector.features

    def with_an_outlier(self, images, training=False):
        x = features(self, images, training)
        spread = np.eye(x.shape[-1], x.shape[-1] + 1, dtype="float32")
        outlier = np.float32(1e4) * (1 - spread.sum(0))
        x = ops.conv(x, spread[None, None]) + outlier
        return ops.conv(x, np.vstack([spread.T[:-1], spread.sum(1)])[None, None]) - 1e4

    monkeypatch.setattr(Detector, "features", with_an_outlier)
    data, path = load_detection_dataset(str(STORED / "shapes"), None), tmp_path / "m.tflite"
    found = export_detector(model, path, data, quantization=None, min_agreement=None, seed=0)
    assert found["quantization"] != "int8"
    assert "input is now float32" in found["warnings"][-1]
    file = evaluate(TFLiteDetector(path), data.validation, data.labels)
    assert file.map50 == pytest.approx(found["keras_map50"], abs=0.03)
    assert file.map50 > 0.3
