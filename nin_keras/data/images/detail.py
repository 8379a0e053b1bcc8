"""Reads shrunk photos again, at the size that a model needs and no larger."""

import io
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from nin_keras.data.images.cache import Cache, Entry, open_cache, require_room
from nin_keras.data.images.storage import (
    ArrayImages,
    ChangedPhotoError,
    EncodedImages,
    Images,
    Original,
    placed,
)
from nin_keras.data.images.validation import check
from nin_keras.files import UnreadableError
from nin_keras.logs import get_logger
from nin_keras.progress import progress
from nin_keras.resizing import ResizeRule, resize
from nin_keras.threads import parallel_map

log = get_logger(__name__)

# Enlarging a photo by this much loses too little to be worth another copy of it.
TOLERANCE = 1.05
COPY_BYTES_PER_PIXEL = 0.6
# A copy is named by its original's contents, so it never goes out of date.
NO_STAMP = ""


def detailed(
    images: Images, rows: np.ndarray, rules: Sequence[ResizeRule], min_area: float
) -> Images:
    """Returns the images, with those `rows` read again that any of the `rules` would enlarge."""
    if not images.originals:
        return images
    full = images.full_sizes()[rows]
    scales = np.max([_scales(full, rule, min_area) for rule in rules], 0)
    wanted = np.rint(full.max(1) * np.minimum(scales, 1)).astype(int)
    lacking = wanted > TOLERANCE * images.sizes()[rows].max(1)
    long_sides = dict(zip(rows[lacking].tolist(), wanted[lacking].tolist(), strict=True))
    if not long_sides:
        return images
    if isinstance(images, ArrayImages):
        return _from_arrays(images, long_sides)
    return _from_files(images, long_sides)


def _scales(sizes: np.ndarray, rule: ResizeRule, min_area: float) -> np.ndarray:
    """Returns the most that a model scales each photo of these heights and widths by."""
    of_sides = np.divide((rule.height, rule.width), sizes)
    # A crop has about the photo's shape if it is then stretched, and about the input's if not.
    of_crop = of_sides.max(1) if rule.stretch else np.sqrt(of_sides.prod(1))
    return np.maximum(of_sides.max(1) / rule.crop_fraction, of_crop / np.sqrt(min_area))


def _from_arrays(images: ArrayImages, long_sides: dict[int, int]) -> ArrayImages:
    pixels = list(images.pixels)
    for row, long_side in long_sides.items():
        size, read = images.originals[row]
        pixels[row] = resize(read(), *(max(1, round(x * long_side / max(size))) for x in size))
    return replace(images, pixels=pixels, as_loaded=images.as_loaded or images)


def _from_files(images: EncodedImages, long_sides: dict[int, int]) -> EncodedImages:
    shapers = dict(images.shapers)
    images = replace(images, paths=list(images.paths), table=images.table.copy(), shapers=shapers)
    by_source = defaultdict[Path, dict[int, int]](dict)
    for row, long_side in long_sides.items():
        by_source[_original(images, row).source][row] = long_side
    for source, own in by_source.items():
        with open_cache(source) as cache:
            for row, entry in _entries(cache, images, own).items():
                original = _original(images, row)
                entry = entry._replace(offset=original.offset, length=original.length)
                place = placed(entry, original.file_size)
                images.table[row] = (*place, *images.table[row].item()[len(place) :])
                copy = str(cache.copy_path(entry.digest))
                images.paths[row] = copy if entry.copy_length else original.path
                if entry.shaper:
                    shapers[original.path, original.offset] = entry.shaper
    return images


def _entries(cache: Cache, images: EncodedImages, long_sides: dict[int, int]) -> dict[int, Entry]:
    """Returns each row's entry at its long side, and makes the copies that the cache lacks."""
    digests = {row: images.table["digest"][row].tobytes().hex() for row in long_sides}
    names = {row: f"{digests[row]}-{long_side}" for row, long_side in long_sides.items()}
    known = cache.recall(dict.fromkeys(names.values(), NO_STAMP))
    entries = {row: known[name][0] for row, name in names.items() if name in known}
    if not (missing := [row for row in names if row not in entries]):
        return entries

    def make(row: int) -> Entry:
        entry, copy = _checked(_original(images, row), digests[row], long_sides[row])
        if copy is not None:
            cache.store_copy(names[row], copy)
        return entry._replace(digest=names[row])

    sizes, sides = images.full_sizes()[missing], np.array([long_sides[row] for row in missing])
    pixels = sides**2 * (sizes.min(1) / sizes.max(1))
    # At their full size, most photos are read in place.
    require_room(cache.folder, int(COPY_BYTES_PER_PIXEL * pixels[sides < sizes.max(1)].sum()))
    log.info(f"Reading {len(missing):,} large photos again, at up to {sides.max():,} px.")
    with closing(parallel_map(make, missing)) as made:
        for entry, row in zip(progress(made, "Resizing", total=len(missing)), missing, strict=True):
            cache.remember(names[row], NO_STAMP, [entry])
            entries[row] = entry
    return entries


def _original(images: EncodedImages, row: int) -> Original:
    return images.originals[images.table["digest"][row].tobytes()]


def _checked(original: Original, digest: str, long_side: int) -> tuple[Entry, bytes | None]:
    try:
        with Path(original.path).open("rb") as file:
            # A file goes as itself, since a camera's raw one is known by its name.
            is_whole = original.length == original.file_size
            file.seek(original.offset)
            entry, copy = check(
                file if is_whole else io.BytesIO(file.read(original.length)), long_side
            )
    except (OSError, UnreadableError) as error:
        raise ChangedPhotoError.of(original.path, error) from error
    if entry.digest != digest:
        raise ChangedPhotoError.of(original.path, "its contents differ")
    return entry, copy
