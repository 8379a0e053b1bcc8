"""Divides data as earlier releases did, to recognise it by the fingerprint that a run stored."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nin_keras.data import Dataset, load_dataset, splits
from nin_keras.data.copies import COPY_MARK
from nin_keras.data.dataset import joined
from nin_keras.data.sources.image_files import Walker, children
from nin_keras.data.sources.listing import Listing
from nin_keras.data.sources.naming import as_text
from nin_keras.data.sources.split_folders import unwrapped
from nin_keras.data.splits import assemble, hold_out, hold_out_groups
from nin_keras.detection.data.load_detection_dataset import (
    fingerprint,
    load_detection_dataset,
    rarest_classes,
)
from nin_keras.errors import InputError
from trainers.runs.plan import data_setting
from trainers.runs.split_record import AnyDataset, in_source_order, photo_splits

CLASSIFIERS_COPY_MARK = re.compile(r"\.rf\.\w+\.\w+$")


def rebuilt_dataset(
    settings: Mapping[str, Any], sources: Iterable[Any], fraction: float
) -> AnyDataset | None:
    """The run's data as the run divided it, if one of `sources` still gives its fingerprint."""
    loaders: list[Callable[..., AnyDataset]] = (
        [load_detection_dataset] if "detector" in settings else [load_dataset, _as_class_folders]
    )
    # Nothing is downloaded for this.
    named = dict.fromkeys(each for each in sources if isinstance(each, str))
    local = [each for each in named if each == "sample" or Path(each).expanduser().exists()]
    # Warnings would be taken for ones about the data that the user gave.
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.WARNING))
    try:
        for source, load in ((source, load) for source in local for load in loaders):
            with suppress(InputError):
                dataset = load(source, validation_fraction=fraction, seed=settings["seed"])
                for each in (dataset, with_copies_parted(dataset, fraction, settings["seed"])):
                    if data_setting(each) == settings["data"]:
                        return each
    finally:
        logging.disable(disabled)
    return None


def with_copies_parted(dataset: AnyDataset, fraction: float, seed: int) -> AnyDataset:
    """Those releases left no copy out, and kept together only the ones that Roboflow had named."""
    if dataset.has_own_splits or not joined(*photo_splits(dataset)):
        return dataset.as_listed or dataset
    photos, _ = in_source_order(dataset)
    if isinstance(dataset, Dataset):
        groups, seen = np.empty(len(photos), int), dict[object, int]()
        for row, target in enumerate(photos.targets.tolist()):
            original, is_named = CLASSIFIERS_COPY_MARK.subn("", photos.name(row))
            groups[row] = seen.setdefault((original, target) if is_named else row, len(seen))
        held_out = hold_out_groups(groups, photos.targets, fraction, seed)
        digest = splits.fingerprint(photos, dataset.labels, held_out)
    else:
        originals = [COPY_MARK.sub("", name) for name in photos.split._images.names]
        groups = np.unique(np.array(originals, object), return_inverse=True)[1]
        strata = rarest_classes(photos.objects, len(dataset.labels))
        held_out = hold_out_groups(groups, strata, fraction, seed)
        digest = fingerprint(photos, dataset.labels, held_out)
    train, validation = (photos.take(np.flatnonzero(rows)) for rows in (~held_out, held_out))
    return replace(dataset, train=train, validation=validation, fingerprint=digest)


def _as_class_folders(source: str, validation_fraction: float, seed: int) -> Dataset:
    """Those releases took any folder for a class, and each picture in it for a separate photo."""
    root, listing = unwrapped(Path(source).expanduser().absolute()), Listing()
    folders = children(root)[0]
    if len(folders) == 1:  # a training split alone
        folders = children(folders[0].path)[0]
    for folder in folders:
        for path in Walker().under(folder.path, above=(root.resolve(),)):
            listing.add(path, as_text(folder.name), held_out=False)
    if not listing.paths:
        raise InputError(f"{source} has no class folders.")
    found = listing.collect(root)
    held_out = hold_out(
        np.unique(found.class_ids, return_inverse=True)[1], validation_fraction, seed
    )
    return assemble(replace(found, held_out=held_out), source, validation_fraction, seed)
