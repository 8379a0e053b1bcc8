"""Opens a TFLite file of any task. It needs only LiteRT, NumPy and Pillow."""

from collections.abc import Sequence
from pathlib import Path

from nin_keras.labels import Labels
from tflite.classification.runtime import TFLitePredictor
from tflite.detection.runtime import TFLiteDetector
from tflite.predictor import Prediction, TFLiteModel
from tflite.recognition import task_of

__all__ = ["Prediction", "TFLitePredictor", "load"]

RUNNERS = {runner.task: runner for runner in (TFLitePredictor, TFLiteDetector)}


def load(
    path: str | Path,
    *,
    threads: int = 1,
    labels: Labels | None = None,
    input_range: str | Sequence[float] | None = None,
) -> TFLiteModel:
    """Opens a file once, so that its `predict` can be called on each frame of a camera.

    `TFLiteModel` describes the arguments.

    Example:
        >>> model = load("model.tflite")
        >>> for found in model.predict(frame):
        ...     print(found.label, found.score, found.box)
    """
    runner = RUNNERS.get(task_of(path), TFLiteModel)
    return runner(path, threads=threads, labels=labels, input_range=input_range)
