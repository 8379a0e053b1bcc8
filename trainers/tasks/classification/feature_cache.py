"""Feature maps in a temporary file, so that memory does not grow with the number of photos."""

import math
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from nin_keras.errors import InputError
from nin_keras.files import cache_folder

DTYPE = np.dtype(np.float16)


class FeatureCache:
    """Maps of one shape, and their targets. The file goes even if the process is killed."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape = tuple(shape)
        self.targets = np.zeros(0, np.int32)
        self._lock = threading.Lock()
        with _explaining_disk_errors():
            # The system's temporary folder may be in memory.
            cache_folder().mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, maps: np.ndarray, targets: np.ndarray) -> None:
        with self._lock, _explaining_disk_errors():
            self._file.seek(0, os.SEEK_END)
            self._file.write(np.ascontiguousarray(maps, DTYPE).data)
            self._file.flush()
        earlier = self.targets.reshape(-1, *targets.shape[1:])
        self.targets = np.concatenate([earlier, targets], dtype=targets.dtype, casting="unsafe")

    def read(self, rows: np.ndarray) -> np.ndarray:
        # Not through a memory map, whose pages would count as the process's memory.
        maps = np.empty((len(rows), *self.shape), DTYPE)
        with self._lock:
            for row, target in zip(rows.tolist(), maps, strict=True):
                self._file.seek(row * math.prod(self.shape) * DTYPE.itemsize)
                self._file.readinto(target.data)
        return maps

    def batches(self, rows: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start in range(0, len(rows), size):
            yield self.read(batch := rows[start : start + size]), self.targets[batch]


@contextmanager
def _explaining_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Could not keep the photos' features in {cache_folder()}: {error.strerror}. Make room "
            "there, name another folder in NIN_KERAS_CACHE, or use `cached_views=0`."
        ) from error
