"""Puts the images of two sources into one."""

import io

import numpy as np
from PIL import Image

from nin_keras.data.images.storage import ENCODED_IMAGE, ArrayImages, EncodedImages, Images
from nin_keras.files import atomic_path, cache_folder
from nin_keras.threads import parallel_map


def concatenated(first: Images, second: EncodedImages) -> EncodedImages:
    """Returns the images of the first, and then those of the second."""
    own = _encoded(first) if isinstance(first, ArrayImages) else first
    return EncodedImages(
        own.paths + second.paths,
        own.names + second.names,
        np.concatenate([own.table, second.table]),
        {**own.originals, **second.originals},
        {**own.shapers, **second.shapers},
    )


def _encoded(images: ArrayImages) -> EncodedImages:
    """Writes the arrays as PNGs into one file of the cache. Their hashes stay as they are."""

    def png(index: int) -> bytes:
        Image.fromarray(images.image(index)).save(content := io.BytesIO(), "PNG", compress_level=1)
        return content.getvalue()

    rows, sizes = range(len(images.pixels)), images.sizes()
    name = f"{images.digest().hex()[:32]}-{sizes.prod(1).sum()}"
    with (
        atomic_path(path := cache_folder() / "arrays" / name) as scratch,
        scratch.open("wb") as file,
    ):
        lengths = np.array(list(map(file.write, parallel_map(png, rows))))
    table = np.zeros(len(rows), ENCODED_IMAGE)
    table["offset"], table["length"] = lengths.cumsum() - lengths, lengths
    table["height"], table["width"] = sizes.T
    table["file_size"], table["full_size"] = lengths.sum(), sizes
    table["pixel_hash"] = images.pixel_hashes()
    return EncodedImages([str(path)] * len(rows), list(map(images.name, rows)), table)
