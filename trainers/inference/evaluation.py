"""Scores saved models on a data set."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nin_keras.data import Dataset
from nin_keras.detection import scoring
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.errors import InputError
from nin_keras.evaluation import Evaluation, evaluate
from nin_keras.evaluation.scoring import true_classes
from nin_keras.evaluation.statistics import compare
from trainers.inference.classifiers import Classifiers
from trainers.inference.detectors import open_detectors
from trainers.inference.output_file import COLUMNS, check_output
from trainers.report.spreadsheet import write_csv
from trainers.runs.leakage import split_as_trained, warn_of_leakage
from trainers.tasks.datasets import open_dataset

log = logging.getLogger(__name__)

HEADER = (*COLUMNS, "true_label", "correct")
SECOND_HEADER = ("second_label", "second_score", "second_correct")


def score_classifiers(
    data: str | Dataset,
    crops: int,
    seed: int,
    validation_fraction: float | None = None,
    batch_size: int | None = None,
    label_column: str | None = None,
    output: Path | None = None,
    **naming: Any,
) -> dict[str, Any]:
    models = Classifiers(**naming)
    if output:
        check_output(output, HEADER)
    predictors = models.predictors()
    rivals = [] if models.compare is None else [models.predictor(models.compare)]
    dataset = open_dataset(data, validation_fraction, seed, label_column)
    dataset = split_as_trained(models.given, dataset)
    split, labels = dataset.validation, dataset.labels
    for rival in rivals:
        try:
            true_classes(split, labels, rival.labels)  # before the first model has taken its time
        except InputError as error:
            raise InputError(f"`compare` does not fit the data. {error}") from None
    first, *second = results = [
        evaluate(each, split, labels, crops=crops, batch_size=batch_size)
        for each in (predictors, *rivals)
    ]
    leaks = warn_of_leakage(models.given, data, dataset)
    if output:
        _write_rows(output, dataset, *results)
    return first.to_json() | {
        **({"comparison": _comparison(first, *second)} if second else {}),
        "left_out": [str(file) for file in dataset.left_out],
        "warnings": list(dict.fromkeys([*leaks, *(w for each in results for w in each.warnings)])),
    }


def score_detectors(
    model: Sequence[Path], data: str, seed: int, validation_fraction: float | None = None
) -> dict[str, Any]:
    predictor = open_detectors(model, cached=True)
    dataset = split_as_trained(model, load_detection_dataset(data, validation_fraction, seed))
    scores = scoring.evaluate(predictor, dataset.validation, dataset.labels)
    leaks = warn_of_leakage(model, data, dataset)
    return scores.to_json() | {
        "left_out": [str(file) for file in dataset.left_out],
        "warnings": [*dataset.warnings, *leaks],
    }


def _comparison(first: Evaluation, second: Evaluation) -> dict[str, Any]:
    test = asdict(compare(first.correct, second.correct))
    return test | {"difference": first.top1 - second.top1, "second": second.to_json()}


def _write_rows(
    path: Path, dataset: Dataset, first: Evaluation, second: Evaluation | None = None
) -> None:
    def answers(result: Evaluation) -> list[list[Any]]:
        labels = [result.labels.names[index] for index in result.ranked[:, 0]]
        scores = result.scores[:, 0].astype(float).round(6).tolist()
        return [labels, scores, result.correct.astype(int).tolist()]

    split, (labels, scores, correct) = dataset.validation, answers(first)
    truth = [dataset.labels.names[index] for index in split.targets]
    columns = [map(split.name, range(len(split))), labels, scores, truth, correct]
    rows = zip(*columns, *(answers(second) if second else []), strict=True)
    write_csv(path, HEADER + SECOND_HEADER if second else HEADER, rows)
    log.info("Wrote %s.", path)
