"""From a classifier to the bytes of its TFLite file."""

from collections.abc import Iterable

import keras
import numpy as np

from nin_keras.labels import Labels
from nin_keras.resizing import ResizeRule
from tflite.classification.exporting import ClassifierExport
from tflite.lowering import Function, to_file

__all__ = ["convert", "convert_function"]


def convert(
    model: keras.Model,
    quantization: str = "int8",
    calibration: Iterable[np.ndarray] | None = None,
    *,
    class_maps: bool = False,
) -> bytes:
    """Converts a classifier to a TFLite file with built-in operators only, and its metadata.

    Args:
        model: One of ours, or what `load_classifier` makes of any other.
        quantization: "int8", "dynamic", "float16", "int16x8" or "none".
        calibration: Typical uint8 RGB photos of any size. Only int8 and int16x8 need them.
        class_maps: Whether the file gives the class maps as a second output.
    """
    return ClassifierExport(model, class_maps).convert(quantization, calibration)


def convert_function(
    function: Function,
    labels: Labels,
    resize_rule: ResizeRule,
    quantization: str = "int8",
    calibration: Iterable[np.ndarray] | None = None,
) -> bytes:
    """Like `convert`, for a `Function` that gives probabilities."""
    interface = ClassifierExport.interface
    return to_file(function, interface, labels, resize_rule, quantization, calibration)
