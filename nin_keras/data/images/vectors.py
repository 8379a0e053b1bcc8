"""Keeps what was computed from a photo in the cache, by the hash of its pixels."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from nin_keras.data.images.cache import REMEDY, connect
from nin_keras.errors import InputError
from nin_keras.files import cache_folder

FOLDER = "vectors-v1"


class Vectors:
    """One kind of vector, as bytes. Several runs may use it at once."""

    def __init__(self, index: sqlite3.Connection) -> None:
        self._index = index

    def get(self, photo: int) -> bytes | None:
        query = "SELECT vector FROM vectors WHERE photo = ?"
        row = self._index.execute(query, (photo.to_bytes(8),)).fetchone()
        return row and row[0]

    def put(self, vectors: dict[int, bytes]) -> None:
        rows = [(photo.to_bytes(8), vector) for photo, vector in vectors.items()]
        with self._index:
            self._index.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)


@contextmanager
def open_vectors(kind: str) -> Iterator[Vectors]:
    """Opens the vectors of one `kind`, which must name all that decides them besides the photo."""
    path = cache_folder() / FOLDER / f"{kind}.sqlite"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(connect(path, "vectors (photo BLOB PRIMARY KEY, vector BLOB)")) as index:
            yield Vectors(index)
    except (OSError, sqlite3.OperationalError) as error:
        raise InputError(
            f"Cannot keep the photos' features in {path}: {error}. {REMEDY}"
        ) from error
