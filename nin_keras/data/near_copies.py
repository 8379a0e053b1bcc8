"""Finds resized and recompressed copies, by a perceptual hash and then by their pixels."""

from collections.abc import Iterator

import imagehash
import numpy as np
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from nin_keras.data.dataset import Split
from nin_keras.data.remembered import remembered
from nin_keras.threads import chunked, parallel_map

HASHED_SIDE, THUMBNAIL_SIDE = 32, 8
SIGNATURE = np.dtype([("bits", bool, 64), ("thumbnail", np.uint8, 3 * THUMBNAIL_SIDE**2)])
MOST_BITS_CHANGED = 10
MOST_LEVELS_CHANGED = 24
SORTS, NEIGHBOURS = 48, 3
PHOTOS_AT_ONCE = 256


def signatures(photos: Split) -> np.ndarray:
    """A `SIGNATURE` for each photo."""

    def compute(some: Split) -> Iterator[np.ndarray]:
        found = parallel_map(lambda index: signature(some.image(index)), range(len(some)))
        for batch in chunked(found, PHOTOS_AT_ONCE):
            yield np.array(batch, SIGNATURE)

    batches = remembered(photos, "signatures", SIGNATURE, compute, "Looking for copies")
    return np.concatenate(list(batches)).ravel()


def signature(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    small = Image.fromarray(image).resize(
        (HASHED_SIDE, HASHED_SIDE), Image.Resampling.LANCZOS, reducing_gap=3
    )
    thumbnail = small.reduce(HASHED_SIDE // THUMBNAIL_SIDE)
    return imagehash.phash(small).hash.ravel(), np.asarray(thumbnail).ravel()


def originals(photos: np.ndarray) -> np.ndarray:
    """For each `SIGNATURE`, a number that it shares with its copies and with no other.

    The hashes are sorted several times, with their bits in another order each time, and only
    neighbours are compared (Charikar, 2002). Unlike a table of buckets, that takes no longer when
    thousands of photos are alike.
    """
    count, random = len(photos), np.random.default_rng(0)
    bits, thumbnails = photos["bits"], photos["thumbnail"]
    # Plain pictures of any colour have one hash. Among those, this brings copies together.
    shades = np.einsum("ij,j->i", thumbnails, random.random(thumbnails.shape[1]))
    groups = np.arange(count)
    for _ in range(SORTS):
        keys = np.packbits(bits[:, random.permutation(64)], axis=1).ravel().view(">u8")
        order = np.lexsort((shades, keys))
        for step in range(1, NEIGHBOURS + 1):
            a, b = order[:-step], order[step:]
            near = (bits[a] != bits[b]).sum(1) <= MOST_BITS_CHANGED
            near &= groups[a] != groups[b]
            a, b = a[near], b[near]
            same = _look_the_same(thumbnails[a], thumbnails[b])
            links = coo_array((same[same], (groups[a[same]], groups[b[same]])), (count, count))
            groups = connected_components(links, directed=False)[1][groups]
    return groups


def _look_the_same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compares thumbnails, since the hash sees no colour, nor a small object on a fixed ground."""
    return (np.maximum(first, second) - np.minimum(first, second)).max(1) <= MOST_LEVELS_CHANGED
