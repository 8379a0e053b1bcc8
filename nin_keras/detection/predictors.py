"""Runs detectors on photos, alone or as an ensemble."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np
import tensorflow as tf

from nin_keras.detection.boxes import Detections, iou
from nin_keras.detection.networks import Detector, RegionClassifier
from nin_keras.detection.rcnn.selective_search import propose
from nin_keras.detection.suppression import MOST_DETECTIONS, detections_of
from nin_keras.detection.warping import warp_region
from nin_keras.evaluation.keras_predictor import compile_forward, run_forward
from nin_keras.evaluation.matching import match_classes
from nin_keras.labels import Labels
from nin_keras.resizing import ResizeRule, resize
from nin_keras.threads import chunked, parallel_map

PHOTOS_AT_ONCE = 4
REGIONS_AT_ONCE = 16
RCNN_IOU_THRESHOLD = 0.3
# Regions of a larger photo would be shrunk anyway, and at a greater cost.
RCNN_LONG_SIDE = 1600
SAME_OBJECT = 0.55


class BoxPredictor(Protocol):
    @property
    def labels(self) -> Labels: ...

    @property
    def resize_rule(self) -> ResizeRule: ...

    def detect(self, photos: Iterable[np.ndarray]) -> Iterator[Detections]:
        """Takes uint8 RGB photos of any size."""
        ...


class KerasDetector:
    """Runs a `Detector` with the weights that it has at the time."""

    def __init__(self, model: Detector) -> None:
        self.labels = model.labels
        self.resize_rule: ResizeRule = model.resize_rule
        self._forward = compile_forward(model, self.resize_rule)

    def detect(self, photos: Iterable[np.ndarray]) -> Iterator[Detections]:
        images = map(self.resize_rule.apply, photos)
        for batch in chunked(images, PHOTOS_AT_ONCE):
            yield from map(detections_of, *run_forward(self._forward, np.stack(batch)))


class RCNN:
    """Classifies each of selective search's regions, by the mean answer of one or more networks.

    Args:
        cached: Whether to keep each photo's regions on disk.
    """

    def __init__(self, models: Sequence[RegionClassifier], cached: bool = True) -> None:
        self.labels = models[0].object_labels
        self.resize_rule = models[0].resize_rule
        self._cached = cached
        self._members = [
            (
                _warper(model.resize_rule.height),
                compile_forward(model, model.resize_rule),
                same_classes(self.labels, model.object_labels),
            )
            for model in models
        ]

    def detect(self, photos: Iterable[np.ndarray]) -> Iterator[Detections]:
        for photo, regions in parallel_map(self._with_regions, photos):
            starts = range(REGIONS_AT_ONCE, len(regions), REGIONS_AT_ONCE)
            scores = [self._classify(photo, some) for some in np.split(regions, starts)]
            yield detections_of(regions, np.concatenate(scores), RCNN_IOU_THRESHOLD)

    def _with_regions(self, photo: np.ndarray) -> tuple[tf.Tensor, np.ndarray]:
        regions = propose(photo, self._cached)
        if (scale := RCNN_LONG_SIDE / max(photo.shape[:2])) < 1:
            photo = resize(photo, *(max(1, round(side * scale)) for side in photo.shape[:2]))
        return tf.constant(photo), regions

    def _classify(self, photo: tf.Tensor, regions: np.ndarray) -> np.ndarray:
        answers = [
            run_forward(forward, warp(photo, regions).numpy())[:, order]
            for warp, forward, order in self._members
        ]
        return np.mean(answers, 0)


class FusedDetectors:
    """Averages the boxes that show one object. A member that missed it counts as a score of 0."""

    def __init__(self, members: Sequence[BoxPredictor]) -> None:
        self.labels = members[0].labels
        rules = [member.resize_rule for member in members]
        self.resize_rule = ResizeRule(max(r.height for r in rules), max(r.width for r in rules))
        self._members = members
        self._classes = [np.argsort(same_classes(self.labels, m.labels)) for m in members]

    def detect(self, photos: Iterable[np.ndarray]) -> Iterator[Detections]:
        for batch in chunked(photos, PHOTOS_AT_ONCE):
            yield from map(self._fuse, *(member.detect(batch) for member in self._members))

    def _fuse(self, *answers: Detections) -> Detections:
        boxes = np.concatenate([found.boxes for found in answers])
        scores = np.concatenate([found.scores for found in answers])
        renumbered = zip(self._classes, answers, strict=True)
        classes = np.concatenate([order[found.classes] for order, found in renumbered])
        free = np.ones(len(scores), bool)
        fused = Detections(boxes.copy(), classes, np.zeros_like(scores))
        for best in np.argsort(-scores, kind="stable"):
            if free[best]:
                group = free & (classes == classes[best]) & (iou(boxes, boxes[best]) > SAME_OBJECT)
                group[best] = True
                fused.boxes[best] = np.average(boxes[group], 0, scores[group])
                fused.scores[best] = scores[group].sum() / max(len(answers), group.sum())
                free &= ~group
        ranked = np.argsort(-fused.scores, kind="stable")[:MOST_DETECTIONS]
        return fused.take(ranked[fused.scores[ranked] > 0])


def positions_by_name(
    labels: Labels, model: Labels, wanted: Iterable[int] | None = None, owner: str = "the data"
) -> dict[int, int]:
    """Matches classes by name alone, since each COCO file numbers them in its own way."""
    by_name = (Labels.from_names(each.names) for each in (labels, model))
    return match_classes(next(by_name), next(by_name), wanted, owner)


def same_classes(first: Labels, other: Labels) -> list[int]:
    """Returns where another member of an ensemble has each class of the first."""
    positions_by_name(other, first, owner="another `model`")
    found = positions_by_name(first, other, owner="the first `model`")
    return [found[index] for index in range(len(first))]


def _warper(size: int) -> tf.types.experimental.PolymorphicFunction:
    signature = [tf.TensorSpec((None, None, 3), tf.uint8), tf.TensorSpec((None, 4))]
    return tf.function(
        lambda photo, boxes: tf.map_fn(lambda box: warp_region(photo, box, size), boxes),
        input_signature=signature,
        autograph=False,
    )
