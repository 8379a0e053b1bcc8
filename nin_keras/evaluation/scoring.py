"""Scores a classifier on images that have one class each."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from nin_keras.errors import InputError
from nin_keras.evaluation.class_order import class_order_warning
from nin_keras.evaluation.ensemble import Ensemble
from nin_keras.evaluation.matching import match_classes, nearest_spelling
from nin_keras.evaluation.statistics import calibration_error, interval, with_interval
from nin_keras.labels import Labels
from nin_keras.logs import get_logger
from nin_keras.progress import progress

if TYPE_CHECKING:
    from nin_keras.data import Split

log = get_logger(__name__)

TOP = 5
THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
MULTI_LABEL_WARNING = (
    "The model's scores do not sum to 1, as when each class has a sigmoid of its own. Accuracy "
    "here takes each image to have one class, and the highest score to be the answer. To measure "
    "images with several labels or none, give multi-label data."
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
    foreign_classes: tuple[str, ...] = ()
    """The data's classes whose images should be called unknown, since the model lacks them."""

    @property
    def images(self) -> int:
        return len(self.targets)

    @property
    def answers(self) -> np.ndarray:
        """`[images, 1]`: each image's first prediction."""
        return self.ranked[:, :1]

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

    @property
    def calibration_error(self) -> float:
        """How far the first prediction's score is, on average, from its chance of being right."""
        return calibration_error(self.scores[:, 0], self.correct)

    def probabilities(self, image: int) -> np.ndarray:
        """One image's scores. Those beyond the best five get the most that they can have had."""
        row = np.nextafter(self.scores[image, -1:], 0).repeat(len(self.labels))
        row[self.ranked[image]] = self.scores[image]
        return row

    def per_class(self) -> list[dict[str, Any]]:
        """The image count, recall (which is its top-1) and precision of each class with images."""
        images, hits = np.bincount(self.targets), np.bincount(self.targets, self.correct)
        answers = np.bincount(self.ranked[:, 0], minlength=len(images))
        return [
            {
                "id": self.labels.ids[index],
                "label": self.labels.names[index],
                "images": int(images[index]),
                "answers": int(answers[index]),
                **with_interval("top1", hits[index], images[index]),
                **with_interval("recall", hits[index], images[index]),
                **with_interval("precision", hits[index], answers[index]),
            }
            for index in np.flatnonzero(images)
        ]

    def at_threshold(self, min_score: float) -> dict[str, Any]:
        """How many images get a real class with at least this score, and how many rightly."""
        answered = (self.scores[:, 0] >= min_score) & ~self._is_unknown(self.ranked[:, 0])
        return {
            "min_score": min_score,
            "images": int(answered.sum()),
            "answered": float(answered.mean()),
            **with_interval("top1", self.correct[answered].sum(), answered.sum()),
        }

    def to_json(self) -> dict[str, Any]:
        return {
            "images": self.images,
            "top1": self.top1,
            "top1_interval": interval(self.top1, self.images),
            "top5": self.top5,
            "top5_interval": interval(self.top5, self.images),
            "crops": self.crops,
            "mean_score": float(self.scores[:, 0].mean(dtype=float)),
            "calibration_error": self.calibration_error,
            "thresholds": list(map(self.at_threshold, THRESHOLDS)),
            "per_class": self.per_class(),
        } | ({"unknown": self._unknown_scores()} if self.labels.has_unknown else {})

    def _is_unknown(self, classes: np.ndarray) -> np.ndarray:
        return classes == len(self.labels.known())

    def _unknown_scores(self) -> dict[str, Any]:
        foreign, called = self._is_unknown(self.targets), self._is_unknown(self.ranked[:, 0])
        known, best_real = ~foreign, np.where(called, self.ranked[:, 1], self.ranked[:, 0])
        return {
            "known_images": int(known.sum()),
            **with_interval("known_called_unknown", called[known].sum(), known.sum()),
            **with_interval("top1_without", (best_real == self.targets).sum(), known.sum()),
            "foreign_classes": list(self.foreign_classes),
            "foreign_images": int(foreign.sum()),
            **with_interval("foreign_called_unknown", called[foreign].sum(), foreign.sum()),
        }


def true_classes(split: "Split", data_labels: Labels, model: Labels) -> np.ndarray:
    """Each image's class as the model numbers it: unknown, if it has that and lacks the class."""
    if data_labels.multi_label:
        raise InputError("The model gives each image one class, and the data is multi-label.")
    present, inverse = np.unique(split.targets, return_inverse=True)
    positions = match_classes(data_labels, model, present.tolist(), allow_foreign=True)
    return np.array([positions[index] for index in present])[inverse]


def evaluate_classes(ensemble: Ensemble, split: "Split", data_labels: Labels) -> Evaluation:
    """Does the work of `evaluate`, where each image has one class."""
    if len(ensemble.labels) < 2:
        raise InputError(
            "The model has a single class, so it would always be right. If its output decides "
            "between two, export its Keras model with `python -m trainers.export`."
        )
    targets = true_classes(split, data_labels, ensemble.labels)
    lacking = np.unique(split.targets[targets == len(ensemble.labels.known())])
    foreign = tuple(data_labels.names[index] for index in lacking)

    shape = (len(split), min(TOP, len(ensemble.labels)))
    ranked, scores = np.empty(shape, np.int32), np.empty(shape, np.float32)
    answers = chain.from_iterable(ensemble.stream(range(len(split)), split.image))
    for row, probabilities in enumerate(progress(answers, "Scoring", total=len(split))):
        ranked[row], scores[row] = rank(probabilities)
    warnings = [MULTI_LABEL_WARNING] if ensemble.sigmoids else []
    if misordered := class_order_warning(data_labels, ensemble.labels, targets, ranked[:, 0]):
        warnings.append(misordered)
    warnings += _misspelling_warnings(foreign, ensemble.labels, targets)
    for warning in warnings:
        log.warning("%s", warning)
    every = (*ensemble.warnings, *warnings)
    return Evaluation(ensemble.labels, targets, ranked, scores, ensemble.crops, every, foreign)


def _misspelling_warnings(foreign: Sequence[str], model: Labels, targets: np.ndarray) -> list[str]:
    """A slip in a folder's name would otherwise pass for a class that the model lacks."""
    absent = [model.names[i] for i in np.setdiff1d(range(len(model.known())), targets)]
    return [
        f"The images of {name!r} were scored as ones that should be unknown. If that class is the "
        f"model's {close!r}, rename it."
        for name in foreign
        if (close := nearest_spelling(name, absent))
    ]
