"""Remembers what checking each file found, and keeps the plain copies."""

import hashlib
import json
import os
import shutil
import sqlite3
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import filelock

from nin_keras.errors import InputError
from nin_keras.files import cache_folder, write_atomically
from nin_keras.logs import get_logger
from nin_keras.threads import chunked

log = get_logger(__name__)

# Raise it when the way from a file to pixels changes.
FORMAT_VERSION = 3
# Rename it when only the rows change. Releases then share the copies, which are most of the cache.
TABLE = "files_4"
SCHEMA = f"{TABLE} (path BLOB PRIMARY KEY, stamp TEXT, entries TEXT) WITHOUT ROWID"
SECONDS_BETWEEN_COMMITS = 2
SECONDS_TO_WAIT = 60
PATHS_PER_QUERY = 500
REMEDY = "Set NIN_KERAS_CACHE to a folder that you can write to and that has room."


class Entry(NamedTuple):
    """One image of a file. Only shards fill in `name` and `class_id`.

    `offset` and `length` place the image in its file. The sizes and the hash of the pixels are
    those of what training reads, which is the copy if there is one.
    """

    name: str = ""
    class_id: str = ""
    problem: str = ""
    offset: int = 0
    length: int = 0
    copy_length: int = 0
    height: int = 0
    width: int = 0
    is_jpeg: bool = False
    digest: str = ""
    pixel_hash: int = 0
    is_dim: bool = False
    full_size: tuple[int, int] | None = None
    """The upright height and width of a photo whose copy is shrunk."""
    shaper: str = ""
    """For a photo that is read in place and is not in sRGB: its `SHAPER`, in hexadecimal."""


class Cache:
    """`store_copy` is for any thread, and the rest for the one that opened the cache."""

    def __init__(self, folder: Path, index: sqlite3.Connection) -> None:
        self.folder = folder
        self._index = index
        self._unsaved: list[tuple[bytes, str, str]] = []
        self._saved = time.monotonic()

    def recall(self, stamps: Mapping[str, str]) -> dict[str, list[Entry]]:
        """Returns the entries of the files that still have these stamps, and all their copies."""
        names, found = {os.fsencode(path): path for path in stamps}, {}
        for some in chunked(names, PATHS_PER_QUERY):
            query = f"SELECT * FROM {TABLE} WHERE path IN ({','.join('?' * len(some))})"
            rows = [x for x in self._index.execute(query, some) if x[1] == stamps[names[x[0]]]]
            # As one document, which is several times as fast.
            contents = json.loads(f"[{','.join(row[2] for row in rows)}]")
            for row, content in zip(rows, contents, strict=True):
                entries = [Entry(*values) for values in content]
                if all(map(self._is_whole, entries)):
                    found[names[row[0]]] = entries
        return found

    def remember(self, path: str, stamp: str, entries: list[Entry]) -> None:
        self._unsaved.append((os.fsencode(path), stamp, json.dumps(entries, separators=(",", ":"))))
        if time.monotonic() - self._saved > SECONDS_BETWEEN_COMMITS:
            self.save()

    def save(self) -> None:
        """Writes what was remembered in one short transaction, since other runs write too."""
        rows, self._unsaved, self._saved = self._unsaved, [], time.monotonic()
        if rows:
            with self._index:
                self._index.executemany(f"REPLACE INTO {TABLE} VALUES (?, ?, ?)", rows)

    def turns(self, parts: Iterable[int], source: Path) -> Generator[int, None, None]:
        """Yields each part of the check while no other run has it, and the free ones first."""
        queue = deque((part, False) for part in parts)
        while queue:
            part, waits = queue.popleft()
            lock = filelock.FileLock(self.folder / f".lock-{part}")
            try:
                held = _waited_for(lock, source) if waits else lock.acquire(timeout=0)
            except filelock.Timeout:
                queue.append((part, True))
                continue
            with held:
                yield part
                self.save()

    def copy_path(self, digest: str) -> Path:
        # Named by the original's contents, so a copy never changes under a run that reads it.
        return self.folder / digest[:2] / digest

    def store_copy(self, digest: str, content: bytes) -> None:
        write_atomically(self.copy_path(digest), content)

    def _is_whole(self, entry: Entry) -> bool:
        if not entry.copy_length:
            return True
        copy = self.copy_path(entry.digest)
        return copy.is_file() and copy.stat().st_size == entry.copy_length


def require_room(folder: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"The image cache in {folder} needs about {size / 1e6:,.1f} MB, and its disk has "
            f"{free / 1e6:,.1f} MB free. {REMEDY}"
        )


@contextmanager
def open_cache(source: Path) -> Iterator[Cache]:
    """Opens the cache of one data set. Several runs may use it at once."""
    source, root = source.resolve(), cache_folder().resolve()
    if root.is_relative_to(source):
        raise InputError(
            f"The image cache, {root}, would lie inside the data, {source}. Set NIN_KERAS_CACHE "
            "to a folder outside it."
        )
    with (
        _folder_for(f"images-v{FORMAT_VERSION}", source) as folder,
        closing(connect(folder / "index.sqlite", SCHEMA)) as index,
    ):
        cache = Cache(folder, index)
        try:
            yield cache
        finally:
            cache.save()


@contextmanager
def locked_folder(kind: str, source: Path, version: str = "") -> Iterator[Path]:
    """Yields the cache's folder for a source, once no other run is using it."""
    with (
        _folder_for(kind, source, version) as folder,
        _waited_for(filelock.FileLock(folder / ".lock"), source),
    ):
        yield folder


@contextmanager
def _folder_for(kind: str, source: Path, version: str = "") -> Iterator[Path]:
    key = hashlib.sha256(os.fsencode(f"{source.resolve()} {version}")).hexdigest()[:16]
    folder = cache_folder().resolve() / kind / key
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield folder
    except (OSError, sqlite3.OperationalError) as error:
        raise InputError(f"Cannot cache {source} in {folder}: {error}. {REMEDY}") from error


def _waited_for(lock: filelock.BaseFileLock, source: Path) -> filelock.AcquireReturnProxy:
    try:
        return lock.acquire(timeout=2)
    except filelock.Timeout:
        log.info(f"Waiting for another run that is reading {source}.")
        return lock.acquire()


def stamp_of(status: os.stat_result) -> str:
    """Returns what changes when a file does. Copying can keep mtime, but not ctime."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def connect(path: Path, table: str) -> sqlite3.Connection:
    """Opens a database that has that table. A damaged one is started again."""
    with closing(sqlite3.connect(path, SECONDS_TO_WAIT)) as index:
        try:
            is_intact = index.execute("PRAGMA quick_check").fetchone() == ("ok",)
        except sqlite3.OperationalError:
            raise  # the disk's fault and not the file's
        except sqlite3.DatabaseError:
            is_intact = False
    if not is_intact:
        log.warning(f"The cache's index, {path}, is damaged. Checking the images again.")
        path.unlink()
    index = sqlite3.connect(path, SECONDS_TO_WAIT)
    index.execute(f"CREATE TABLE IF NOT EXISTS {table}")
    return index
