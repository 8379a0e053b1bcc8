"""Opens photos that have no labels."""

from pathlib import Path

import numpy as np

from nin_keras.data.dataset import Dataset, Split, pixel_hashes
from nin_keras.data.images.index import index_files
from nin_keras.data.layouts.classes.answers import NONE_OF_THESE
from nin_keras.data.layouts.source import Reading, Source
from nin_keras.data.near_copies import originals, signatures
from nin_keras.data.targets import Targets
from nin_keras.data.wording import lines
from nin_keras.errors import InputError
from nin_keras.logs import get_logger

log = get_logger(__name__)

MOST_PHOTOS = 250_000
REMEDY = "`unlabelled` is a folder of photos, or a zip or tar file of them."


def open_unlabelled(path: str | Path) -> Split:
    """Returns every readable photo in a folder, at any depth. Names of folders mean nothing."""
    source = Source.open(str(path), Reading(), wants_boxes=False, remedy=REMEDY)
    if source.named or not source.photos:
        raise InputError(f"{path} is not a folder with photos in it. {REMEDY}")
    if len(source.photos) > MOST_PHOTOS:
        raise InputError(
            f"`unlabelled` takes up to {MOST_PHOTOS:,} photos, and {path} has "
            f"{len(source.photos):,}. Give a part of it."
        )
    index = index_files(source.root, source.photos)
    unreadable = lines(list(map(str, index.unreadable)), 10)
    if not (count := len(index.files)):
        raise InputError(f"None of the photos in {path} can be read:{unreadable}")
    if index.unreadable:
        log.warning(
            f"Unlabelled photos that cannot be read ({len(index.unreadable):,}):{unreadable}"
        )
    return Split(index.images, np.arange(count), Targets(np.zeros(count, np.int32)))


def first_copies(*splits: Split) -> np.ndarray:
    """Returns the position of each photo's first copy, counting through all the splits.

    A copy may be resized or compressed again. A photo is its own first copy if none is before it.
    """
    groups = originals(np.concatenate([signatures(each) for each in splits if len(each)]))
    _, firsts, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return firsts[inverse]


def new_photos(found: Split, dataset: Dataset) -> tuple[Split, dict[str, int]]:
    """Returns one of each photo that the data does not have, and counts the copies left out."""
    known = len(dataset.validation) + len(dataset.train)
    firsts = first_copies(dataset.validation, dataset.train, found)[known:]
    is_new = firsts == known + np.arange(len(found))
    scored = int((firsts < len(dataset.validation)).sum())
    counts = {"validation_copies": scored, "other_copies": int((~is_new).sum()) - scored}
    return found.take(np.flatnonzero(is_new & ~turned_away(found, dataset))), counts


def turned_away(photos: Split, dataset: Dataset) -> np.ndarray:
    """Returns whether a person has said of each photo that it shows none of the classes."""
    hashes = [photo for photo, answer in dataset.answers.items() if answer == NONE_OF_THESE]
    return np.isin(pixel_hashes(photos), np.array(hashes, np.uint64))
