"""Checks a data set's files, through the cache, and lists where each usable image lies."""

import io
import stat
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from nin_keras.data.dataset import LeftOut
from nin_keras.data.images.cache import Cache, Entry, open_cache
from nin_keras.data.images.photos import DIM_REMEDY, AccessError, UnreadableError
from nin_keras.data.images.storage import ENCODED_IMAGE, EncodedImages
from nin_keras.data.images.validation import check
from nin_keras.data.threads import parallel_map
from nin_keras.data.wording import lines, printable
from nin_keras.logs import get_logger
from nin_keras.progress import progress

log = get_logger(__name__)

SECONDS_BETWEEN_COMMITS = 2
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
    with open_cache(source) as cache:
        builder = _Builder(cache)
        unchecked, size, room = [], 0, 0
        for position, path in enumerate(progress(paths, "Looking for changes", unit=" files")):
            try:
                stamp, file_size = _stamp(path)
            except UnreadableError as error:
                builder.unreadable.append(LeftOut(path, str(error)))
                continue
            if (entries := cache.recall(path, stamp)) is not None:
                builder.add(position, path, file_size, entries)
            else:
                unchecked.append(position)
                size += file_size
                room += _room_needed(path, file_size, is_shard=reader is not None)
        cache.require_room(room)
        _Checker(cache, reader, size).run(paths, unchecked, builder)
        return builder.finish()


def _stamp(path: str) -> tuple[str, int]:
    """What changes when the file does, and its size. Copying can keep mtime, but not ctime."""
    try:
        status = Path(path).stat()
    except OSError as error:
        raise UnreadableError(f"it cannot be opened ({error.strerror})") from error
    if not stat.S_ISREG(status.st_mode):
        raise UnreadableError("it is not a file")
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}", status.st_size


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


class _Outcome(NamedTuple):
    position: int
    stamp: str | None  # None for a failure that may pass, such as a missing permission
    file_size: int
    entries: list[Entry]


class _Checker:
    def __init__(self, cache: Cache, reader: ShardReader | None, size: int) -> None:
        self._cache = cache
        self._reader = reader
        self._size = size
        self._bar = progress(None, "Checking images", total=size, unit="B", unit_scale=True)

    def run(self, paths: Sequence[str], positions: list[int], builder: _Builder) -> None:
        # Tiny files go to a thread many at a time, or handing them over is most of the work.
        count = min(64, 1 + BYTES_PER_TASK * len(positions) // (self._size + 1))
        tasks = (positions[start : start + count] for start in range(0, len(positions), count))
        results = parallel_map(lambda task: [self._check(p, paths[p]) for p in task], tasks)
        committed = time.monotonic()
        with self._bar, closing(results):
            for outcomes in results:
                for position, stamp, file_size, entries in outcomes:
                    if stamp:
                        self._cache.remember(paths[position], stamp, entries)
                    builder.add(position, paths[position], file_size, entries)
                if time.monotonic() - committed > SECONDS_BETWEEN_COMMITS:
                    self._cache.commit()
                    committed = time.monotonic()

    def _check(self, position: int, path: str) -> _Outcome:
        try:
            stamp, size = _stamp(path)
            with _open(path) as file:
                if self._reader is None:
                    return _Outcome(position, stamp, size, [self._entry(file, Entry(length=size))])
        except UnreadableError as error:
            return _Outcome(position, None, 0, [Entry(problem=str(error))])
        entries = [
            self._entry(io.BytesIO(content), Entry(name, class_id, "", offset, len(content)))
            for name, class_id, offset, content in self._reader(path)
        ]
        return _Outcome(position, stamp, size, entries)

    def _entry(self, file: BinaryIO, entry: Entry) -> Entry:
        self._bar.update(entry.length)
        try:
            checked = check(file)._asdict()
        except AccessError:
            raise
        except UnreadableError as error:
            return entry._replace(problem=str(error))
        if (copy := checked.pop("copy")) is not None:
            self._cache.store_copy(checked["digest"], copy)
            entry = entry._replace(offset=0, length=len(copy), is_copy=True)
        return entry._replace(**checked)


def _open(path: str) -> BinaryIO:
    try:
        return Path(path).open("rb")
    except OSError as error:
        raise UnreadableError(f"it cannot be opened ({error.strerror})") from error
