"""Turns what a reader found into a `Dataset`: classes, split, fingerprint and warnings."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nin_keras.data.copies import COPY_MARK, copy_groups, first_of_each
from nin_keras.data.dataset import Dataset, Split, pixel_hashes
from nin_keras.data.images.index import index_files
from nin_keras.data.images.storage import Images
from nin_keras.data.targets import Classes, Targets
from nin_keras.data.wording import LeftOut, lines, some
from nin_keras.errors import InputError
from nin_keras.imagenet import imagenet_labels
from nin_keras.labels import Labels
from nin_keras.logs import get_logger

log = get_logger(__name__)

MAX_UNUSABLE_FRACTION = 0.1


@dataclass(frozen=True)
class Collection:
    """What a reader found.

    Args:
        targets: The id of each image's class, or any other `Targets`.
        held_out: Whether the source puts each image in validation.
        labels: The classes' order and names, where the source has them. Otherwise ids are sorted.
        unreadable: Faulty images or annotations, of which too many are an error.
        unlabelled: Images that the source gives no target.
        warnings: What the reader repaired.
        test_readers: As in `Dataset`.
    """

    images: Images
    targets: Sequence[str] | Targets
    held_out: np.ndarray
    labels: Labels | None = None
    unreadable: Sequence[LeftOut] = ()
    unlabelled: Sequence[LeftOut] = ()
    warnings: Sequence[str] = ()
    test_readers: tuple[Callable[[], Images], ...] = ()


def from_files(
    root: Path, paths: Sequence[Path], truth: Targets, fraction: float | None, seed: int
) -> Dataset:
    """Returns the data set of the image files in `root`, with a target each and no classes."""
    index = index_files(root, list(map(str, paths)))
    held_out = np.zeros(len(index.files), bool)
    found = Collection(index.images, truth.take(index.files), held_out, None, index.unreadable)
    return assemble(found, str(root), fraction, seed)


def assemble(found: Collection, source: str, fraction: float | None, seed: int) -> Dataset:
    """Returns the data set, with `fraction` held out unless the source has a validation split."""
    _report_left_out(found, source)
    if isinstance(found.targets, Targets):
        listed = found.labels or Labels((), ())
        truth, labels = found.targets.in_order(listed)
        _warn_of_empty_classes(listed, set(labels.ids))
        if listed.ids and not labels.ids:
            raise InputError(f"No image in {source} has a label. Label some of them.")
    else:
        labels = _labels(found.targets, found.labels)
        truth = Classes.from_ids(found.targets, labels)
    everything = Split(found.images, np.arange(len(found.held_out)), truth)
    held_out = found.held_out if found.held_out.any() else hold_out(everything, fraction, seed)
    _warn_of_two_labels(everything, labels)
    as_listed = dataset = Dataset(
        everything.take(np.flatnonzero(~held_out)),
        everything.take(np.flatnonzero(held_out)),
        labels,
        found.images.common_size(),
        fingerprint(everything, labels, held_out),
        (*found.unreadable, *found.unlabelled),
        has_own_splits=bool(found.held_out.any() and not found.held_out.all()),
        warnings=tuple(found.warnings),
        test_readers=found.test_readers,
    )
    if dataset.has_own_splits:
        dataset = _without_shared_photos(dataset, everything, held_out, fraction, seed)
    compare_classes(as_listed if fraction is None else dataset, source)
    return dataset


def reserved_photos(dataset: Dataset) -> list[Images]:
    """Reads the test photos, so that their copies can be kept out of training."""
    found = []
    for read in dataset.test_readers:
        try:
            found.append(read())
        except InputError as error:  # they cannot be scored either
            log.warning(
                f"The test split cannot be read, so copies of its photos may be used. {error}"
            )
    return found


def fingerprint(everything: Split, labels: Labels, held_out: np.ndarray) -> str:
    """Hashes all of a source's images, in its order, with their targets and their split."""
    content = everything._images.digest() + everything.truth.digest(labels, held_out)
    return hashlib.sha256(content).hexdigest()


def hold_out(
    everything: Split,
    fraction: float | None,
    seed: int,
    groups_of: Callable[[Split], np.ndarray] = copy_groups,
) -> np.ndarray:
    """Returns whether each of a source's images is for validation. Copies stay together."""
    order = list(range(len(everything)))
    if everything.truth.splits_by_name:
        order.sort(key=lambda i: COPY_MARK.sub("", everything._images.name(everything._rows[i])))
    photos, held_out = everything.take(order), np.empty(len(order), bool)
    held_out[order] = _hold_out_groups(groups_of(photos), photos.truth, fraction, seed)
    return held_out


