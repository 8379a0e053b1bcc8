"""A run's record of which photos it trained on and which it held out."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from nin_keras.data.copies import COPY_MARK, copy_groups
from nin_keras.data.dataset import Dataset, Split, joined, pixel_hashes
from nin_keras.data.splits import fingerprint, hold_out
from nin_keras.errors import InputError
from nin_keras.files import atomic_path
from nin_keras.logs import get_logger

log = get_logger(__name__)

FORMAT = 1
# Stored runs kept copies together by Roboflow's names, by only the plainest of those, or by none.
STORED_COPY_MARKS = (COPY_MARK, re.compile(r"\.rf\.\w+\.\w+$"), re.compile("(?!)"))


@dataclass(frozen=True)
class SplitRecord:
    """A run's photos, by 64-bit hashes of their pixels, so they may be moved or tagged."""

    train: np.ndarray
    validation: np.ndarray
    inherited: np.ndarray
    """What else the weights were trained on, in the runs that they came from."""
    classes: np.ndarray
    is_complete: bool
    """False if some of the training was on photos that are not known."""

    @classmethod
    def of(cls, dataset: Dataset, earlier: "SplitRecord | None" = None) -> Self:
        """`earlier` is the record of the weights that training on `dataset` starts from."""
        # Asking for counts makes NumPy sort. Its hash table would take seconds for ImageNet.
        train, validation = (
            np.unique(pixel_hashes(split), return_counts=True)[0]
            for split in (dataset.train, dataset.validation)
        )
        before = earlier.trained if earlier else train[:0]
        inherited = np.unique(np.setdiff1d(before, train, assume_unique=True))
        classes = np.array(dataset.labels.as_lines().split("\n")[:-1], str)
        return cls(train, validation, inherited, classes, not earlier or earlier.is_complete)

    @classmethod
    def unknown(cls, classes: Sequence[str] = ()) -> Self:
        """For a run that left no record."""
        nothing = np.zeros(0, np.uint64)
        return cls(nothing, nothing, nothing, np.array(classes, str), is_complete=False)

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """Returns the record, or None if the file is missing or damaged."""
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

    def held_out(self, dataset: Dataset, splits_new_photos: bool) -> list[int] | None:
        """Returns the validation photos if each known one keeps its split. None if none moves.

        The positions count through the training photos and then the validation photos.

        Args:
            splits_new_photos: Whether other photos stay where they are. If not, they are for
                training, since one may be an edited training photo.
        """
        if dataset.has_own_splits or not (photos := joined(dataset.train, dataset.validation)):
            return None
        hashes, usual = pixel_hashes(photos), np.arange(len(photos)) >= len(dataset.train)
        trained, scored = np.isin(hashes, self.trained), np.isin(hashes, self.validation)
        held_out = ~trained & (scored | (usual & splits_new_photos))
        # A class that would be in one split only is divided as usual, as far as that is honest.
        classes = photos.truth.image_classes()
        in_both = np.intersect1d(classes[held_out], classes[~held_out])
        held_out = np.where(trained | np.isin(classes, in_both), held_out, usual)
        if (held_out == usual).all():
            return None
        # Training gets the copies of its photos too.
        groups = copy_groups(photos)
        return np.flatnonzero(~np.isin(groups, groups[~held_out])).tolist() or None


def resplit(dataset: Dataset, held_out: Sequence[int] | None) -> Dataset:
    """Returns the data with the validation photos that `SplitRecord.held_out` gave."""
    if held_out is None or not (photos := joined(dataset.train, dataset.validation)):
        return dataset
    if held_out == list(range(len(dataset.train), len(photos))):
        return dataset
    order = np.argsort(photos._rows, kind="stable")
    is_held_out = np.isin(order, held_out)
    digest = hashlib.sha256(dataset.fingerprint.encode() + is_held_out.tobytes()).hexdigest()
    return _divided(dataset, photos.take(order), is_held_out, digest)


def other_splits(
    dataset: Dataset, record: SplitRecord | None, fraction: float, seed: int
) -> Iterator[Dataset]:
    """Yields the ways in which a run may have divided this data, if it parted identical photos.

    A fingerprint covers the split too, so only one of these can show that the labels are the same.
    """
    if dataset.has_own_splits or not (photos := joined(dataset.train, dataset.validation)):
        yield dataset.as_listed or dataset
        return
    photos = photos.take(np.argsort(photos._rows, kind="stable"))
    for mark in STORED_COPY_MARKS:
        held_out = hold_out(photos, fraction, seed, partial(_groups_by_name, mark=mark))
        parted = _divided(dataset, photos, held_out, fingerprint(photos, dataset.labels, held_out))
        yield parted
        if record:  # after a warm start
            yield resplit(parted, record.held_out(parted, splits_new_photos=False))


def _groups_by_name(photos: Split, mark: re.Pattern[str]) -> np.ndarray:
    groups, numbers = [], dict[object, int]()
    for row, target in enumerate(photos.truth.image_classes().tolist()):
        original, is_named = mark.subn("", photos.name(row))
        groups.append(numbers.setdefault((original, target) if is_named else row, len(numbers)))
    return np.array(groups)


def _divided(dataset: Dataset, photos: Split, held_out: np.ndarray, digest: str) -> Dataset:
    train, validation = (photos.take(np.flatnonzero(rows)) for rows in (~held_out, held_out))
    return replace(dataset, train=train, validation=validation, fingerprint=digest)
