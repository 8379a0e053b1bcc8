"""From a classifier to the bytes of its TFLite file."""

from collections.abc import Iterable

import keras
import numpy as np

from tflite.classification.exporting import ClassifierExport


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
        quantization: "int8", "full_integer", "dynamic", "float16", "int16x8" or "none".
        calibration: Typical uint8 RGB photos of any size. int8, full_integer and int16x8 need them.
        class_maps: Whether the file gives the class maps as a second output.
    """
    return ClassifierExport(model, class_maps).convert(quantization, calibration)
