"""Notices when a model is scored on photos that it was trained on."""

import logging
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from nin_keras.data.dataset import Dataset, pixel_hashes
from nin_keras.data.wording import lines
from nin_keras.detection.data.dataset import DetectionDataset
from trainers.runs.folder import SPLIT
from trainers.runs.lineage import Origin
from trainers.runs.split_record import AnyDataset, SplitRecord, photo_splits, resplit

log = logging.getLogger(__name__)

Data = TypeVar("Data", Dataset, DetectionDataset)


def warn_of_leakage(models: Iterable[Any], data: Any, dataset: AnyDataset) -> list[str]:
    """Logs and returns warnings about scoring `dataset.validation`, which came from `data`."""
    warnings = []
    for origin in filter(None, map(Origin.of, models)):
        record = origin.record(data, dataset)
        who, remedy = f"the model in {origin.folder}", _remedy(origin, dataset)
        warnings += leakage(record.trained, record.is_complete, dataset, who, remedy)
    warnings = list(dict.fromkeys(warnings))
    for warning in warnings:
        log.warning("%s", warning)
    return warnings


def split_as_trained(models: Iterable[Any], dataset: Data) -> Data:
    """A run that kept an earlier run's split has it again, given its data, fraction and seed."""
    for origin in filter(None, map(Origin.of, models)):
        if record := SplitRecord.read(origin.folder / SPLIT):
            as_trained: Data = resplit(dataset, record.held_out(dataset, splits_new_photos=False))
            if origin.was_trained_on(as_trained):
                return as_trained
    return dataset


def leakage(
    trained: np.ndarray, is_complete: bool, dataset: AnyDataset, who: str, remedy: str
) -> list[str]:
    """The warning, if one is needed, about a model that was trained on the hashes in `trained`."""
    scored = photo_splits(dataset)[1]
    if leaked := np.flatnonzero(np.isin(pixel_hashes(scored), trained)).tolist():
        return [
            f"Training images are among those scored, so the accuracy is too high: {who} was "
            f"trained on {len(leaked):,} of the {len(scored):,}. {remedy}".rstrip()
            + lines([scored.name(index) for index in leaked], 5)
        ]
    if is_complete or not len(scored):
        return []
    return [
        f"Leakage cannot be checked: {who} has been trained on photos that were not recorded, and "
        "that data has changed or is gone. If any are among those scored, the accuracy is too high."
    ]


def _remedy(origin: Origin, dataset: AnyDataset) -> str:
    data = origin.data
    if origin.was_trained_on(dataset) or data.get("source", "dataset") == "dataset":
        return ""
    return (
        f"While the run's data is unchanged, `data={data['source']}` "
        f"`validation_fraction={data['validation_fraction']:g}` `seed={origin.settings['seed']}` "
        "scores only what it held out."
    )
