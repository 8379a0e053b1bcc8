"""Scores saved models on a data set."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nin_keras.data import Dataset
from nin_keras.detection import scoring
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.evaluation import evaluate
from nin_keras.logs import get_logger
from trainers.inference.classifiers import Classifiers
from trainers.inference.comparison import Scored, comparison, divide
from trainers.inference.detectors import open_detectors
from trainers.inference.output_file import COLUMNS, check_output, write_rows
from trainers.runs.leakage import split_as_trained, warn_of_leakage
from trainers.runs.lineage import Origin
from trainers.tasks.datasets import open_dataset

log = get_logger(__name__)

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
        check_output(output, [".csv"])
    sides = [models.predictors()]
    if models.compare is not None:
        sides.append([models.predictor(models.compare)])
    load = partial(open_dataset, data, seed=seed, label_column=label_column)
    dataset, skipped = _scored_data(load, data, models.given, validation_fraction, seed)
    split, labels = dataset.validation, dataset.labels
    rows, shared = divide(split, labels, sides)
    first, *second = results = [
        Scored(own, evaluate(side, split.take(own), labels, crops=crops, batch_size=batch_size))
        for side, own in zip(sides, rows, strict=True)
    ]
    warnings = warn_of_leakage(models.given, dataset)
    warnings += [warning for each in results for warning in each.evaluation.warnings]
    if output:
        _write_rows(output, dataset, *results)
    return first.to_json() | {
        **({"comparison": comparison(split, labels, shared, first, *second)} if second else {}),
        "skipped_images": skipped,
        "left_out": [str(file) for file in dataset.left_out],
        "warnings": list(dict.fromkeys(warnings)),
    }


def score_detectors(
    model: Sequence[Path], data: str, seed: int, validation_fraction: float | None = None
) -> dict[str, Any]:
    predictor = open_detectors(model, cached=True)
    load = partial(load_detection_dataset, data, seed=seed)
    dataset, skipped = _scored_data(load, data, model, validation_fraction, seed)
    scores = scoring.evaluate(predictor, dataset.validation, dataset.labels)
    leaks = warn_of_leakage(model, dataset)
    return scores.to_json() | {
        "skipped_images": skipped,
        "left_out": [str(file) for file in dataset.left_out],
        "warnings": [*dataset.warnings, *leaks],
    }


def _scored_data(
    load: Callable[[float | None], Dataset],
    data: Any,
    models: Sequence[Any],
    fraction: float | None,
    seed: int,
) -> tuple[Dataset, int]:
    """Returns the data to score, and how many photos it skips because of the models' training."""
    dataset = load(None if fraction == 1 else fraction)
    # A run's own fraction and seed stand for its split, even if they now divide the data otherwise.
    origins = filter(None, map(Origin.of, models))
    if fraction is not None and not any(origin.was_split_by(fraction, seed) for origin in origins):
        return dataset, 0
    as_trained = split_as_trained(models, dataset, data)
    return as_trained, 0 if as_trained is dataset else len(as_trained.train)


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
    write_rows(path, HEADER + SECOND_HEADER if second else HEADER, rows)
    log.info("Wrote %s.", path)
