"""Turns what a reader found into a `Dataset`: classes, split, fingerprint and warnings."""

import hashlib
import json
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nin_keras.data.dataset import Dataset, LeftOut, Split, places_in_class
from nin_keras.data.images.storage import Images
from nin_keras.data.wording import lines, some
from nin_keras.errors import InputError
from nin_keras.imagenet import imagenet_labels
from nin_keras.labels import Labels

log = logging.getLogger(__name__)

MAX_UNREADABLE_FRACTION = 0.1
# Roboflow calls the augmented copies of 1.jpg 1_jpg.rf.HASH.jpg.
COPY_MARK = re.compile(r"\.rf\.\w+\.\w+$")


@dataclass(frozen=True)
class Collection:
    """What a reader found.

    Args:
        class_ids: Each image's class.
        held_out: Whether the source puts each image in validation.
        labels: The classes' order and names, where the source has them. Otherwise they are sorted.
        unlabelled: Images that the source gives no class.
    """

    images: Images
    class_ids: Sequence[str]
    held_out: np.ndarray
    labels: Labels | None = None
    unreadable: Sequence[LeftOut] = ()
    unlabelled: Sequence[LeftOut] = ()


def assemble(found: Collection, source: str, fraction: float | None, seed: int) -> Dataset:
    _report_left_out(found, source)
    labels = _labels(found)
    positions = {class_id: position for position, class_id in enumerate(labels.ids)}
    targets = np.fromiter((positions[class_id] for class_id in found.class_ids), np.int32)
    everything = Split(found.images, np.arange(len(targets)), targets)
    held_out = found.held_out
    if held_out.any():
        warn_of_parted_copies(everything, held_out)
    else:
        firsts, original = np.unique(_first_copies(everything), return_inverse=True)
        held_out = hold_out(targets[firsts], fraction, seed)[original]
    train, validation = (everything.take(np.flatnonzero(rows)) for rows in (~held_out, held_out))
    hashes = found.images.pixel_hashes()
    _warn_of_two_labels(everything, hashes, labels)
    if len(train) and len(validation):
        _compare_classes(train, validation, labels, source)
        # Under another label, a copy makes the accuracy worse and not better.
        warn_of_duplicates(train, validation, hashes + targets.astype(np.uint64), held_out)

    fingerprint = hashlib.sha256(found.images.digest() + json.dumps(labels.ids).encode())
    fingerprint.update(targets.astype("<i4").tobytes() + held_out.tobytes())
    left_out = (*found.unreadable, *found.unlabelled)
    size = found.images.common_size()
    own_splits = bool(found.held_out.any() and len(train))
    return Dataset(train, validation, labels, size, fingerprint.hexdigest(), left_out, own_splits)


def _report_left_out(found: Collection, source: str) -> None:
    bad = len(found.unreadable)
    total = bad + len(found.class_ids)
    if not total:
        raise InputError(f"{source} holds no labelled images. Check that it was copied whole.")
    if bad > MAX_UNREADABLE_FRACTION * total:
        raise InputError(
            f"{bad:,} of the {total:,} images in {source} are unreadable, which is more than "
            f"{MAX_UNREADABLE_FRACTION:.0%}. Replace or remove them:{lines(found.unreadable)}"
        )
    if bad:
        log.warning(f"Unreadable, and left out ({bad:,} of {total:,}):{lines(found.unreadable)}")
    if found.unlabelled:
        count = len(found.unlabelled)
        log.warning(f"Without a class, and left out ({count:,}):{lines(found.unlabelled)}")


def _labels(found: Collection) -> Labels:
    """The classes that have images. WordNet ids get ImageNet's names."""
    present = set(found.class_ids)
    listed = found.labels or Labels.from_names(sorted(present))
    if empty := [class_id for class_id in listed.ids if class_id not in present]:
        log.warning(f"Classes with no usable image are left out: {some(empty)}.")
    names = dict(zip(listed.ids, listed.names, strict=True))
    names.update(zip(imagenet_labels().ids, imagenet_labels().names, strict=True))
    ids = tuple(class_id for class_id in listed.ids if class_id in present)
    return Labels(ids, tuple(names[class_id] for class_id in ids))


