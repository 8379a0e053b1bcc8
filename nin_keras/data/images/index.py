"""Checks a data set's files, through the cache, and lists where each usable image lies."""

import io
import math
import sys
from array import array
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from nin_keras.data.images.cache import Cache, Entry, open_cache, require_room, stamp_of
from nin_keras.data.images.photos import DIM_REMEDY, AccessError
from nin_keras.data.images.storage import ENCODED_IMAGE, EncodedImages, Original, placed
from nin_keras.data.images.validation import check
from nin_keras.data.wording import LeftOut, lines, printable
from nin_keras.files import UnreadableError, accessing, file_status
from nin_keras.logs import get_logger
from nin_keras.progress import progress
from nin_keras.threads import chunked, parallel_map

log = get_logger(__name__)

BYTES_PER_TASK = 200_000
FILES_AT_ONCE = 500
# Runs that start together divide the check into parts, which must keep all their threads busy.
BYTES_PER_PART, LEAST_FILES_PER_PART = 500_000_000, 64
# For the estimate of disk space, which comes before any file is opened.
ENTRY_BYTES = 400
COPY_BYTES = 500_000
FRACTION_OF_SHARD_COPIED = 0.03


class Record(NamedTuple):
    """An encoded image inside a shard, starting `offset` bytes into the file."""

    name: str
    class_id: str
    offset: int
    content: bytes


ShardReader = Callable[[str], Iterator[Record]]


@dataclass(frozen=True)
class Index:
    """The usable images, each with the position of its file and any class that the file gave."""

    images: EncodedImages
    files: np.ndarray
    class_ids: list[str]
    unreadable: list[LeftOut]


def index_files(source: Path, paths: Sequence[str], reader: ShardReader | None = None) -> Index:
    """Each of `paths` is one photo or, given a `reader`, a shard of many."""
    # The rows are packed, since ImageNet's would take a gigabyte as Python objects.
    tables, rows, files, stored, names, class_ids = [], [], array("q"), [], [], []
    unreadable, dim, originals, shapers = [], [], {}, {}
    with open_cache(source) as cache, closing(_checked(cache, source, paths, reader)) as found:
        for position, file_size, entries in found:
            path = paths[position]
            for entry in entries:
                name = f"{path}#{entry.name}" if entry.name else path
                if entry.problem:
                    unreadable.append(LeftOut(name, entry.problem))
                    continue
                if entry.is_dim:
                    dim.append(printable(name))
                digest, size = bytes.fromhex(entry.digest), (entry.height, entry.width)
                if entry.full_size:
                    span = entry.offset, entry.length, file_size
                    originals[digest] = Original(source, path, *span)
                if entry.shaper:
                    shapers[path, entry.offset] = sys.intern(entry.shaper)
                identity = (entry.full_size or size, digest, entry.pixel_hash)
                rows.append(placed(entry, file_size) + identity)
                files.append(position)
                stored.append(str(cache.copy_path(entry.digest)) if entry.copy_length else path)
                names.append(name)
                class_ids.append(sys.intern(entry.class_id))
            if len(rows) >= FILES_AT_ONCE:
                tables.append(np.array(rows, ENCODED_IMAGE))
                rows.clear()
    table = np.concatenate([*tables, np.array(rows, ENCODED_IMAGE)])
    del tables
    if dim:
        what = f"Images of 16 bits or more are nearly black ({len(dim):,})."
        log.warning(f"{what} {DIM_REMEDY}{lines(sorted(dim), 5)}")
    order = np.argsort(files, kind="stable")  # whichever of them the cache knew
    images = EncodedImages(stored, names, table, originals, shapers).take(order)
    class_ids = [class_ids[row] for row in order.tolist()]
    return Index(images, np.array(files, np.int64)[order], class_ids, sorted(unreadable, key=str))


