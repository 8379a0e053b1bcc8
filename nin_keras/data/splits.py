"""Turns what a reader found into a `Dataset`: classes, split, fingerprint and warnings."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nin_keras.data.copies import copy_groups, first_of_each
from nin_keras.data.dataset import Dataset, LeftOut, Split, pixel_hashes, places_in_class
from nin_keras.data.images.storage import Images
from nin_keras.data.wording import lines, some
from nin_keras.errors import InputError
from nin_keras.imagenet import imagenet_labels
from nin_keras.labels import Labels
from nin_keras.logs import get_logger

log = get_logger(__name__)

MAX_UNREADABLE_FRACTION = 0.1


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
    if not held_out.any():
        held_out = hold_out_groups(copy_groups(everything), targets, fraction, seed)
    train, validation = (everything.take(np.flatnonzero(rows)) for rows in (~held_out, held_out))
    _warn_of_two_labels(everything, labels)
    dataset = Dataset(
        train,
        validation,
        labels,
        found.images.common_size(),
        fingerprint(everything, labels, held_out),
        (*found.unreadable, *found.unlabelled),
        has_own_splits=bool(found.held_out.any() and len(train)),
    )
    if dataset.has_own_splits:
        dataset = without_shared_photos(dataset, everything, targets, held_out, fraction, seed)
    if fraction is not None:
        train, validation = dataset.train, dataset.validation
    if len(train) and len(validation):
        _compare_classes(train, validation, labels, source)
    return dataset


def fingerprint(everything: Split, labels: Labels, held_out: np.ndarray) -> str:
    """Hashes all of a source's images, in its order, with their classes and their split."""
    digest = hashlib.sha256(everything._images.digest() + json.dumps(labels.ids).encode())
    digest.update(everything.targets.astype("<i4").tobytes() + held_out.tobytes())
    return digest.hexdigest()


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


def hold_out_groups(
    groups: np.ndarray, strata: np.ndarray, fraction: float | None, seed: int
) -> np.ndarray:
    """As `hold_out`, with each of the `copy_groups` as one image."""
    return hold_out(strata[first_of_each(groups)], fraction, seed)[groups]


def without_shared_photos(
    dataset: Any,
    everything: Split,
    strata: np.ndarray,
    held_out: np.ndarray,
    fraction: float | None,
    seed: int,
) -> Any:
    """Returns a classifier's or a detector's data set with each photo in only one of its splits.

    Validation keeps a shared photo, so that scores on it stay comparable. Where that would leave a
    class nothing to train on, its shared photos are divided as if the source had no splits.
    """
    groups = copy_groups(everything, across_folders=True)
    is_shared = np.isin(groups, np.intersect1d(groups[held_out], groups[~held_out]))
    if not is_shared.any():
        return dataset
    starved = np.setdiff1d(strata[~held_out], strata[~held_out & ~is_shared])
    divided = np.isin(groups, groups[~held_out & np.isin(strata, starved)])
    is_scored = ~divided | hold_out_groups(groups, strata, fraction, seed)
    is_kept = ~is_shared | (held_out == is_scored)
    twins = np.flatnonzero(is_kept)[first_of_each(groups[is_kept])][groups]
    copies = [
        LeftOut(everything.name(row), f"it is a copy of {everything.name(twins[row])}")
        for row in np.flatnonzero(~is_kept).tolist()
    ]
    log.warning(
        "A photo in both splits makes the accuracy look better than it is, so one of them gives it "
        f"up. Left out ({(~is_kept & ~held_out).sum():,} of the training images, and "
        f"{(~is_kept & held_out).sum():,} of the validation images):{lines(copies, 5)}"
    )
    return replace(
        dataset,
        train=dataset.train.take(np.flatnonzero(is_kept[~held_out])),
        validation=dataset.validation.take(np.flatnonzero(is_kept[held_out])),
        fingerprint=hashlib.sha256(dataset.fingerprint.encode() + is_kept.tobytes()).hexdigest(),
        # With no fraction the data is only scored, and all of validation is.
        left_out=dataset.left_out if fraction is None else (*dataset.left_out, *copies),
        as_listed=dataset,
    )


def _warn_of_two_labels(images: Split, labels: Labels) -> None:
    hashes = pixel_hashes(images)
    order = np.lexsort((images.targets, hashes))
    differ = (np.diff(hashes[order]) == 0) & (np.diff(images.targets[order]) != 0)
    if pairs := [
        " and ".join(
            f"{images.name(i)} ({labels.ids[images.targets[i]]})" for i in order[at : at + 2]
        )
        for at in np.flatnonzero(differ).tolist()
    ]:
        log.warning(
            f"The same photo is under two labels ({len(pairs):,}). Either may be the wrong one, so "
            f"look at the photo, and keep the file whose label is right:{lines(pairs, 5)}"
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