def hold_out(targets: np.ndarray, fraction: float | None, seed: int) -> np.ndarray:
    """The same fraction of every class, with at least one image in each split if it has two."""
    if fraction is None:
        return np.ones(len(targets), bool)
    counts = np.bincount(targets)
    quotas = np.minimum(np.maximum(np.rint(counts * fraction), fraction > 0), counts - 1)
    # Unlike Generator's, this stream is frozen, so a NumPy upgrade cannot move the split.
    shuffled = np.random.RandomState(seed % 2**32).permutation(len(targets))
    held_out = np.empty(len(targets), bool)
    held_out[shuffled] = places_in_class(targets[shuffled]) < quotas[targets[shuffled]]
    return held_out


def _first_copies(images: Split) -> np.ndarray:
    """For each image, the position of the first in its class that was made from the same photo."""
    firsts, seen = np.arange(len(images)), dict[tuple[str, int], int]()
    for index, target in enumerate(images.targets.tolist()):
        if mark := COPY_MARK.search(name := images.name(index)):
            firsts[index] = seen.setdefault((name[: mark.start()], target), index)
    return firsts


def warn_of_parted_copies(images: Split, held_out: np.ndarray) -> None:
    trained, pairs = dict[tuple[str, int], str](), []
    for index in np.argsort(held_out, kind="stable").tolist():
        if COPY_MARK.search(name := images.name(index)):
            original = COPY_MARK.sub("", Path(name).name), int(images.targets[index])
            if not held_out[index]:
                trained[original] = name
            elif original in trained:
                pairs.append(f"{name} and {trained[original]}")
    if pairs:
        log.warning(
            f"Validation images named as copies of a training image ({len(pairs):,}) may make the "
            f"accuracy look better than it is. Keep a photo's copies in one split:{lines(pairs, 5)}"
        )


def _warn_of_two_labels(images: Split, hashes: np.ndarray, labels: Labels) -> None:
    order = np.lexsort((images.targets, hashes))
    differ = (np.diff(hashes[order]) == 0) & (np.diff(images.targets[order]) != 0)
    if pairs := [
        " and ".join(
            f"{images.name(i)} ({labels.ids[images.targets[i]]})" for i in order[at : at + 2]
        )
        for at in np.flatnonzero(differ).tolist()
    ]:
        log.warning(
            f"The same photo is under two labels ({len(pairs):,}), and one of them must be wrong. "
            f"Remove that copy:{lines(pairs, 5)}"
        )


def _compare_classes(train: Split, validation: Split, labels: Labels, source: str) -> None:
    trained = [labels.ids[target] for target in np.unique(train.targets)]
    scored = [labels.ids[target] for target in np.unique(validation.targets)]
    if set(trained).isdisjoint(scored):
        raise InputError(
            f"The two splits of {source} have no class in common: training has {some(trained)}, "
            f"and validation has {some(scored)}. Name the classes the same way in both."
        )
    if unscored := sorted(set(trained) - set(scored)):
        log.warning(f"Classes with no validation images cannot be scored: {some(unscored)}.")
    if untrained := sorted(set(scored) - set(trained)):
        log.warning(f"Classes with no training images cannot be learnt: {some(untrained)}.")


def warn_of_duplicates(
    train: Split, validation: Split, hashes: np.ndarray, held_out: np.ndarray
) -> None:
    seen, first = np.unique(hashes[~held_out], return_index=True)
    scored = hashes[held_out]
    pairs = [
        f"{validation.name(index)} = {train.name(first[np.searchsorted(seen, scored[index])])}"
        for index in np.flatnonzero(np.isin(scored, seen)).tolist()
    ]
    if pairs:
        log.warning(
            f"Validation images identical to a training image ({len(pairs):,} of "
            f"{len(validation):,}) make the accuracy look better than it is:{lines(pairs, 5)}"
        )
