"""Checkpoints: one `.npz` file each, which is atomic, checksummed and easy to send to workers."""

import io
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf

from nin_keras.errors import InputError
from nin_keras.files import write_atomically
from nin_keras.logs import get_logger

log = get_logger(__name__)

FORMAT = 1
KEPT = 3
# A folder on another disk may hold other files too.
STEP_NAME = "step-" + "[0-9]" * 9


@dataclass
class Progress:
    """Where a run stands. The step also fixes the position in the data and its augmentation."""

    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)
    epoch_sums: dict[str, float] = field(default_factory=dict)
    """Of each metric, and of "steps" and "seconds", over the epoch so far."""


@dataclass(frozen=True)
class Checkpoint:
    progress: Progress
    values: list[np.ndarray]

    @classmethod
    def of(cls, progress: Progress, variables: Sequence[tf.Variable]) -> Self:
        return cls(progress, [variable.numpy() for variable in variables])

    def fits(self, variables: Sequence[tf.Variable]) -> bool:
        return [value.shape for value in self.values] == [tuple(v.shape) for v in variables]

    def restore_what_fits(self, variables: Sequence[tf.Variable]) -> None:
        """Sets the first variables, but for those that other classes have given another shape."""
        for variable, value in zip(variables, self.values, strict=False):
            if value.shape == tuple(variable.shape):
                variable.assign(value)

    def restore(self, variables: Sequence[tf.Variable]) -> Progress:
        if not self.fits(variables):
            raise InputError(
                "The newest checkpoint belongs to another network. "
                "Use a new `output_dir`, or start again with `overwrite`."
            )
        for variable, value in zip(variables, self.values, strict=True):
            variable.assign(value)
        return self.progress

    def to_bytes(self) -> bytes:
        # The count is there because damage to a zip's directory can hide entries without an error.
        facts = {"format": FORMAT, "arrays": len(self.values), "progress": asdict(self.progress)}
        header = np.frombuffer(json.dumps(facts).encode(), np.uint8)
        file = io.BytesIO()
        np.savez(file, *self.values, header=header)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            # NumPy stops reading where an array's header says, which may be before the checksum.
            if damaged := arrays.zip.testzip():
                raise ValueError(f"{damaged} fails its checksum")
            header = json.loads(arrays["header"].tobytes())
            if header["format"] > FORMAT:
                raise InputError("A newer nin-keras wrote this run's checkpoints. Upgrade it.")
            values = [arrays[f"arr_{index}"] for index in range(header["arrays"])]
        return cls(Progress(**header["progress"]), values)


class Checkpoints:
    """The last few checkpoints of a run. An old one goes only once a newer one is safe on disk."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def paths(self) -> list[Path]:
        return sorted(self.folder.glob(f"{STEP_NAME}.npz"))

    def save(self, checkpoint: Checkpoint) -> None:
        self._write(checkpoint)
        for old in self.paths()[:-KEPT]:
            old.unlink()

    def keep_only_newest(self) -> None:
        """Removes the older ones, if the newest reads back whole."""
        *older, newest = self.paths()
        if _read(newest):
            for path in (*older, *self.folder.glob(f"{STEP_NAME}.damaged")):
                path.unlink()

    def rewind(self) -> None:
        """Makes the newest one the only one, at step 0: weights from which to start again."""
        if newest := self.newest():
            self._write(Checkpoint(Progress(), newest.values))
            for path in self.paths()[1:]:
                path.unlink()

    def newest(self) -> Checkpoint | None:
        """The newest one that is whole. Damaged ones after it are renamed to `.damaged`."""
        damaged: list[Path] = []
        for path in reversed(self.paths()):
            if not (checkpoint := _read(path)):
                damaged.append(path)
                continue
            for skipped in damaged:
                skipped.replace(skipped.with_suffix(".damaged"))
            return checkpoint
        if damaged:
            raise InputError(
                f"Every checkpoint in {self.folder} is damaged. "
                "Restore one from a backup, or start again with `overwrite`."
            )
        return None

    def _write(self, checkpoint: Checkpoint) -> None:
        path = self.folder / f"step-{checkpoint.progress.step:09d}.npz"
        try:
            write_atomically(path, checkpoint.to_bytes())
        except OSError as error:
            raise InputError(
                f"Could not write {path}: {error.strerror}. Earlier checkpoints are intact: "
                "mend the cause and run the same command to resume."
            ) from error


def _read(path: Path) -> Checkpoint | None:
    content = path.read_bytes()
    try:
        return Checkpoint.from_bytes(content)
    except InputError:
        raise
    except Exception:  # zipfile and NumPy have a different error for each kind of damage
        log.warning("%s is damaged.", path)
        return None
