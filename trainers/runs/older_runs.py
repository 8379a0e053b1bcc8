"""Rebuilds the split of a run from an earlier release, which kept only its data's fingerprint."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nin_keras.data import Dataset, load_dataset
from nin_keras.data.sources.image_files import Walker, children
from nin_keras.data.sources.listing import Listing
from nin_keras.data.sources.naming import as_text
from nin_keras.data.sources.split_folders import unwrapped
from nin_keras.data.splits import assemble, hold_out
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.errors import InputError
from trainers.runs.plan import data_setting
from trainers.runs.split_record import AnyDataset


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
                if data_setting(dataset) == settings["data"]:
                    return dataset
    finally:
        logging.disable(disabled)
    return None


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