def _checked(
    cache: Cache, source: Path, paths: Sequence[str], reader: ShardReader | None
) -> Generator[tuple[int, int, list[Entry]], None, None]:
    """Yields each file's position, size and entries. It waits for no run if the cache has all."""
    unchecked, total, size, room = [], 0, 0, 0
    everything = progress(range(len(paths)), "Looking for changes", unit=" files")
    for position, file_size, entries in _recalled(cache, paths, everything):
        total += file_size
        if entries is not None:
            yield position, file_size, entries
        else:
            unchecked.append(position)
            size += file_size
            room += _room_needed(paths[position], file_size, is_shard=reader is not None)
    require_room(cache.folder, room)

    def run(task: list[int]) -> list[tuple[int, str, int, list[Entry]]]:
        return [(row, *_check_file(paths[row], cache, reader, bar.update)) for row in task]

    parts = defaultdict[int, list[int]](list)
    files_per_part = max(LEAST_FILES_PER_PART, math.ceil(len(paths) * BYTES_PER_PART / (total + 1)))
    for position in unchecked:
        parts[position // files_per_part].append(position)
    # Tiny files go to a thread many at a time, or handing them over is most of the work.
    count = min(64, 1 + BYTES_PER_TASK * len(unchecked) // (size + 1))
    bar = progress(None, "Checking images", total=size, unit="B", unit_scale=True)
    with bar, closing(cache.turns(parts, source)) as turns:
        for part in turns:
            left = []
            # Another run may have checked them in the meantime.
            for position, file_size, entries in _recalled(cache, paths, parts[part]):
                if entries is None:
                    left.append(position)
                else:
                    bar.update(file_size)
                    yield position, file_size, entries
            with closing(parallel_map(run, chunked(left, count))) as results:
                for position, stamp, file_size, entries in chain.from_iterable(results):
                    if stamp:
                        cache.remember(paths[position], stamp, entries)
                    yield position, file_size, entries


def _recalled(
    cache: Cache, paths: Sequence[str], positions: Iterable[int]
) -> Iterator[tuple[int, int, list[Entry] | None]]:
    """Yields each file's position and size, and its entries unless it must be checked."""
    for some in chunked(positions, FILES_AT_ONCE):
        sizes, stamps = {}, {}
        for position in some:
            try:
                status = file_status(paths[position])
            except UnreadableError as error:
                yield position, 0, [Entry(problem=str(error))]
            else:
                sizes[position], stamps[paths[position]] = status.st_size, stamp_of(status)
        known = cache.recall(stamps)
        yield from ((row, size, known.get(paths[row])) for row, size in sizes.items())


def _room_needed(path: str, size: int, is_shard: bool) -> int:
    if is_shard:
        return ENTRY_BYTES + int(FRACTION_OF_SHARD_COPIED * size)
    likely_in_place = path.lower().endswith((".jpg", ".jpeg", ".png")) and size < 2 * COPY_BYTES
    return ENTRY_BYTES + (0 if likely_in_place else min(10 * size, COPY_BYTES))


def _check_file(
    path: str, cache: Cache, reader: ShardReader | None, advance: Callable[[int], object]
) -> tuple[str, int, list[Entry]]:
    """Returns a file's stamp, size and images. A failure that may pass has no stamp."""

    def checked(file: BinaryIO, offset: int, length: int) -> Entry:
        advance(length)
        try:
            entry, copy = check(file)
        except AccessError:
            raise
        except UnreadableError as error:
            return Entry(problem=str(error))
        if copy is not None:
            cache.store_copy(entry.digest, copy)
        return entry._replace(offset=offset, length=length)

    try:
        with accessing(path) as status:
            file = Path(path).open("rb")  # noqa: SIM115 (a full cache is not this file's fault)
        with file:
            entries = [] if reader else [checked(file, 0, status.st_size)]
    except UnreadableError as error:
        return "", 0, [Entry(problem=str(error))]
    for name, class_id, offset, content in reader(path) if reader else ():
        entry = checked(io.BytesIO(content), offset, len(content))
        entries.append(entry._replace(name=name, class_id=class_id))
    return stamp_of(status), status.st_size, entries
