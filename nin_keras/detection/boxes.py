"""Boxes in a photo: (left, top, right, bottom) as fractions of its width and height."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

LARGEST_LOG_SCALE = 4.0
"""The logarithm of the most that box regression stretches a box, in Keras or from a file."""


@dataclass(frozen=True, eq=False)
class Objects:
    """What a photo's annotation says. A detector may find or miss the difficult and the crowds."""

    boxes: np.ndarray
    classes: np.ndarray
    difficult: np.ndarray
    crowd: np.ndarray

    @property
    def counted(self) -> np.ndarray:
        return ~(self.difficult | self.crowd)


@dataclass(frozen=True, eq=False)
class Detections:
    """What a detector found in a photo, best first."""

    boxes: np.ndarray
    classes: np.ndarray
    scores: np.ndarray

    def take(self, chosen: Any) -> "Detections":
        return Detections(self.boxes[chosen], self.classes[chosen], self.scores[chosen])

    def above(self, score: float) -> "Detections":
        return self.take(self.scores >= score)


def object_count(photos: Iterable[Objects]) -> int:
    """Returns how many objects the photos have, without the difficult and the crowds."""
    return sum(int(each.counted.sum()) for each in photos)


def area(boxes: Any) -> Any:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(a: Any, b: Any, ops: Any = np) -> Any:
    """The shared area of boxes whose leading axes broadcast. `ops` is NumPy or TensorFlow."""
    sides = ops.maximum(
        ops.minimum(a[..., 2:], b[..., 2:]) - ops.maximum(a[..., :2], b[..., :2]), 0
    )
    return sides[..., 0] * sides[..., 1]


def iou(a: Any, b: Any, ops: Any = np) -> Any:
    shared = intersection(a, b, ops)
    return shared / ops.maximum(area(a) + area(b) - shared, 1e-12)
