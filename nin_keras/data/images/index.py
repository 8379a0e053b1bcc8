"""Checks a data set's files, through the cache, and lists where each usable image lies."""

import io
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from nin_keras.data.images.cache import Cache, Entry, open_cache, stamp_of
from nin_keras.data.images.photos import DIM_REMEDY, AccessError
from nin_keras.data.images.storage import ENCODED_IMAGE, EncodedImages, Original, placed
from nin_keras.data.images.validation import check
from nin_keras.data.wording import LeftOut, lines, printable
from nin_keras.files import UnreadableError, accessing
from nin_keras.logs import get_logger
from nin_keras.progress import progress
from nin_keras.threads import parallel_map

log = get_logger(__name__)

BYTES_PER_TASK = 200_000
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
    rows, files, stored, names, class_ids = bytearray(), [], [], [], []
    unreadable, dim, originals = [], [], {}
    with open_cache(source) as cache, closing(_entries(cache, paths, reader)) as found:
        for position, file_size, entry in found:
            path = paths[position]
            name = f"{path}#{entry.name}" if entry.name else path
            if entry.problem:
                unreadable.append(LeftOut(name, entry.problem))
                continue
            if entry.is_dim:
                dim.append(printable(name))
            digest = bytes.fromhex(entry.digest)
            if entry.full_size:
                originals[digest] = Original(source, path, entry.offset, entry.length, file_size)
            identity = (entry.full_size or (entry.height, entry.width), digest, entry.pixel_hash)
            rows += np.array(placed(entry, file_size) + identity, ENCODED_IMAGE).tobytes()
            files.append(position)
            stored.append(str(cache.copy_path(entry.digest)) if entry.copy_length else path)
            names.append(name)
            class_ids.append(sys.intern(entry.class_id))
    if dim:
        what = f"Images of 16 bits or more are nearly black ({len(dim):,})."
        log.warning(f"{what} {DIM_REMEDY}{lines(sorted(dim), 5)}")
    order = np.argsort(files, kind="stable")  # whichever of them the cache knew
    images = EncodedImages(stored, names, np.frombuffer(rows, ENCODED_IMAGE), originals).take(order)
    class_ids = [class_ids[row] for row in order]
    return Index(images, np.array(files, np.int64)[order], class_ids, sorted(unreadable, key=str))


def _entries(
    cache: Cache, paths: Sequence[str], reader: ShardReader | None
) -> Generator[tuple[int, int, Entry], None, None]:
    """Yields each image's entry, after its file's position and size. The cached ones come first."""
    unchecked, size, room = [], 0, 0
    for position, path in enumerate(progress(paths, "Looking for changes", unit=" files")):
        try:
            with accessing(path) as status:
                stamp = stamp_of(status)
        except UnreadableError as error:
            yield position, 0, Entry(problem=str(error))
            continue
        if (entries := cache.recall(path, stamp)) is not None:
            yield from ((position, status.st_size, entry) for entry in entries)
        else:
            unchecked.append(position)
            size += status.st_size
            room += _room_needed(path, status.st_size, is_shard=reader is not None)
    cache.require_room(room)

    def run(task: list[int]) -> list[tuple[int, str, int, list[Entry]]]:
        return [(row, *_check_file(paths[row], cache, reader, bar.update)) for row in task]

    # Tiny files go to a thread many at a time, or handing them over is most of the work.
    count = min(64, 1 + BYTES_PER_TASK * len(unchecked) // (size + 1))
    tasks = (unchecked[start : start + count] for start in range(0, len(unchecked), count))
    bar = progress(None, "Checking images", total=size, unit="B", unit_scale=True)
    with bar, closing(parallel_map(run, tasks)) as results:
        for position, stamp, file_size, entries in chain.from_iterable(results):
            if stamp:
                cache.remember(paths[position], stamp, entries)
            yield from ((position, file_size, entry) for entry in entries)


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
