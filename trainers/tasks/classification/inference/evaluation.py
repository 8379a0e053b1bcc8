"""Scores classifiers on a data set."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from nin_keras.data import Dataset
from nin_keras.evaluation import evaluate
from nin_keras.evaluation.objectives import MULTI_LABEL, ONE_CLASS, objective_of
from nin_keras.predictor import Predictor
from trainers.inference.models import Models
from trainers.inference.output_file import COLUMNS, write_table
from trainers.report.result import Result
from trainers.tasks.classification.inference.classifiers import open_predictor, open_predictors
from trainers.tasks.classification.inference.comparison import Scored, comparison, divide
from trainers.tasks.classification.inference.label_sets import score_label_sets
from trainers.tasks.classification.summary import scores_text

HEADER = (*COLUMNS, "true_label", "correct")
SECOND_HEADER = ("second_label", "second_score", "second_correct")


def score_classifiers(
    models: Models,
    dataset: Dataset,
    crops: int = 1,
    batch_size: int | None = None,
    output: Path | None = None,
) -> Result:
    sides = [open_predictors(models, dataset.labels)]
    if models.compare is not None:
        sides.append([open_predictor(models, models.compare, models.compare, dataset.labels)])
    objective = objective_of(dataset.labels, *(each.labels for side in sides for each in side))
    run = partial(evaluate, crops=crops, batch_size=batch_size)
    return {ONE_CLASS: _score_classes, MULTI_LABEL: score_label_sets}[objective](
        sides, dataset, run, output
    )


def _score_classes(
    sides: Sequence[Sequence[Predictor]], dataset: Dataset, run: Callable, output: Path | None
) -> Result:
    split, labels = dataset.validation, dataset.labels
    rows, shared = divide(split, labels, sides)
    first, *second = results = [
        Scored(own, run(side, split.take(own), labels))
        for side, own in zip(sides, rows, strict=True)
    ]
    if output:
        _write_rows(output, dataset, *results)
    scores = first.to_json()
    if second:
        scores["comparison"] = comparison(split, labels, shared, first, *second)
    scores["warnings"] = [warning for each in results for warning in each.evaluation.warnings]
    return Result(scores, scores_text(scores, len(sides[0])))


def _write_rows(path: Path, dataset: Dataset, first: Scored, second: Scored | None = None) -> None:
    split = dataset.validation

    def answers(scored: Scored) -> np.ndarray:
        """The cells are empty for an image whose class the model lacks."""
        result, cells = scored.evaluation, np.full((3, len(split)), "", object)
        cells[0, scored.rows] = [result.labels.names[index] for index in result.ranked[:, 0]]
        cells[1, scored.rows] = result.scores[:, 0].astype(float).round(6).tolist()
        cells[2, scored.rows] = result.correct.astype(int).tolist()
        return cells

    labels, scores, correct = answers(first)
    truth = [dataset.labels.names[index] for index in split.targets]
    columns = [map(split.name, range(len(split))), labels, scores, truth, correct]
    rows = zip(*columns, *(answers(second) if second else []), strict=True)
    write_table(path, None, HEADER + SECOND_HEADER if second else HEADER, rows)
