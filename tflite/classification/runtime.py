"""Runs a classifier's TFLite file."""

from dataclasses import replace

import numpy as np

from nin_keras.errors import InputError
from nin_keras.labels import Labels, numbered_labels
from nin_keras.resizing import ResizeRule
from tflite.predictor import Prediction, TFLiteModel

ROUNDING = 0.01
TOP = 5


class TFLitePredictor(TFLiteModel):
    """A TFLite image classifier as a `Predictor`. `TFLiteModel` describes the arguments."""

    task = "classification"
    labels: Labels
    resize_rule: ResizeRule

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Takes `[N, height, width, 3]` uint8 RGB and gives `[N, classes]` probabilities."""
        return self._batch(images, 0).reshape(len(images), len(self.labels))

    def predict(
        self, frame: np.ndarray, top: int | None = None, min_score: float | None = None
    ) -> list[Prediction]:
        """Gives the likeliest classes of one uint8 RGB frame of any size, best first.

        By default they are the best five, or all that reach a multi-label file's own `min_score`.
        """
        top = TOP if top is None and self.min_score is None else top
        min_score = (self.min_score or 0) if min_score is None else min_score
        scores = super().predict(frame)
        if not -ROUNDING <= scores.min() <= scores.max() <= 1 + ROUNDING:
            raise InputError(
                f"{self._source} gives scores from {scores.min():.3g} to {scores.max():.3g}, which "
                "are not probabilities. Export its Keras model again, with `from_logits=True`."
            )
        best = np.argsort(-scores, kind="stable")[:top].tolist()
        found = (Prediction(self.labels.names[i], float(scores[i]), i) for i in best)
        return [each for each in found if each.score >= min_score]

    @property
    def has_class_maps(self) -> bool:
        return [output["name"] for output in self._runner.outputs[1:]] == ["class_maps"]

    def class_maps(self, images: np.ndarray) -> np.ndarray:
        """Gives `[N, rows, columns, classes]`. The mean of a map is that class's logit."""
        if not self.has_class_maps:
            raise InputError(f"{self._source} has no class maps. Export it with `class_maps=True`.")
        return self._batch(images, 1)

    def _own_labels(self, stored: Labels, given: Labels | None) -> Labels:
        classes = self._count_classes()
        if len(stored) == classes:
            return replace(stored, multi_label=self.details.get("multi_label", False))
        # Some files list a background class that they do not give.
        if stored and not given:
            raise InputError(
                f"{self._source} has {classes} classes, but there are {len(stored)} labels. "
                "Give `labels` one name for each class."
            )
        return numbered_labels(classes)

    def _count_classes(self) -> int:
        takes = [(np.dtype(t["dtype"]).name, t["shape"].tolist()) for t in self._runner.inputs]
        gives = self._runner.outputs[0]["shape"].tolist()
        match takes, gives:
            case [("uint8" | "int8" | "float32", [1, _, _, 3])], [1, _] | [1, 1, 1, _]:
                return gives[-1]
        raise InputError(
            f"{self._source} is not an image classifier: it takes {takes} and gives {gives}, not "
            "uint8, int8 or float32 [1, height, width, 3] and [1, classes]. Export the Keras "
            "model with `python -m trainers.export`."
        )
