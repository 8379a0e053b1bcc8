"""Pairs a photo's detections with its objects, by COCO's rules."""

import numpy as np

from nin_keras.detection.boxes import Detections, Objects, area, intersection, iou

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
FALSE, IGNORED = -1, -2
"""In place of an object's index."""


def match(found: Detections, objects: Objects) -> np.ndarray:
    """`[detections, thresholds]`: the object that each detection found at each IoU threshold.

    The best score chooses first, and an object is found once. Any number of boxes may lie on a
    crowd, as in COCO, or on a difficult object, as in Pascal VOC.
    """
    ours, theirs = found.boxes.astype(float)[:, None], objects.boxes.astype(float)
    covered = intersection(ours, theirs) / np.maximum(area(ours), 1e-12)
    overlaps = np.where(objects.crowd, covered, iou(ours, theirs))
    overlaps *= found.classes[:, None] == objects.classes
    excused = overlaps[:, ~objects.counted].max(1, initial=0)[:, None] >= IOU_THRESHOLDS
    matches = np.where(excused, IGNORED, FALSE)

    overlaps *= objects.counted
    free = np.ones((len(theirs), len(IOU_THRESHOLDS)), bool)
    for row in np.argsort(-found.scores, kind="stable"):
        # Backwards, because a tie goes to the last object in pycocotools.
        near = np.flatnonzero(overlaps[row] >= IOU_THRESHOLDS[0])[::-1]
        if len(near):
            open_to = overlaps[row, near, None] * free[near]
            hits = np.flatnonzero(open_to.max(0) >= IOU_THRESHOLDS)
            matches[row, hits] = near[open_to.argmax(0)[hits]]
            free[matches[row, hits], hits] = False
    return matches
