"""Remembers what checking each file found, and keeps the plain copies."""

import hashlib
import json
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import filelock

from nin_keras.errors import InputError
from nin_keras.files import cache_folder, write_atomically
from nin_keras.logs import get_logger

log = get_logger(__name__)

# Raise it when the way from a file to pixels changes.
FORMAT_VERSION = 3
# Rename it when only the rows change. Releases then share the copies, which are most of the cache.
TABLE = "files_2"
SCHEMA = f"{TABLE} (path BLOB PRIMARY KEY, stamp TEXT, entries TEXT) WITHOUT ROWID"
SECONDS_BETWEEN_COMMITS = 2
SECONDS_TO_WAIT = 60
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


class Cache:
    """`store_copy` is for any thread, and the rest for the one that opened the cache."""

    def __init__(self, folder: Path, index: sqlite3.Connection) -> None:
        self.folder = folder
        self._index = index
        self._committed = time.monotonic()

    def recall(self, path: str, stamp: str) -> list[Entry] | None:
        """The file's entries, unless it has changed or one of its copies is lost."""
        query = f"SELECT entries FROM {TABLE} WHERE path = ? AND stamp = ?"
        row = self._index.execute(query, (os.fsencode(path), stamp)).fetchone()
        if row is None:
            return None
        entries = [Entry(*values) for values in json.loads(row[0])]
        return entries if all(self._has_copy(e) for e in entries if e.copy_length) else None

    def remember(self, path: str, stamp: str, entries: list[Entry]) -> None:
        row = (os.fsencode(path), stamp, json.dumps(entries, separators=(",", ":")))
        self._index.execute(f"REPLACE INTO {TABLE} VALUES (?, ?, ?)", row)
        if time.monotonic() - self._committed > SECONDS_BETWEEN_COMMITS:
            self._index.commit()
            self._committed = time.monotonic()

    def copy_path(self, digest: str) -> Path:
        # Named by the original's contents, so a copy never changes under a run that reads it.
        return self.folder / digest[:2] / digest

    def store_copy(self, digest: str, content: bytes) -> None:
        write_atomically(self.copy_path(digest), content)

    def require_room(self, size: int) -> None:
        if size > (free := shutil.disk_usage(self.folder).free):
            raise InputError(
                f"The image cache in {self.folder} needs about {size / 1e6:,.1f} MB, and its disk "
                f"has {free / 1e6:,.1f} MB free. {REMEDY}"
            )

    def _has_copy(self, entry: Entry) -> bool:
        copy = self.copy_path(entry.digest)
        return copy.is_file() and copy.stat().st_size == entry.copy_length


@contextmanager
def open_cache(source: Path) -> Iterator[Cache]:
    """The cache of one data set. Another run that wants it waits until the block ends."""
    source, root = source.resolve(), cache_folder().resolve()
    if root.is_relative_to(source):
        raise InputError(
            f"The image cache, {root}, would lie inside the data, {source}. Set NIN_KERAS_CACHE "
            "to a folder outside it."
        )
    with (
        locked_folder(f"images-v{FORMAT_VERSION}", source) as folder,
        closing(connect(folder / "index.sqlite", SCHEMA)) as index,
    ):
        try:
            yield Cache(folder, index)
        finally:
            index.commit()


@contextmanager
def locked_folder(kind: str, source: Path, version: str = "") -> Iterator[Path]:
    """Yields the cache's folder for a source, once no other run is using it."""
    key = hashlib.sha256(os.fsencode(f"{source.resolve()} {version}")).hexdigest()[:16]
    folder = cache_folder().resolve() / kind / key
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / ".lock")
        try:
            held = lock.acquire(timeout=2)
        except filelock.Timeout:
            log.info(f"Waiting for another run that is reading {source}.")
            held = lock.acquire()
        with held:
            yield folder
    except (OSError, sqlite3.OperationalError) as error:
        raise InputError(f"Cannot cache {source} in {folder}: {error}. {REMEDY}") from error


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
