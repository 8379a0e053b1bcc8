"""Which classes a model takes for which. No table here grows with the square of the classes."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from nin_keras.evaluation import Evaluation

MATRIX_CLASSES = 20


class Confusion(NamedTuple):
    true: int
    predicted: int
    images: int


class Matrix(NamedTuple):
    classes: list[int]
    counts: list[list[int]]
    """A row for each of `classes`. An extra last column, if any, sums the classes not shown."""
    partial: bool


def confusions(evaluation: Evaluation) -> list[Confusion]:
    """Returns each kind of mistake, the commonest first."""
    pairs = np.column_stack([evaluation.targets, evaluation.ranked[:, 0]])[~evaluation.correct]
    counts = Counter(map(tuple, pairs.tolist())).most_common()
    return [Confusion(true, predicted, images) for (true, predicted), images in counts]


def class_rows(evaluation: Evaluation) -> list[dict[str, Any]]:
    """Returns `per_class` with each one's `index` and commonest mistake, least accurate first."""
    taken_for = {pair.true: pair for pair in reversed(confusions(evaluation))}
    present = np.unique(evaluation.targets).tolist()
    rows = [
        row | {"index": index, "taken_for": taken_for.get(index)}
        for index, row in zip(present, evaluation.per_class(), strict=True)
    ]
    return sorted(rows, key=lambda row: (row["top1"], -row["images"]))


def confusion_matrix(evaluation: Evaluation) -> Matrix:
    """All the classes if they are few, or else those in the commonest confusions."""
    total = len(evaluation.labels)
    classes = list(range(total))
    partial = total > MATRIX_CLASSES
    if partial:
        confused = [
            index for pair in confusions(evaluation) for index in (pair.true, pair.predicted)
        ]
        classes = list(dict.fromkeys(confused + np.unique(evaluation.targets).tolist()))
        classes = classes[:MATRIX_CLASSES]
    place = np.full(total, len(classes))
    place[classes] = range(len(classes))
    counts = np.zeros((len(classes) + 1,) * 2, int)
    np.add.at(counts, (place[evaluation.targets], place[evaluation.ranked[:, 0]]), 1)
    return Matrix(classes, counts[:-1, : len(classes) + partial].tolist(), partial)
