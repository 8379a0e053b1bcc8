"""Checks a data set's files, through the cache, and lists where each usable image lies."""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from nin_keras.data.images.cache import Cache, Entry, open_cache, stamp_of
from nin_keras.data.images.photos import DIM_REMEDY, AccessError
from nin_keras.data.images.storage import ENCODED_IMAGE, EncodedImages
from nin_keras.data.images.validation import check
from nin_keras.data.threads import parallel_map
from nin_keras.data.wording import LeftOut, lines, printable
from nin_keras.files import UnreadableError, accessing
from nin_keras.logs import get_logger
from nin_keras.progress import progress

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
# A file's stamp, size and images. A failure that may pass, such as a missing permission, has no
# stamp, and is not remembered.
_Outcome = tuple[str, int, list[Entry]]


@dataclass(frozen=True)
class Index:
    """The usable images, each with the position of its file and any class that the file gave."""

    images: EncodedImages
    files: np.ndarray
    class_ids: list[str]
    unreadable: list[LeftOut]


def index_files(source: Path, paths: Sequence[str], reader: ShardReader | None = None) -> Index:
    """Each of `paths` is one photo or, given a `reader`, a shard of many."""
    with open_cache(source) as cache:
        builder = _Builder(cache)
        unchecked, size, room = [], 0, 0
        for position, path in enumerate(progress(paths, "Looking for changes", unit=" files")):
            try:
                with accessing(path) as status:
                    stamp = stamp_of(status)
            except UnreadableError as error:
                builder.unreadable.append(LeftOut(path, str(error)))
                continue
            if (entries := cache.recall(path, stamp)) is not None:
                builder.add(position, path, status.st_size, entries)
            else:
                unchecked.append(position)
                size += status.st_size
                room += _room_needed(path, status.st_size, is_shard=reader is not None)
        cache.require_room(room)

        def run(task: list[int]) -> list[tuple[int, _Outcome]]:
            return [(row, _check_file(paths[row], cache, reader, bar.update)) for row in task]

        # Tiny files go to a thread many at a time, or handing them over is most of the work.
        count = min(64, 1 + BYTES_PER_TASK * len(unchecked) // (size + 1))
        tasks = (unchecked[start : start + count] for start in range(0, len(unchecked), count))
        bar = progress(None, "Checking images", total=size, unit="B", unit_scale=True)
        with bar, closing(parallel_map(run, tasks)) as results:
            for position, (stamp, file_size, entries) in chain.from_iterable(results):
                if stamp:
                    cache.remember(paths[position], stamp, entries)
                builder.add(position, paths[position], file_size, entries)
        return builder.finish()


def _room_needed(path: str, size: int, is_shard: bool) -> int:
    if is_shard:
        return ENTRY_BYTES + int(FRACTION_OF_SHARD_COPIED * size)
    likely_in_place = path.lower().endswith((".jpg", ".jpeg", ".png")) and size < 2 * COPY_BYTES
    return ENTRY_BYTES + (0 if likely_in_place else min(10 * size, COPY_BYTES))


class _Builder:
    """Gathers entries as packed rows: ImageNet's would take a gigabyte as Python objects."""

    def __init__(self, cache: Cache) -> None:
        self.unreadable: list[LeftOut] = []
        self._cache = cache
        self._rows = bytearray()
        self._files: list[int] = []
        self._paths: list[str] = []
        self._names: list[str] = []
        self._class_ids: list[str] = []
        self._dim: list[str] = []

    def add(self, position: int, path: str, file_size: int, entries: list[Entry]) -> None:
        for entry in entries:
            name = f"{path}#{entry.name}" if entry.name else path
            if entry.problem:
                self.unreadable.append(LeftOut(name, entry.problem))
                continue
            if entry.is_dim:
                self._dim.append(printable(name))
            span = (entry.offset, entry.length, entry.length if entry.is_copy else file_size)
            picture = (entry.height, entry.width, entry.is_jpeg)
            hashes = (bytes.fromhex(entry.digest), entry.pixel_hash)
            self._rows += np.array(span + picture + hashes, ENCODED_IMAGE).tobytes()
            self._files.append(position)
            self._paths.append(str(self._cache.copy_path(entry.digest)) if entry.is_copy else path)
            self._names.append(name)
            self._class_ids.append(sys.intern(entry.class_id))

    def finish(self) -> Index:
        """In the order of the files, whichever of them the cache knew."""
        if self._dim:
            log.warning(
                f"Images of 16 bits or more are nearly black ({len(self._dim):,}). {DIM_REMEDY}"
                + lines(sorted(self._dim), 5)
            )
        files = np.array(self._files, np.int64)
        order = np.argsort(files, kind="stable")
        images = EncodedImages(self._paths, self._names, np.frombuffer(self._rows, ENCODED_IMAGE))
        class_ids = [self._class_ids[row] for row in order]
        unreadable = sorted(self.unreadable, key=str)
        return Index(images.take(order), files[order], class_ids, unreadable)


def _check_file(
    path: str, cache: Cache, reader: ShardReader | None, advance: Callable[[int], object]
) -> _Outcome:
    def checked(file: BinaryIO, offset: int, length: int) -> Entry:
        advance(length)
        try:
            entry, copy = check(file)
        except AccessError:
            raise
        except UnreadableError as error:
            return Entry(problem=str(error))
        if copy is None:
            return entry._replace(offset=offset, length=length)
        cache.store_copy(entry.digest, copy)
        return entry._replace(length=len(copy), is_copy=True)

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
