"""Which classes a model takes for which. No table here grows with the square of the classes."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from nin_keras.evaluation import Evaluation

MATRIX_CLASSES = 20
COMMONEST_CONFUSIONS = 8


@dataclass(frozen=True)
class Confusion:
    true: int
    predicted: int
    images: int


@dataclass(frozen=True)
class ClassRow:
    index: int
    images: int
    top1: float
    """Its recall."""
    answers: int
    precision: float | None
    taken_for: Confusion | None
    """Its commonest mistake."""


@dataclass(frozen=True)
class Matrix:
    classes: list[int]
    counts: list[list[int]]
    """A row for each of `classes`. An extra last column, if any, sums the classes not shown."""
    partial: bool


def commonest_confusions(
    evaluation: Evaluation, count: int | None = COMMONEST_CONFUSIONS
) -> list[Confusion]:
    wrong = ~evaluation.correct
    pairs = zip(
        evaluation.targets[wrong].tolist(), evaluation.ranked[wrong, 0].tolist(), strict=True
    )
    return [Confusion(*pair, images) for pair, images in Counter(pairs).most_common(count)]


def class_rows(evaluation: Evaluation) -> list[ClassRow]:
    """The classes that have images, least accurate first."""
    taken_for = {pair.true: pair for pair in reversed(commonest_confusions(evaluation, None))}
    present = np.unique(evaluation.targets).tolist()
    rows = [
        ClassRow(
            index,
            row["images"],
            row["top1"],
            row["answers"],
            row["precision"],
            taken_for.get(index),
        )
        for index, row in zip(present, evaluation.per_class(), strict=True)
    ]
    return sorted(rows, key=lambda row: (row.top1, -row.images))


def confusion_matrix(evaluation: Evaluation) -> Matrix:
    """All the classes if they are few, or else those in the commonest confusions."""
    total = len(evaluation.labels)
    classes = list(range(total))
    partial = total > MATRIX_CLASSES
    if partial:
        pairs = commonest_confusions(evaluation, None)
        confused = [index for pair in pairs for index in (pair.true, pair.predicted)]
        classes = list(dict.fromkeys(confused + np.unique(evaluation.targets).tolist()))
        classes = classes[:MATRIX_CLASSES]
    place = np.full(total, len(classes))
    place[classes] = range(len(classes))
    counts = np.zeros((len(classes) + 1,) * 2, int)
    np.add.at(counts, (place[evaluation.targets], place[evaluation.ranked[:, 0]]), 1)
    return Matrix(classes, counts[:-1, : len(classes) + partial].tolist(), partial)
