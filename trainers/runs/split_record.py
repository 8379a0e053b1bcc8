"""A run's record of which photos it trained on and which it held out."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from nin_keras.data.copies import copy_groups
from nin_keras.data.dataset import Dataset, Split, joined, pixel_hashes
from nin_keras.detection.data.dataset import DetectionDataset, DetectionSplit
from nin_keras.errors import InputError
from nin_keras.files import atomic_path
from nin_keras.logs import get_logger

log = get_logger(__name__)

FORMAT = 1

AnyDataset = Dataset | DetectionDataset


@dataclass(frozen=True)
class SplitRecord:
    """A photo is known by a 64-bit hash of its pixels, so it may be moved, renamed or tagged."""

    train: np.ndarray
    validation: np.ndarray
    inherited: np.ndarray
    """What else the weights were trained on, in the runs that they came from."""
    classes: np.ndarray
    is_complete: bool
    """False if some of the training was on photos that are not known."""

    @classmethod
    def of(cls, dataset: AnyDataset, earlier: "SplitRecord | None" = None) -> Self:
        """`earlier` is the record of the weights that training on `dataset` starts from."""
        train, validation = (np.unique(pixel_hashes(split)) for split in photo_splits(dataset))
        inherited = np.setdiff1d(earlier.trained, train) if earlier else train[:0]
        classes = np.array(dataset.labels.as_lines().split("\n")[:-1], str)
        return cls(train, validation, inherited, classes, not earlier or earlier.is_complete)

    @classmethod
    def unknown(cls, classes: Sequence[str] = ()) -> Self:
        """For a run that left no record."""
        nothing = np.zeros(0, np.uint64)
        return cls(nothing, nothing, nothing, np.array(classes, str), is_complete=False)

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if the file is missing or damaged."""
        if not path.is_file():
            return None
        try:
            with np.load(path, allow_pickle=False) as arrays:
                if arrays["format"] > FORMAT:
                    raise InputError(f"A newer nin-keras wrote {path}. Upgrade it.")
                if damaged := arrays.zip.testzip():
                    raise ValueError(f"{damaged} fails its checksum")
                values = {each.name: arrays[each.name] for each in fields(cls)}
            return cls(is_complete=bool(values.pop("is_complete")), **values)
        except InputError:
            raise
        except Exception:  # zipfile and NumPy have a different error for each kind of damage
            log.warning("%s is damaged.", path)
            return None

    def write(self, path: Path) -> None:
        with atomic_path(path) as scratch:
            np.savez(scratch, format=FORMAT, **vars(self))

    @property
    def trained(self) -> np.ndarray:
        return np.concatenate([self.train, self.inherited])

    def held_out(self, dataset: AnyDataset, splits_new_photos: bool) -> list[int] | None:
        """The validation photos if each known one keeps its split, or None if none has to move.

        The positions count through the training photos and then the validation photos.

        Args:
            splits_new_photos: Whether other photos stay where they are. If not, they are for
                training, since one may be an edited training photo.
        """
        train, validation = photo_splits(dataset)
        if dataset.has_own_splits or not (photos := joined(train, validation)):
            return None
        hashes, usual = pixel_hashes(photos), np.arange(len(photos)) >= len(train)
        trained, scored = np.isin(hashes, self.trained), np.isin(hashes, self.validation)
        held_out = ~trained & (scored | (usual & splits_new_photos))
        # A class that would be in one split only is divided as usual, as far as that is honest.
        in_both = np.intersect1d(photos.targets[held_out], photos.targets[~held_out])
        held_out = np.where(trained | np.isin(photos.targets, in_both), held_out, usual)
        if (held_out == usual).all():
            return None
        # Training gets the copies of its photos too.
        groups = copy_groups(photos)
        return np.flatnonzero(~np.isin(groups, groups[~held_out])).tolist() or None


def photo_splits(dataset: AnyDataset) -> tuple[Split, Split]:
    if isinstance(dataset, DetectionDataset):
        return dataset.train.split, dataset.validation.split
    return dataset.train, dataset.validation


def resplit(dataset: AnyDataset, held_out: Sequence[int] | None) -> Any:
    """The data with the validation photos that `SplitRecord.held_out` gave."""
    if held_out is None:
        return dataset
    photos, order = in_source_order(dataset)
    is_held_out = np.isin(order, held_out)
    if np.array_equal(np.sort(order[is_held_out]), np.arange(len(dataset.train), len(photos))):
        return dataset
    fingerprint = hashlib.sha256(dataset.fingerprint.encode() + is_held_out.tobytes()).hexdigest()
    train, validation = (photos.take(np.flatnonzero(rows)) for rows in (~is_held_out, is_held_out))
    return replace(dataset, train=train, validation=validation, fingerprint=fingerprint)


def in_source_order(dataset: AnyDataset) -> tuple[Any, np.ndarray]:
    """Returns both splits as one, and each photo's position in training and then validation."""
    photos: Any = joined(*photo_splits(dataset))
    order = np.argsort(photos._rows, kind="stable")
    if isinstance(dataset, DetectionDataset):
        photos = DetectionSplit(photos, [*dataset.train.objects, *dataset.validation.objects])
    return photos.take(order), order
