"""A teacher's answers for the photos that a run trains on, and their file in the run's folder."""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from nin_keras.data.dataset import Split, pixel_hashes
from nin_keras.errors import InputError
from nin_keras.logs import get_logger

log = get_logger(__name__)

FORMAT = 1
DTYPE = np.float16


@dataclass(frozen=True)
class Lesson:
    photos: np.ndarray
    """The hash of each one's pixels."""
    logits: np.ndarray
    """A row for each photo, in the data's order of classes."""
    record: dict[str, Any]
    """Who the teacher is and what it did, for metrics.json."""
    made_for: dict[str, Any]
    """The run's settings that decided all this."""

    def covers(self, split: Split) -> np.ndarray:
        return np.isin(pixel_hashes(split), self.photos)

    def logits_of(self, split: Split) -> np.ndarray:
        order = np.argsort(self.photos, kind="stable")
        return self.logits[order[np.searchsorted(self.photos, pixel_hashes(split), sorter=order)]]

    def to_bytes(self) -> bytes:
        notes = json.dumps({"record": self.record, "made_for": self.made_for})
        content, logits = io.BytesIO(), self.logits.astype(DTYPE)
        np.savez(content, format=FORMAT, photos=self.photos, logits=logits, notes=notes)
        return content.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            if arrays["format"] > FORMAT:
                raise InputError("A newer nin-keras wrote this run's teacher.npz. Upgrade it.")
            return cls(arrays["photos"], arrays["logits"], **json.loads(str(arrays["notes"])))

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """Returns the lesson, or None if the file is missing or damaged."""
        if not path.is_file():
            return None
        try:
            return cls.from_bytes(path.read_bytes())
        except InputError:
            raise
        except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
            log.warning(f"{path} is damaged, so the teacher labels the photos again.")
            return None
