"""Compares two classifiers on the classes that they share."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from nin_keras.data import Split
from nin_keras.errors import InputError
from nin_keras.evaluation import Evaluation
from nin_keras.evaluation.matching import has_classes
from nin_keras.evaluation.scoring import true_classes
from nin_keras.evaluation.statistics import compare
from nin_keras.labels import Labels
from nin_keras.predictor import Predictor


@dataclass(frozen=True)
class Scored:
    """A model's answers for some of a split's images."""

    rows: np.ndarray
    """Their positions in the split."""
    evaluation: Evaluation

    def correct(self, count: int) -> np.ndarray:
        """Returns whether it is right for each of the split's images. If not scored, it is not."""
        correct = np.zeros(count, bool)
        correct[self.rows] = self.evaluation.correct
        return correct

    def to_json(self) -> dict[str, Any]:
        return self.evaluation.to_json() | {"classes": len(self.evaluation.labels.known())}


def divide(
    split: Split, labels: Labels, sides: Sequence[Sequence[Predictor]]
) -> tuple[list[np.ndarray], np.ndarray]:
    """Returns the images to score each side on, and whether the sides share each class.

    A side is a model or an ensemble. It is not scored on a class that only the other has an answer
    for. A class that both should call unknown is shared.

    Raises:
        InputError: No class is shared, or the data has one that neither side has an answer for.
    """
    if len(sides) == 1 or not len(split):
        return [np.arange(len(split))] * len(sides), np.ones(len(labels), bool)
    models = [max((each.labels for each in side), key=len) for side in sides]
    has = np.array([has_classes(labels, model) for model in models])
    answers = has | np.array([[model.has_unknown] for model in models])
    shared = answers.all(axis=0) & (has[0] == has[1])
    taken = answers | ~answers.any(axis=0)
    if not (has[0] & has[1])[split.targets].any():
        taken[:] = True  # so that the error names the classes that a model lacks
    rows = [np.flatnonzero(own[split.targets]) for own in taken]
    for option, model, own in zip(("model", "compare"), models, rows, strict=True):
        try:
            true_classes(split.take(own), labels, model)  # before either has taken its time
        except InputError as error:
            raise InputError(f"`{option}` does not fit the data. {error}") from None
    if not shared[split.targets].any():
        raise InputError("`model` and `compare` share none of the data's classes.")
    return rows, shared


def comparison(
    split: Split, labels: Labels, shared: np.ndarray, first: Scored, second: Scored
) -> dict[str, Any]:
    """Returns the `comparison` of evaluate's JSON. `shared` is as `divide` gave it."""
    targets, common = split.targets, shared[split.targets]
    correct = [side.correct(len(split)) for side in (first, second)]
    images = np.bincount(targets)
    hits = [np.bincount(targets, each) for each in correct]
    has = [has_classes(labels, side.evaluation.labels) for side in (first, second)]

    def of_class(index: int) -> dict[str, Any]:
        one, other = (float(each[index] / images[index]) for each in hits)
        return {
            "label": labels.names[index],
            "images": int(images[index]),
            "shared": bool(shared[index]),
            "first_top1": one if shared[index] or has[0][index] else None,
            "second_top1": other if shared[index] or has[1][index] else None,
            "difference": one - other if shared[index] else None,
        }

    first_top1, second_top1 = (float(each[common].mean()) for each in correct)
    return asdict(compare(correct[0][common], correct[1][common])) | {
        "images": int(common.sum()),
        "first_top1": first_top1,
        "second_top1": second_top1,
        "difference": first_top1 - second_top1,
        "per_class": [of_class(index) for index in np.flatnonzero(images).tolist()],
        "second": second.to_json(),
    }
