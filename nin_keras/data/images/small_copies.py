"""Small copies of photos, made once and kept in the cache, which are quicker to decode."""

import io
import os
from contextlib import closing
from dataclasses import replace

import numpy as np
from PIL import Image

from nin_keras.data.images.cache import REMEDY, require_room
from nin_keras.data.images.storage import ChangedPhotoError, EncodedImages, Images
from nin_keras.data.images.validation import MAX_JPEG_SIDE
from nin_keras.errors import InputError
from nin_keras.files import cache_folder, write_atomically
from nin_keras.progress import progress
from nin_keras.resizing import resize
from nin_keras.threads import parallel_map

QUALITY = 90
BYTES_PER_PIXEL = 0.35


def small_copies(images: Images, rows: np.ndarray, short_side: int) -> Images:
    """Returns the images, with those `rows` that have a longer short side shrunk to this one.

    A copy is named by its original's contents, so it never goes out of date. Images in memory need
    no decoding, and stay as they are.
    """
    if not isinstance(images, EncodedImages):
        return images
    # From the original's size, since every run shares the copy, at whatever detail it reads.
    full = images.full_sizes()[rows]
    sizes = np.rint(full * (short_side / full.min(1, keepdims=True))).astype(int)
    shrinks = (sizes < images.sizes()[rows]).all(1) & (sizes.max(1) <= MAX_JPEG_SIDE)
    shrinks &= images.table["digest"][rows] != np.void(bytes(16))  # arrays that joined photos
    rows, sizes = rows[shrinks], sizes[shrinks]
    folder, paths, table = cache_folder() / f"small-v2/{short_side}", [*images.paths], images.table
    for row in rows.tolist():
        digest = table["digest"][row].tobytes().hex()
        paths[row] = f"{folder}/{digest[:2]}/{digest}"
    lengths = np.fromiter((_length(paths[row]) for row in rows), np.int64, len(rows))

    def make(place: int) -> None:
        if not _length(path := paths[rows[place]]):
            pixels = Image.fromarray(resize(images.image(rows[place]), *sizes[place]))
            if not images.is_intact(rows[place], since=0):
                raise ChangedPhotoError.of(images.paths[rows[place]], "its contents differ")
            pixels.save(encoded := io.BytesIO(), "JPEG", quality=QUALITY)
            write_atomically(path, encoded.getvalue())
        lengths[place] = _length(path)

    # Each run has an order of its own, so runs that start together share the work with no lock.
    if len(missing := np.random.default_rng().permutation(np.flatnonzero(lengths == 0))):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            require_room(folder, int(BYTES_PER_PIXEL * sizes[missing].prod(1).sum()))
            with closing(parallel_map(make, missing)) as made:
                list(progress(made, "Making small copies", total=len(missing)))
        except OSError as error:
            raise InputError(f"Cannot keep small copies in {folder}: {error}. {REMEDY}") from error
    table = table.copy()
    table["offset"][rows], table["is_jpeg"][rows] = 0, True
    table["length"][rows] = table["file_size"][rows] = lengths
    table["height"][rows], table["width"][rows] = sizes.T
    return replace(images, paths=paths, table=table, originals={})


def _length(path: str) -> int:
    try:
        return os.stat(path).st_size  # noqa: PTH116 (a `Path` takes longer than the call)
    except OSError:
        return 0
