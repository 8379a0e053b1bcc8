"""Opens photos that have no labels."""

from collections.abc import Collection
from pathlib import Path, PurePath

import numpy as np

from nin_keras.data.copies import first_namesakes, first_of_each, linked
from nin_keras.data.dataset import Dataset, Split, pixel_hashes
from nin_keras.data.images.index import index_files
from nin_keras.data.images.storage import Images
from nin_keras.data.layouts.classes.answers import NONE_OF_THESE
from nin_keras.data.layouts.source import Reading, Source
from nin_keras.data.near_copies import originals, signatures
from nin_keras.data.splits import reserved_photos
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
    if not len(index.files):
        raise InputError(f"None of the photos in {path} can be read:{unreadable}")
    if index.unreadable:
        log.warning(
            f"Unlabelled photos that cannot be read ({len(index.unreadable):,}):{unreadable}"
        )
    return _without_targets(index.images)


def new_photos(
    found: Split, dataset: Dataset | None, answers: Collection[str] = (NONE_OF_THESE,)
) -> tuple[Split, dict[str, int]]:
    """Returns one of each photo that the data does not have, and counts the copies left out.

    Args:
        answers: A photo for which a person has given one of these is not new either.
    """
    scored, others, passed_over = list[Split](), list[Split](), found.take([])
    if dataset:
        scored = [dataset.validation, *map(_without_targets, reserved_photos(dataset))]
        listed, passed_over = dataset.as_listed or dataset, answered(found, dataset, answers)
        others = [listed.train, listed.validation, passed_over]
    known = sum(map(len, [*scored, *others]))
    firsts = _first_copies([each for each in (*scored, *others, found) if len(each)])[known:]
    new = found.take(np.flatnonzero(firsts == known + np.arange(len(found))))
    leaks = int((firsts < sum(map(len, scored))).sum())
    copies = max(len(found) - len(new) - len(passed_over) - leaks, 0)
    return new, {"validation_copies": leaks, "other_copies": copies}


def answered(photos: Split, dataset: Dataset, answers: Collection[str]) -> Split:
    """Returns those of the photos for which a person has given one of the answers."""
    hashes = np.array([photo for photo, said in dataset.answers.items() if said in answers], "u8")
    return photos.take(np.flatnonzero(np.isin(pixel_hashes(photos), hashes)))


def _without_targets(images: Images) -> Split:
    count = len(images.sizes())
    return Split(images, np.arange(count), Targets(np.zeros(count, np.int32)))


def _first_copies(splits: list[Split]) -> np.ndarray:
    """Returns the position of each photo's first copy, counting through all the splits.

    A copy may be resized, compressed again or augmented by Roboflow. A photo is its own first copy
    if none is before it.
    """
    hashes = np.concatenate(list(map(pixel_hashes, splits)))
    alike = originals(np.concatenate(list(map(signatures, splits))))
    names = (PurePath(each.name(index)).name for each in splits for index in range(len(each)))
    groups = linked(hashes, alike, first_namesakes((name, None) for name in names))
    return first_of_each(groups)[groups]
