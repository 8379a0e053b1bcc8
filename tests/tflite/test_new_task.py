"""A task that the package does not know goes through the one export path."""

from dataclasses import replace

import keras
import numpy as np
import pytest

from nin_keras import InputError
from nin_keras.data.targets import Targets
from tflite.exporting import export_task
from tflite.recognition import task_of
from tflite.runtime import TFLitePredictor, load
from tflite.task import ExportTask, Interface, Metric, Scores


class Redness(ExportTask):
    interface = Interface("redness")
    metrics = (Metric("mae", "mean error", lower_is_better=True),)

    def score(self, answers, split, labels):
        errors = np.abs(np.ravel(answers) - split.targets)
        return Scores({"mae": float(errors.mean())}, errors)


@pytest.fixture(scope="module")
def data(colour_data):
    def measured(split):
        reds = [photo[..., 0].mean() / 255 for photo in split.photos()]
        return replace(split, truth=Targets(np.array(reds)))

    splits = {name: measured(getattr(colour_data, name)) for name in ("train", "validation")}
    return replace(colour_data, **splits)


def mean_red(outlier=0.0):
    """`outlier` ruins it for int8."""
    first, last = keras.layers.Conv2D(2, 1, name="fragile"), keras.layers.Conv2D(1, 1)
    pooling = keras.layers.GlobalAveragePooling2D()
    model = keras.Sequential([keras.Input((30, 41, 3)), first, last, pooling])
    first.set_weights([np.array([[[[1 / 255, 0], [0, 0], [0, 0]]]]), np.array([0, outlier])])
    last.set_weights([np.ones((1, 1, 2, 1)), np.array([-outlier])])
    return model


def test_its_file_is_verified_recognised_and_run(data, tmp_path):
    result = export_task(Redness(mean_red()), tmp_path / "m.tflite", data)
    facts = result.to_json()
    assert (facts["quantization"], facts["agreement"], facts["warnings"]) == ("int8", 1, [])
    assert facts["keras_mae"] < 1e-5 < facts["mae"] < 0.01
    assert "mean error" in result.summary()

    assert task_of(result.path) == "redness"
    frame = np.full((90, 70, 3), (102, 0, 255), np.uint8)
    assert load(result.path).predict(frame) == pytest.approx([0.4], abs=0.01)
    with pytest.raises(InputError, match="a model for redness"):
        TFLitePredictor(result.path)


def test_it_falls_back_and_is_diagnosed(data, tmp_path):
    result = export_task(Redness(mean_red(outlier=1e3)), tmp_path / "m.tflite", data)
    assert (result.quantization, result.worst_layers[0].layer) == ("dynamic", "fragile")
    assert "int8 worsened mean error from 0.000" in result.warnings[-1]
