"""Runs a detector's TFLite file."""

from collections.abc import Iterable, Iterator

import numpy as np

from nin_keras.detection.boxes import Detections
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
        self, frame: np.ndarray, top: int = 100, min_score: float = 0.5
    ) -> list[Prediction]:
        """Gives the objects in one uint8 RGB frame of any size, best first."""
        found = super().predict(frame).above(min_score).take(slice(top))
        height, width, _ = np.shape(frame)
        boxes = found.boxes * (width, height, width, height)
        rows = zip(found.classes.tolist(), found.scores.tolist(), boxes.tolist(), strict=True)
        return [Prediction(self.labels.names[i], score, i, tuple(box)) for i, score, box in rows]

    def _detections(self, image: np.ndarray) -> Detections:
        boxes, classes, scores, count = self._outputs(image)
        found = Detections(boxes[:, [1, 0, 3, 2]], classes.astype(int), scores)
        # An overflow in FP16 can leave NaN.
        return found.take(np.flatnonzero(np.isfinite(boxes.sum(1) + scores)[: int(count)]))
