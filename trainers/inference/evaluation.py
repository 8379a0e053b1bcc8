"""Scores saved models on a data set."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nin_keras.data import Dataset
from nin_keras.detection import scoring
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.evaluation import evaluate
from trainers.inference.classifiers import Classifiers
from trainers.inference.detectors import open_detectors
from trainers.runs.leakage import warn_of_leakage
from trainers.tasks.datasets import open_dataset


def score_classifiers(
    data: str | Dataset,
    crops: int,
    seed: int,
    validation_fraction: float | None = None,
    batch_size: int | None = None,
    label_column: str | None = None,
    **naming: Any,
) -> dict[str, Any]:
    models = Classifiers(**naming)
    predictors, dataset = (
        models.predictors(),
        open_dataset(data, validation_fraction, seed, label_column),
    )
    scores = evaluate(
        predictors, dataset.validation, dataset.labels, crops=crops, batch_size=batch_size
    )
    return scores.to_json() | {
        "left_out": [str(file) for file in dataset.left_out],
        "warnings": [*warn_of_leakage(models.model, data, dataset), *scores.warnings],
    }


def score_detectors(
    model: Sequence[Path], data: str, seed: int, validation_fraction: float | None = None
) -> dict[str, Any]:
    predictor = open_detectors(model, cached=True)
    dataset = load_detection_dataset(data, validation_fraction, seed)
    scores = scoring.evaluate(predictor, dataset.validation, dataset.labels)
    leaks = warn_of_leakage(model, data, dataset, load_detection_dataset)
    return scores.to_json() | {
        "left_out": [str(file) for file in dataset.left_out],
        "warnings": [*dataset.warnings, *leaks],
    }
