"""Average precision as COCO defines it, and F1 against the lowest score kept."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from nin_keras.data import Split
from nin_keras.detection.boxes import Detections, Objects, area, intersection, iou, object_count
from nin_keras.detection.predictors import BoxPredictor, positions_by_name
from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.progress import progress

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
FALSE, IGNORED = -1, -2
"""In place of an object's index."""
RECALLS = np.linspace(0, 1, 101)
MIN_SCORES = [hundredths / 100 for hundredths in range(1, 100)]


@dataclass(frozen=True)
class Threshold:
    """How the boxes that score `min_score` or more do at an IoU of 0.5, all classes together."""

    min_score: float
    f1: float
    precision: float
    recall: float


@dataclass(frozen=True, eq=False)
class ClassScore:
    label: str
    objects: int
    ap50: float
    ap: float
    precision: np.ndarray
    """At an IoU of 0.5, for each hundredth of recall from 0 to 1."""


@dataclass(frozen=True, eq=False)
class DetectionScores:
    """`labels` are the model's, and `objects` are numbered by them."""

    labels: Labels
    objects: Sequence[Objects]
    detections: Sequence[Detections]
    per_class: list[ClassScore]
    """Of the classes that the photos have."""
    matches: list[np.ndarray]
    """For each photo, the object that each detection found at an IoU of 0.5. See `_match`."""
    thresholds: list[Threshold]

    @property
    def best_threshold(self) -> Threshold:
        """The middle one of those with the highest F1, which leaves a margin on both sides."""
        highest = max(each.f1 for each in self.thresholds)
        tied = [each for each in self.thresholds if each.f1 == highest]
        return tied[len(tied) // 2]

    @property
    def map50(self) -> float:
        return float(np.mean([row.ap50 for row in self.per_class]))

    @property
    def map(self) -> float:
        return float(np.mean([row.ap for row in self.per_class]))

    def to_json(self) -> dict[str, Any]:
        keys = ("label", "objects", "ap50", "ap")
        rows = [{key: getattr(row, key) for key in keys} for row in self.per_class]
        totals = {"images": len(self.objects), "map50": self.map50, "map": self.map}
        return totals | {"best_threshold": asdict(self.best_threshold), "per_class": rows}

    def outcomes(self, photo: int, min_score: float) -> tuple[Detections, Detections, np.ndarray]:
        """A photo's right boxes, its false ones, and which of its objects were missed."""
        found, matches = self.detections[photo], self.matches[photo]
        kept, missed = found.scores >= min_score, self.objects[photo].counted
        right = kept & (matches >= 0)
        missed[matches[right]] = False
        return found.take(right), found.take(kept & (matches == FALSE)), missed


def evaluate(predictor: BoxPredictor, data: Split, labels: Labels) -> DetectionScores:
    """Scores a detector on photos whose classes are `labels`."""
    objects = _renumbered(data.targets, labels, predictor.labels)
    if not object_count(objects):
        raise InputError("The photos to score have no objects, so they give no precision.")
    found = progress(predictor.detect(data.photos()), "Detecting", total=len(data))
    return score(list(found), objects, predictor.labels)


def score(
    detections: Sequence[Detections], objects: Sequence[Objects], labels: Labels
) -> DetectionScores:
    by_photo = [_match(*pair) for pair in zip(detections, objects, strict=True)]
    matches = np.concatenate(by_photo)
    classes = np.concatenate([each.classes for each in detections])
    scores = np.concatenate([each.scores for each in detections])
    counted = np.concatenate([each.classes[each.counted] for each in objects])
    counts = np.bincount(counted, minlength=len(labels)).tolist()

    ends = np.cumsum(np.bincount(classes, minlength=len(labels)))
    by_class = np.split(matches[np.lexsort((-scores, classes))], ends[:-1])
    per_class = []
    for name, count, own in zip(labels.names, counts, by_class, strict=True):
        if count:
            curves = np.array([_precisions(column, count) for column in own.T])
            ap50, ap = float(curves[0].mean()), float(curves.mean())
            per_class.append(ClassScore(name, count, ap50, ap, curves[0]))

    right, false = scores[matches[:, 0] >= 0], scores[matches[:, 0] == FALSE]
    thresholds = [_threshold(least, right, false, len(counted)) for least in MIN_SCORES]
    at_half = [each[:, 0] for each in by_photo]
    return DetectionScores(labels, objects, detections, per_class, at_half, thresholds)


def _match(found: Detections, objects: Objects) -> np.ndarray:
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


def _precisions(matches: np.ndarray, objects: int) -> np.ndarray:
    """The best precision at or beyond each of `RECALLS`. `matches` are one class's, best first."""
    right = np.cumsum(matches[matches != IGNORED] >= 0)
    precision = np.append(right / np.arange(1, len(right) + 1), 0)
    best_ahead = np.maximum.accumulate(precision[::-1])[::-1]
    return best_ahead[np.searchsorted(right / objects, RECALLS)]


def _threshold(min_score: float, right: np.ndarray, false: np.ndarray, objects: int) -> Threshold:
    hits = int((right >= min_score).sum())
    kept = hits + int((false >= min_score).sum())
    return Threshold(min_score, 2 * hits / (kept + objects), hits / max(kept, 1), hits / objects)


def _renumbered(objects: Iterable[Objects], labels: Labels, model: Labels) -> list[Objects]:
    present = sorted({index for each in objects for index in each.classes.tolist()})
    table = np.zeros(len(labels), int)
    for index, position in positions_by_name(labels, model, present).items():
        table[index] = position
    return [Objects(o.boxes, table[o.classes], o.difficult, o.crowd) for o in objects]
