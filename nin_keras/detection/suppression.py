"""Non-maximum suppression within each class. It needs only NumPy."""

from typing import Any

import numpy as np

from nin_keras.detection.boxes import Detections, iou

MOST_DETECTIONS = 100
MOST_CANDIDATES = 1000
LOWEST_SCORE = 0.01
IOU_THRESHOLD = 0.5
USUAL_MIN_SCORE = 0.5
"""For a detector that has no threshold of its own."""


def detections_of(boxes: Any, scores: Any, iou_threshold: float = IOU_THRESHOLD) -> Detections:
    """Takes one image's `[regions, 4]` boxes and `[regions, classes]` scores."""
    regions, classes, scores = candidates(np.asarray(scores))
    return suppress(Detections(np.asarray(boxes)[regions], classes, scores), iou_threshold)


def candidates(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the regions, classes and values of the best scores. A tie goes to the first."""
    flat = scores.ravel()
    places = np.flatnonzero(flat > LOWEST_SCORE)
    if len(places) > MOST_CANDIDATES:
        least = np.partition(flat[places], -MOST_CANDIDATES)[-MOST_CANDIDATES]
        places = places[flat[places] >= least]
    places = places[np.argsort(-flat[places], kind="stable")[:MOST_CANDIDATES]]
    return *np.divmod(places, scores.shape[1]), flat[places]


def suppress(found: Detections, iou_threshold: float = IOU_THRESHOLD) -> Detections:
    """Keeps each box that no better one of its class overlaps by more than the threshold."""
    kept: list[int] = []
    left = np.arange(len(found.scores))
    while len(left) and len(kept) < MOST_DETECTIONS:
        best, left = left[0], left[1:]
        kept.append(best)
        overlaps = iou(found.boxes[left], found.boxes[best]) > iou_threshold
        left = left[~overlaps | (found.classes[left] != found.classes[best])]
    return found.take(kept)
