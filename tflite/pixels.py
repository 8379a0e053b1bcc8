"""Turns pixels from 0 to 255 into the values that a TFLite file takes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nin_keras.errors import InputError
from nin_keras.logs import get_logger
from nin_keras.resizing import RANGE_EXAMPLES, parse_input_range
from tflite.interpreter import Details

log = get_logger(__name__)

SAYS_NOTHING = "does not say what pixel values it expects."
REMEDY = f"Give {RANGE_EXAMPLES}. Teachable Machine's models take -1 to 1."
USUAL_RANGES = ((0, 255), (0, 1), (-1, 1))
# Overlaps of two ranges. Rounding parts equal ones a little, and calibration by a good deal.
EQUAL, COMPATIBLE = 0.98, 0.55


class OtherRangeError(InputError):
    """A file shows that it takes other pixel values than the `input_range` that was given."""


def pixel_encoder(
    tensor: Details, stored: np.ndarray | None, input_range: Any, source: str
) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a function from a uint8 image to the values of the input `tensor`.

    Args:
        stored: The values for black and for white, if the file's metadata has them.
        input_range: The same, if the user gave them.
    """
    given = None if input_range is None else parse_input_range(input_range)
    if given and stored is not None:
        _check_overlap(given, stored, EQUAL, source)
        given = None
    if tensor["dtype"] == np.uint8 and not given:
        return np.asarray  # phone libraries give such a file the pixels themselves
    ends = given if stored is None else stored
    if tensor["dtype"] == np.float32:
        if ends is None:
            log.warning(f"{source} {SAYS_NOTHING} It gets 0 to 255. {REMEDY}")
        return _linear((0, 255) if ends is None else ends)

    limits, (scale, zero_point) = np.iinfo(tensor["dtype"]), tensor["quantization"]
    scale = scale or 1
    span = (np.array([limits.min, limits.max]) - zero_point) * scale
    if given:
        _check_overlap(given, span, COMPATIBLE, source)
    if ends is None:
        ends = next((usual for usual in USUAL_RANGES if _overlap(usual, span) > EQUAL), None)
    if ends is None:
        raise InputError(f"{source} {SAYS_NOTHING} {REMEDY}")
    real = _linear(ends)
    return lambda image: np.rint(real(image) / scale + zero_point).clip(limits.min, limits.max)


def _linear(ends: Any) -> Callable[[np.ndarray], np.ndarray]:
    black, white = np.asarray(ends, np.float32)
    return lambda image: image * ((white - black) / 255) + black


def _check_overlap(given: tuple[float, float], own: np.ndarray, least: float, source: str) -> None:
    if _overlap(given, own) < least:
        raise OtherRangeError(
            f"{source} says that it takes values from {own[0].min():.3g} to {own[1].max():.3g}. "
            f"Drop or correct `input_range={given[0]:g},{given[1]:g}`."
        )


def _overlap(first: Any, second: Any) -> float:
    """Returns two ranges' intersection over their union, in the channel where that is least."""
    shared = np.minimum(first[1], second[1]) - np.maximum(first[0], second[0])
    return np.min(shared / (np.maximum(first[1], second[1]) - np.minimum(first[0], second[0])))
