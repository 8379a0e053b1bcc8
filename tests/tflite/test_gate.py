"""Which file is written. Real classifiers meet the gate in test_exporting.py."""

from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import ops

from nin_keras.detection.boxes import Detections
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.detection.networks import TwoStageDetector
from nin_keras.detection.scoring import evaluate
from tflite import gate
from tflite.benchmark.latency import Latency
from tflite.changes import is_clear_loss, is_clearly_low
from tflite.detection.exporting import DetectorExport, compare_boxes
from tflite.detection.runtime import TFLiteDetector
from tflite.exporting import FALLBACKS, export_task
from tflite.task import Metric
from tflite.verification import Verification

STORED = Path(__file__).parents[1] / "contract/stored"
KINDS = {
    "sound": {"agreement": 0.96, "broken": False},
    "exact": {"agreement": 1.0, "broken": False},
    "lossy": {"agreement": 0.92, "broken": False, "loses": True},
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
    monkeypatch.setattr(gate, "multiply_adds", len)
    left, path = kinds.split(), tmp_path / "m.tflite"

    def convert(name):
        found = Verification([Metric("f1", "F1")], {"f1": 0.8, "keras_f1": 0.9}, None, (), False)
        return gate.Candidate(name.encode(), name, replace(found, **KINDS[left.pop(0)]))

    fallbacks = None if mode else map(convert, FALLBACKS)
    result = gate.Gate(least).write_best(path, convert("int8"), fallbacks)

    assert not left
    assert (path.read_text() if path.exists() else None) == written
    assert (result.passed, result.quantization) == (bool(written), written or "int8")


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
    difference = compare_boxes(first, second)
    assert (difference.agreement, difference.is_broken) == (0, broken)


def test_a_detector_that_int8_ruins_falls_back(tmp_path, monkeypatch):
    model, features = (
        keras.models.load_model(STORED / "v1-detector/model.keras"),
        TwoStageDetector._features,
    )

    def with_an_outlier(self, images):
        x = features(self, images)
        spread = np.eye(x.shape[-1], x.shape[-1] + 1, dtype="float32")
        outlier = np.float32(1e4) * (1 - spread.sum(0))
        x = ops.conv(x, spread[None, None]) + outlier
        return ops.conv(x, np.vstack([spread.T[:-1], spread.sum(1)])[None, None]) - 1e4

    monkeypatch.setattr(TwoStageDetector, "_features", with_an_outlier)
    data, path = load_detection_dataset(str(STORED / "shapes"), None), tmp_path / "m.tflite"
    result = export_task(DetectorExport(model), path, data)
    found = result.to_json()
    assert result.worst_layers[0].error > 0.5
    assert "mAP at 0.5" in result.summary()
    assert found["quantization"] != "int8"
    assert "input is now float32" in found["warnings"][-1]
    file = evaluate(TFLiteDetector(path), data.validation, data.labels)
    assert file.map50 == pytest.approx(found["keras_map50"], abs=0.03)
    assert file.map50 > 0.3
