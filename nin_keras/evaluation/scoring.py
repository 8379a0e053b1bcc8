"""Exact top-1 and top-5 accuracy."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nin_keras.errors import InputError
from nin_keras.evaluation.class_order import class_order_warning
from nin_keras.evaluation.ensemble import Ensemble
from nin_keras.evaluation.matching import match_classes
from nin_keras.labels import Labels
from nin_keras.predictor import Predictor
from nin_keras.progress import progress

if TYPE_CHECKING:
    from nin_keras.data import Split

log = logging.getLogger(__name__)

TOP = 5
MULTI_LABEL_WARNING = (
    "The model's scores do not sum to 1, as when each class has a sigmoid of its own. Accuracy "
    "here takes each image to have one class, and the highest score to be the answer. It does not "
    "measure images with several classes or none."
)


def rank(probabilities: np.ndarray, count: int = TOP) -> tuple[np.ndarray, np.ndarray]:
    """The `count` best classes along the last axis, best first, and their scores.

    Keras's top-k metric counts every class that ties for the last place as a hit, and a quantised
    model ties most classes at zero. Sorting admits exactly `count`; equals keep their order.
    """
    ranked = np.argsort(-probabilities, axis=-1, kind="stable")[..., :count]
    return ranked, np.take_along_axis(probabilities, ranked, axis=-1)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A model's answers for a split, in the split's order. Classes are positions in `labels`."""

    labels: Labels
    targets: np.ndarray
    """`[images]`: the true classes."""
    ranked: np.ndarray
    """`[images, at most 5]`: the predicted classes, best first."""
    scores: np.ndarray
    """The probability of each of `ranked`."""
    crops: int = 1
    warnings: tuple[str, ...] = ()
    """Why the accuracy may mislead."""

    @property
    def images(self) -> int:
        return len(self.targets)

    @property
    def correct(self) -> np.ndarray:
        """Whether each image's first prediction is right."""
        return self.ranked[:, 0] == self.targets

    @property
    def top1(self) -> float:
        return float(self.correct.mean())

    @property
    def top5(self) -> float:
        return float((self.ranked == self.targets[:, None]).any(axis=1).mean())

    def per_class(self) -> list[dict[str, Any]]:
        """The image count and top-1 accuracy of each class that has images."""
        images, hits = np.bincount(self.targets), np.bincount(self.targets, self.correct)
        return [
            {
                "id": self.labels.ids[index],
                "label": self.labels.names[index],
                "images": int(images[index]),
                "top1": float(hits[index] / images[index]),
            }
            for index in np.flatnonzero(images)
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "images": self.images,
            "top1": self.top1,
            "top5": self.top5,
            "crops": self.crops,
            "per_class": self.per_class(),
        }


def evaluate(
    predictors: Predictor | Sequence[Predictor],
    split: "Split",
    data_labels: Labels,
    *,
    crops: int = 1,
    batch_size: int | None = None,
) -> Evaluation:
    """Scores a model, or the average of several, on every image of `split` once.

    Args:
        predictors: A `KerasPredictor` or `TFLitePredictor`, or a list of them.
        split: The images.
        data_labels: The classes that `split.targets` refers to. Those with images are matched to
            the model's by id, then by name, so they may be a subset and in any order.
        crops: 1, 10 or 144 views of each image.
        batch_size: The most views that a model gets at once.
    """
    ensemble = Ensemble(predictors, crops=crops, batch_size=batch_size)
    if not len(split):
        raise InputError("There are no images to score. Give `split` some validation images.")
    if len(ensemble.labels) < 2:
        raise InputError(
            "The model has a single class, so it would always be right. If its output decides "
            "between two, export its Keras model with `python -m trainers.export`."
        )
    present, inverse = np.unique(split.targets, return_inverse=True)
    positions = match_classes(data_labels, ensemble.labels, present.tolist())
    targets = np.array([positions[index] for index in present])[inverse]

    shape = (len(split), min(TOP, len(ensemble.labels)))
    ranked, scores = np.empty(shape, np.int32), np.empty(shape, np.float32)
    done = 0
    with progress(None, "Scoring", total=len(split)) as bar:
        for probabilities in ensemble.stream(range(len(split)), split.image):
            rows = slice(done, done + len(probabilities))
            ranked[rows], scores[rows] = rank(probabilities)
            done = rows.stop
            bar.update(len(probabilities))
    warnings = [MULTI_LABEL_WARNING] if ensemble.multi_label else []
    if misordered := class_order_warning(data_labels, ensemble.labels, targets, ranked[:, 0]):
        warnings.append(misordered)
    for warning in warnings:
        log.warning("%s", warning)
    return Evaluation(
        ensemble.labels, targets, ranked, scores, crops, (*ensemble.warnings, *warnings)
    )
