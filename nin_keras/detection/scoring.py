"""Average precision as COCO defines it, and F1 against the lowest score kept."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nin_keras.data import Split
from nin_keras.detection.boxes import Detections, Objects, area, object_count
from nin_keras.detection.matching import FALSE, IGNORED, match
from nin_keras.detection.predictors import BoxPredictor, positions_by_name
from nin_keras.errors import InputError
from nin_keras.evaluation.statistics import CONFIDENCE
from nin_keras.labels import Labels
from nin_keras.progress import progress

RECALLS = np.linspace(0, 1, 101)
MIN_SCORES = [hundredths / 100 for hundredths in range(1, 100)]
SIZES = ("small", "medium", "large")
# Fractions of a photo's area: COCO's 32² and 96² pixels, of its usual 640 × 480.
SIZE_LIMITS = np.square([32, 96]) / (640 * 480)
RESAMPLES = 200


@dataclass(frozen=True)
class Threshold:
    """How the boxes that score `min_score` or more do at an IoU of 0.5."""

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
    curve: np.ndarray
    """The precision at an IoU of 0.5, for each hundredth of recall from 0 to 1."""


@dataclass(frozen=True, eq=False)
class DetectionScores:
    """`labels` are the model's, and `objects` are numbered by them."""

    detections: Sequence[Detections]
    objects: Sequence[Objects]
    labels: Labels

    @cached_property
    def per_class(self) -> list[ClassScore]:
        """Of the classes that the photos have."""
        rows = []
        for target, ranked in self._ranked.items():
            count = int(self._counts[:, target].sum())
            curves = np.array([_precisions(column, count) for column in self._outcomes[ranked].T])
            ap50, ap = float(curves[0].mean()), float(curves.mean())
            rows.append(ClassScore(self.labels.names[target], count, ap50, ap, curves[0]))
        return rows

    @property
    def map50(self) -> float:
        return float(np.mean([row.ap50 for row in self.per_class]))

    @property
    def map(self) -> float:
        return float(np.mean([row.ap for row in self.per_class]))

    @cached_property
    def thresholds(self) -> list[Threshold]:
        """Of all classes together."""
        return [self._threshold(least, slice(None), self._counts.sum()) for least in MIN_SCORES]

    @property
    def best_threshold(self) -> Threshold:
        """The middle one of those with the highest F1, which leaves a margin on both sides."""
        highest = max(each.f1 for each in self.thresholds)
        tied = [each for each in self.thresholds if each.f1 == highest]
        return tied[len(tied) // 2]

    def outcomes(self, photo: int, min_score: float) -> tuple[Detections, Detections, np.ndarray]:
        """Returns a photo's right boxes, its false ones, and which of its objects were missed."""
        found, matches = self.detections[photo], self._matches[photo][:, 0]
        kept, missed = found.scores >= min_score, self.objects[photo].counted
        right = kept & (matches >= 0)
        missed[matches[right]] = False
        return found.take(right), found.take(kept & (matches == FALSE)), missed

    def to_json(self) -> dict[str, Any]:
        best, rows = self.best_threshold, []
        for row, ranked in zip(self.per_class, self._ranked.values(), strict=True):
            kept = self._threshold(best.min_score, ranked, row.objects)
            rows.append(
                {key: getattr(row, key) for key in ("label", "objects", "ap50", "ap")}
                | {"precision": kept.precision, "recall": kept.recall}
            )
        return {
            "images": len(self.objects),
            "map50": self.map50,
            "map50_interval": self._interval(),
            "map": self.map,
            "best_threshold": asdict(best),
            "per_class": rows,
            "per_size": list(filter(None, map(self._of_size, range(len(SIZES))))),
            "background": self._background(best.min_score),
        }

    @cached_property
    def _matches(self) -> list[np.ndarray]:
        return [match(*pair) for pair in zip(self.detections, self.objects, strict=True)]

    @cached_property
    def _outcomes(self) -> np.ndarray:
        """The matches of all photos' detections, in one array."""
        return np.concatenate(self._matches)

    @cached_property
    def _scores(self) -> np.ndarray:
        return np.concatenate([each.scores for each in self.detections])

    @cached_property
    def _counts(self) -> np.ndarray:
        """`[photos, classes]`: the objects that count."""
        classes = len(self.labels)
        return np.array(
            [np.bincount(o.classes[o.counted], minlength=classes) for o in self.objects]
        )

    @cached_property
    def _ranked(self) -> dict[int, np.ndarray]:
        """For each class that has objects, its rows of `_outcomes`, best first."""
        classes = np.concatenate([each.classes for each in self.detections])
        ends = np.cumsum(np.bincount(classes, minlength=len(self.labels)))
        by_class = np.split(np.lexsort((-self._scores, classes)), ends[:-1])
        return {target: by_class[target] for target in np.flatnonzero(self._counts.sum(0)).tolist()}

    def _threshold(self, min_score: float, rows: Any, objects: int) -> Threshold:
        outcomes = self._outcomes[rows, 0][self._scores[rows] >= min_score]
        hits, kept = int((outcomes >= 0).sum()), int((outcomes != IGNORED).sum())
        f1, recall = float(2 * hits / (kept + objects)), float(hits / objects)
        return Threshold(min_score, f1, hits / max(kept, 1), recall)

    def _interval(self) -> list[float]:
        """Returns the bootstrap interval of `map50`. It draws photos, whose objects are alike."""
        count, generator = len(self.objects), np.random.default_rng(0)
        photos = np.repeat(np.arange(count), [len(each.scores) for each in self.detections])
        by_class = {c: (self._outcomes[rows, 0], photos[rows]) for c, rows in self._ranked.items()}
        means = []
        for draws in generator.multinomial(count, np.full(count, 1 / count), RESAMPLES):
            objects = draws @ self._counts
            curves = [
                _precisions(outcomes.repeat(draws[own]), objects[target])
                for target, (outcomes, own) in by_class.items()
                if objects[target]
            ]
            means += [np.mean(curves)] if curves else []
        return np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()

    def _of_size(self, size: int) -> dict[str, Any] | None:
        """Scores the objects of one size. Others do not count, nor false boxes of other sizes."""

        def is_sized(boxes: np.ndarray) -> np.ndarray:
            return np.digitize(area(boxes), SIZE_LIMITS) == size

        wanted = [each.counted & is_sized(each.boxes) for each in self.objects]
        classes = np.concatenate(
            [o.classes[own] for o, own in zip(self.objects, wanted, strict=True)]
        )
        if not len(classes):
            return None
        outcomes = []
        for matches, found, own in zip(self._matches, self.detections, wanted, strict=True):
            counts = np.where(
                matches == FALSE, is_sized(found.boxes)[:, None], np.append(own, [0, 0])[matches]
            )
            outcomes.append(np.where(counts, matches, IGNORED))
        joined = np.concatenate(outcomes)
        precisions = np.array(
            [
                [_precisions(column, count).mean() for column in joined[self._ranked[target]].T]
                for target, count in zip(*np.unique(classes, return_counts=True), strict=True)
            ]
        )
        ap50, ap = float(precisions[:, 0].mean()), float(precisions.mean())
        return {"size": SIZES[size], "objects": len(classes), "ap50": ap50, "ap": ap}

    def _background(self, min_score: float) -> dict[str, int]:
        """Counts the photos with no objects, those of them that get a box, and those boxes."""
        pairs = zip(self.detections, self.objects, strict=True)
        boxes = [len(found.above(min_score).scores) for found, o in pairs if not len(o.classes)]
        return {"images": len(boxes), "with_boxes": sum(map(bool, boxes)), "boxes": sum(boxes)}


def evaluate(predictor: BoxPredictor, data: Split, labels: Labels) -> DetectionScores:
    """Scores a detector on photos whose classes are `labels`."""
    objects = _renumbered(data.targets, labels, predictor.labels)
    if not object_count(objects):
        raise InputError("The photos to score have no objects, so they give no precision.")
    photos = data.with_detail(predictor.resize_rule).photos()
    found = progress(predictor.detect(photos), "Detecting", total=len(data))
    return DetectionScores(list(found), objects, predictor.labels)


def _precisions(matches: np.ndarray, objects: int) -> np.ndarray:
    """The best precision at or beyond each of `RECALLS`. `matches` are one class's, best first."""
    right = np.cumsum(matches[matches != IGNORED] >= 0)
    precision = np.append(right / np.arange(1, len(right) + 1), 0)
    best_ahead = np.maximum.accumulate(precision[::-1])[::-1]
    return best_ahead[np.searchsorted(right / objects, RECALLS)]


def _renumbered(objects: Iterable[Objects], labels: Labels, model: Labels) -> list[Objects]:
    present = sorted({index for each in objects for index in each.classes.tolist()})
    table = np.zeros(len(labels), int)
    for index, position in positions_by_name(labels, model, present).items():
        table[index] = position
    return [Objects(o.boxes, table[o.classes], o.difficult, o.crowd) for o in objects]
