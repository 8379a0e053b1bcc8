"""Adds photos with no objects to a detector's data."""

import hashlib
from dataclasses import replace

import numpy as np

from nin_keras.data.dataset import Dataset, Split
from nin_keras.data.images.index import index_files
from nin_keras.data.images.joining import concatenated
from nin_keras.data.images.storage import EncodedImages
from nin_keras.data.layouts.source import Source
from nin_keras.data.splits import Collection, assemble
from nin_keras.detection.boxes import Objects
from nin_keras.detection.data.targets import Boxes
from nin_keras.errors import InputError
from nin_keras.logs import get_logger

log = get_logger(__name__)


def with_background(dataset: Dataset, source: Source, fraction: float | None, seed: int) -> Dataset:
    """Returns the data with the photos of `source`, which are divided apart from its own."""
    if source.named or not source.photos:
        raise InputError(f"`background={source.named or source.root}` must be a folder of photos.")
    own, index = dataset.train._images, index_files(source.root, source.photos)
    assert isinstance(own, EncodedImages)
    new = index.images.take(
        np.flatnonzero(~np.isin(index.images.pixel_hashes(), own.pixel_hashes()))
    )
    if known := len(index.files) - len(new.names):
        log.warning(f"Photos of {source.root} that the data already has are not added: {known:,}.")
        if not new.names:
            return dataset
    nothing = Objects(np.zeros((0, 4), np.float32), np.zeros(0, int), *np.zeros((2, 0), bool))
    truth, held_out = (
        Boxes(np.array([nothing] * len(new.names), object)),
        np.zeros(len(new.names), bool),
    )
    found = Collection(new, truth, held_out, unreadable=index.unreadable)
    extra = assemble(found, str(source.root), fraction, seed)
    log.info(f"Photos with no objects, added: {len(extra.train):,} + {len(extra.validation):,}.")
    images = concatenated(own, new)

    def joined(first: Split, second: Split) -> Split:
        rows = np.concatenate([first._rows, second._rows + len(own.names)])
        return Split(images, rows, Boxes(np.concatenate([first.targets, second.targets])))

    def extended(data: Dataset) -> Dataset:
        return replace(
            data,
            train=joined(data.train, extra.train),
            validation=joined(data.validation, extra.validation),
            image_size=images.common_size(),
            fingerprint=hashlib.sha256(
                f"{data.fingerprint}{extra.fingerprint}".encode()
            ).hexdigest(),
            left_out=data.left_out + extra.left_out,
        )

    # With `as_listed`, scoring follows a run's own record of which of these it trained on.
    return replace(extended(dataset), as_listed=extended(dataset.as_listed or dataset))
