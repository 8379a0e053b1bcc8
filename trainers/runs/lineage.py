"""From a model to the run that made it, and to the photos that it was trained on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import keras

from nin_keras.data import Dataset
from nin_keras.errors import InputError
from trainers.options.config_file import START
from trainers.runs.folder import SPLIT, RunFolder
from trainers.runs.plan import data_setting
from trainers.runs.split_record import SplitRecord

FOLDERS: WeakKeyDictionary[keras.Model, Path] = WeakKeyDictionary()
"""Where each model that a run returned to Python was trained."""


@dataclass(frozen=True)
class Origin:
    """The run that a model came from."""

    folder: Path
    settings: dict[str, Any]
    data: dict[str, Any]
    """That part of metrics.json, if the run got so far."""

    @classmethod
    def of(cls, model: Any) -> Self | None:
        """Finds a model's run. A file's is the folder that it lies in, so a moved one has none."""
        if isinstance(model, keras.Model):
            path = FOLDERS.get(model)
        elif isinstance(model, str | Path) and Path(model).is_file() and Path(model).name != START:
            path = Path(model).resolve().parent
            if not RunFolder(path).is_a_run():  # the run's file may be a link to another disk
                path = Path(model).parent.resolve()
        else:
            return None
        if not path or not (folder := RunFolder(path)).is_a_run():
            return None
        try:
            run = folder.read("run.json") or {}
            return cls(path, run["settings"], (folder.read("metrics.json") or {}).get("data", {}))
        except InputError:
            return cls(path, {}, {})

    def was_trained_on(self, dataset: Dataset) -> bool:
        """Whether these are the run's own photos, labels and split."""
        return bool(data_setting(dataset) == self.settings.get("data"))

    def was_split_by(self, fraction: float, seed: int) -> bool:
        return (fraction, seed) == (self.data.get("validation_fraction"), self.settings.get("seed"))

    def record(self, dataset: Dataset) -> SplitRecord:
        """Returns the run's record. If it has none, only `dataset` can show what it trained on."""
        if stored := SplitRecord.read(self.folder / SPLIT):
            return stored
        return SplitRecord.of(dataset) if self.was_trained_on(dataset) else SplitRecord.unknown()
