"""Keeps a model from being scored on photos that it was trained on, or else says that it was."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from nin_keras.data.copies import copy_groups
from nin_keras.data.dataset import Dataset, Split, joined, pixel_hashes
from nin_keras.data.wording import lines
from nin_keras.errors import InputError
from nin_keras.logs import get_logger
from trainers.runs.lineage import Origin
from trainers.runs.split_record import SplitRecord, resplit

log = get_logger(__name__)


def warn_of_leakage(models: Iterable[Any], dataset: Dataset) -> list[str]:
    """Logs and returns warnings about scoring the models on `dataset.validation`."""
    warnings = []
    for origin in filter(None, map(Origin.of, models)):
        record = origin.record(dataset)
        who, remedy = f"the model in {origin.folder}", _remedy(origin, dataset)
        warnings += leakage(record.trained, record.is_complete, dataset, who, remedy)
    warnings = list(dict.fromkeys(warnings))
    for warning in warnings:
        log.warning("%s", warning)
    return warnings


def split_as_trained(models: Iterable[Any], dataset: Dataset, data: Any = None) -> Dataset:
    """Returns the data with only the photos that no model was trained on as its validation split.

    It stays as it is if it has splits of its own, if its validation split has no training photos,
    or if it has nothing else.

    Args:
        data: What the user gave. A data set that they loaded themselves is divided again only if
            that gives exactly a run's own split.

    Raises:
        InputError: Each model held out some of the photos, but none was held out by all.
    """
    photos = joined(dataset.train, dataset.validation)
    if not photos or (dataset.has_own_splits and not dataset.as_listed):
        return dataset
    origins = list(filter(None, map(Origin.of, models)))
    records = [origin.record(dataset) for origin in origins]
    scored = pixel_hashes(dataset.validation)
    if not any(np.isin(scored, record.trained).any() for record in records):
        return dataset
    unseen = np.array([_unseen(photos, record) for record in records])
    if not unseen.any(axis=1).all():
        return dataset
    held_out = np.flatnonzero(unseen.all(axis=0)).tolist()
    as_trained = resplit(dataset, held_out)
    if data is dataset and not any(origin.was_trained_on(as_trained) for origin in origins):
        return dataset
    if not held_out:
        raise InputError(
            "The models held out different photos, and each photo was trained on by one of them. "
            "Give `data` other photos, or score these anyway with `validation_fraction=1`."
        )
    log.info(f"Scoring the {len(held_out):,} of {len(photos):,} photos that training did not use.")
    return as_trained


def _unseen(photos: Split, record: SplitRecord) -> np.ndarray:
    """Whether each photo is neither a training photo nor likely to be a copy of one."""
    hashes, groups = pixel_hashes(photos), copy_groups(photos)
    seen, held_out = np.isin(hashes, record.trained), np.isin(hashes, record.validation)
    is_own_data = 2 * np.isin(record.validation, hashes).sum() > len(record.validation)
    if is_own_data and not np.isin(record.train, hashes).all():
        # In the run's own classes, a new photo may be the edit of a training photo that is gone.
        classes = photos.truth.image_classes()
        seen |= ~held_out & np.isin(classes, classes[seen | held_out])
    return ~np.isin(groups, groups[seen])


def leakage(
    trained: np.ndarray, is_complete: bool, dataset: Dataset, who: str, remedy: str
) -> list[str]:
    """Returns any warning about a model that was trained on the hashes in `trained`."""
    scored = dataset.validation
    if leaked := np.flatnonzero(np.isin(pixel_hashes(scored), trained)).tolist():
        return [
            f"Training images are among those scored, so the accuracy is too high: {who} was "
            f"trained on {len(leaked):,} of the {len(scored):,}. {remedy}".rstrip()
            + lines([scored.name(index) for index in leaked], 5)
        ]
    if is_complete or not len(scored):
        return []
    return [
        f"Leakage cannot be checked: {who} has been trained on photos that were not recorded. If "
        "any are among those scored, the accuracy is too high."
    ]


def _remedy(origin: Origin, dataset: Dataset) -> str:
    data = origin.data
    if origin.was_trained_on(dataset) or data.get("source", "dataset") == "dataset":
        return ""
    return (
        f"`data={data['source']}` with no `validation_fraction` scores only what the run held out."
    )