def _hold_out_groups(
    groups: np.ndarray, truth: Targets, fraction: float | None, seed: int
) -> np.ndarray:
    """Holds out `fraction` of each class's groups, with one in each split if it has two."""
    if fraction is None:
        return np.ones(len(groups), bool)
    firsts = first_of_each(groups)
    # Unlike Generator's, this stream is frozen, so a NumPy upgrade cannot move the split.
    shuffled = np.random.RandomState(seed % 2**32).permutation(len(firsts))
    held_out = np.empty(len(firsts), bool)
    held_out[shuffled] = truth.hold_out(firsts[shuffled], fraction)
    return held_out[groups]


def _report_left_out(found: Collection, source: str) -> None:
    bad = len(found.unreadable)
    total = bad + len(found.held_out)
    if not total:
        raise InputError(f"{source} holds no labelled images. Check that it was copied whole.")
    if bad > MAX_UNUSABLE_FRACTION * total:
        raise InputError(
            f"{bad:,} of the {total:,} images in {source} are unusable, which is more than "
            f"{MAX_UNUSABLE_FRACTION:.0%}. Repair or remove them:{lines(found.unreadable)}"
        )
    for title, files in (("Unusable", found.unreadable), ("Not used", found.unlabelled)):
        if files:
            log.warning(f"{title}, and left out ({len(files):,}):{lines(files)}")
    for warning in found.warnings:
        log.warning(warning)


def _labels(class_ids: Sequence[str], listed: Labels | None) -> Labels:
    """Returns the classes that have images. WordNet ids get ImageNet's names."""
    present = set(class_ids)
    listed = listed or Labels.from_names(sorted(present))
    _warn_of_empty_classes(listed, present)
    names = dict(zip(listed.ids, listed.names, strict=True))
    names.update(zip(imagenet_labels().ids, imagenet_labels().names, strict=True))
    ids = tuple(class_id for class_id in listed.ids if class_id in present)
    return Labels(ids, tuple(names[class_id] for class_id in ids))


def _warn_of_empty_classes(listed: Labels, present: set[str]) -> None:
    if empty := [class_id for class_id in listed.ids if class_id not in present]:
        log.warning(f"Classes with no usable image are left out: {some(empty)}.")


def _without_shared_photos(
    dataset: Dataset, everything: Split, held_out: np.ndarray, fraction: float | None, seed: int
) -> Dataset:
    """Returns the data set with each photo in only one of its splits.

    Validation keeps a shared photo, so that scores on it stay comparable. Where that would leave a
    class nothing to train on, its shared photos are divided as if the source had no splits.
    """
    groups = copy_groups(everything, across_folders=True)
    is_shared = np.isin(groups, np.intersect1d(groups[held_out], groups[~held_out]))
    if not is_shared.any():
        return dataset
    strata = everything.truth.strata()
    starved = np.setdiff1d(strata[~held_out], strata[~held_out & ~is_shared])
    divided = np.isin(groups, groups[~held_out & np.isin(strata, starved)])
    is_scored = ~divided | _hold_out_groups(groups, everything.truth, fraction, seed)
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
    hashes, classes = pixel_hashes(images), images.truth.image_classes()
    order = np.lexsort((classes, hashes))
    differ = (np.diff(hashes[order]) == 0) & (np.diff(classes[order]) != 0)
    if pairs := [
        " and ".join(f"{images.name(i)} ({labels.ids[classes[i]]})" for i in order[at : at + 2])
        for at in np.flatnonzero(differ).tolist()
    ]:
        log.warning(
            f"The same photo is under two labels ({len(pairs):,}). Either may be the wrong one, so "
            f"look at the photo, and keep the file whose label is right:{lines(pairs, 5)}"
        )


def compare_classes(dataset: Dataset, source: str) -> None:
    """Warns of the classes that only one of the splits has."""
    if not (len(dataset.train) and len(dataset.validation)):
        return
    train, validation, labels = dataset.train.truth, dataset.validation.truth, dataset.labels
    trained, scored = (np.unique(truth.classes_shown()[:, 1]) for truth in (train, validation))
    if not np.isin(validation.image_classes(), train.image_classes()).any():
        first, second = (some([labels.ids[i] for i in each]) for each in (trained, scored))
        raise InputError(
            f"The two splits of {source} have no class in common: training has {first}, "
            f"and validation has {second}. Name the classes the same way in both."
        )
    if unscored := [labels.names[index] for index in np.setdiff1d(trained, scored)]:
        log.warning(f"Classes with no validation images cannot be scored: {some(unscored)}.")
    if untrained := [labels.names[index] for index in np.setdiff1d(scored, trained)]:
        log.warning(f"Classes with no training images cannot be learnt: {some(untrained)}.")
