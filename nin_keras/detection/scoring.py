"""Average precision, as pycocotools computes it."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np

from nin_keras.detection.boxes import Detections, Objects
from nin_keras.detection.data.dataset import DetectionSplit
from nin_keras.detection.libraries import pycocotools
from nin_keras.detection.predictors import BoxPredictor, positions_by_name
from nin_keras.detection.suppression import MOST_DETECTIONS
from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.progress import progress

CONFIDENT = 0.5
"""The score from which a detection is shown, and counts as an image's mistake."""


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
    missed: list[np.ndarray]
    """For each photo, which objects no confident detection matched."""
    false: list[np.ndarray]
    """For each photo, which confident detections matched no object."""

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
        return totals | {"per_class": rows}


def evaluate(predictor: BoxPredictor, data: DetectionSplit, labels: Labels) -> DetectionScores:
    """Scores a detector on photos whose classes are `labels`."""
    objects = _renumbered(data.objects, labels, predictor.labels)
    if not any(each.counted.any() for each in objects):
        raise InputError(
            "The photos to score have no objects, so there is no precision to measure."
        )
    found = progress(predictor.detect(data.photos()), "Detecting", total=len(data))
    return score(list(found), objects, predictor.labels)


def score(
    detections: Sequence[Detections], objects: Sequence[Objects], labels: Labels
) -> DetectionScores:
    evaluator = _evaluated(detections, objects, len(labels))
    precision = evaluator.eval["precision"][..., 0, 0]  # by IoU threshold, recall and class
    counted = np.concatenate([each.classes[each.counted] for each in objects])
    per_class = [
        ClassScore(name, count, float(curves[0].mean()), float(curves.mean()), curves[0])
        for name, count, curves in zip(
            labels.names,
            np.bincount(counted, minlength=len(labels)).tolist(),
            np.moveaxis(precision, -1, 0),
            strict=True,
        )
        if count
    ]
    missed = [each.counted for each in objects]
    false = [each.scores >= CONFIDENT for each in detections]
    for pairing in filter(None, evaluator.evalImgs):
        image = pairing["image_id"]
        at_half = (pairing[key][0] for key in ("dtMatches", "dtIgnore"))
        for detection, match, ignored in zip(pairing["dtIds"], *at_half, strict=True):
            found = evaluator.cocoDt.anns[detection]
            if match and found["score"] >= CONFIDENT:
                missed[image][evaluator.cocoGt.anns[int(match)]["place"]] = False
            if match or ignored:
                false[image][found["place"]] = False
    return DetectionScores(labels, objects, detections, per_class, missed, false)


def _renumbered(objects: Sequence[Objects], labels: Labels, model: Labels) -> list[Objects]:
    present = sorted({index for each in objects for index in each.classes.tolist()})
    table = np.zeros(len(labels), int)
    for index, position in positions_by_name(labels, model, present).items():
        table[index] = position
    return [Objects(o.boxes, table[o.classes], o.difficult, o.crowd) for o in objects]


def _evaluated(detections: Sequence[Detections], objects: Sequence[Objects], classes: int) -> Any:
    coco_class, evaluator_class = pycocotools()

    def as_coco(photos: Sequence[Any], extra: Any) -> Any:
        rows = [
            {"image_id": image, "place": place, "category_id": int(photo.classes[place])}
            | {"bbox": [left, top, right - left, bottom - top], "area": 1}
            | extra(photo, place)
            for image, photo in enumerate(photos)
            # IoU does not depend on the units, so fractions serve as pixels.
            for place, (left, top, right, bottom) in enumerate(photo.boxes.tolist())
        ]
        coco = coco_class()
        coco.dataset = {
            "images": [{"id": image} for image in range(len(photos))],
            "categories": [{"id": index} for index in range(classes)],
            # To pycocotools, an id of 0 means "unmatched".
            "annotations": [row | {"id": number} for number, row in enumerate(rows, 1)],
        }
        coco.createIndex()
        return coco

    def of_object(photo: Objects, place: int) -> dict[str, Any]:
        # It overwrites "ignore", but it does ignore an object whose area is out of range.
        return {"iscrowd": int(photo.crowd[place]), "area": -1 if photo.difficult[place] else 1}

    with redirect_stdout(io.StringIO()):
        found = as_coco(detections, lambda photo, place: {"score": float(photo.scores[place])})
        evaluator = evaluator_class(as_coco(objects, of_object), found, "bbox")
        evaluator.params.areaRng, evaluator.params.maxDets = [[0, 2]], [MOST_DETECTIONS]
        evaluator.evaluate()
        evaluator.accumulate()
    return evaluator
