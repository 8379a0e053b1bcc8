"""Runs a detector's TFLite file, in either form."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from nin_keras.detection.boxes import Detections
from nin_keras.detection.suppression import USUAL_MIN_SCORE, candidates, suppress
from nin_keras.labels import Labels
from nin_keras.resizing import checked_rgb
from tflite.detection.anchors import anchors_of, decoded
from tflite.predictor import Prediction, TFLiteModel


class TFLiteDetector(TFLiteModel):
    """A detector's TFLite file as a `BoxPredictor`. `TFLiteModel` describes the arguments."""

    task = "detection"

    def __call__(self, images: np.ndarray) -> list[Detections]:
        """Takes `[N, height, width, 3]` uint8 RGB and gives what is found in each image."""
        return list(map(self._detections, images))

    def detect(self, photos: Iterable[np.ndarray]) -> Iterator[Detections]:
        """Like a call, for photos of any size."""
        return map(self._detections, map(self.resize_rule.apply, photos))

    def predict(
        self, frame: np.ndarray, top: int = 100, min_score: float | None = None
    ) -> list[Prediction]:
        """Gives the objects in one uint8 RGB frame of any size, best first.

        By default `min_score` is the file's own threshold, or 0.5 if it has none.
        """
        if min_score is None:
            min_score = self.details.get("min_score", USUAL_MIN_SCORE)
        found = self._detections(self.resize_rule.apply(checked_rgb(frame)), min_score)
        return as_predictions(found.take(slice(top)), self.labels, np.shape(frame))

    @cached_property
    def _anchors(self) -> np.ndarray:
        return anchors_of(self.details["anchors"])

    def _detections(self, image: np.ndarray, min_score: float = 0) -> Detections:
        if "anchors" in self.details:
            deltas, every_score = self._outputs(image)
            cells, classes, scores = candidates(every_score)
            boxes = decoded(self._anchors[cells], deltas[cells])
            found = suppress(Detections(boxes, classes, scores).above(min_score))
        else:
            boxes, classes, scores, count = self._outputs(image)
            found = Detections(boxes[:, [1, 0, 3, 2]], classes.astype(int), scores)
            found = found.take(slice(int(count))).above(min_score)
        # An overflow in FP16 can leave NaN.
        return found.take(np.isfinite(found.boxes.sum(1) + found.scores))


def as_predictions(found: Detections, labels: Labels, shape: Sequence[int]) -> list[Prediction]:
    """Names the classes, and puts the boxes in the pixels of a frame of that `shape`."""
    boxes = found.boxes * (shape[1], shape[0], shape[1], shape[0])
    rows = zip(found.classes.tolist(), found.scores.tolist(), boxes.tolist(), strict=True)
    return [Prediction(labels.names[i], score, i, tuple(box)) for i, score, box in rows]
