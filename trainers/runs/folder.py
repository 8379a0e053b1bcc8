"""A run's folder: who may write to it, and whether a command starts, resumes or repeats a run."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

import filelock

from nin_keras.errors import InputError
from nin_keras.files import write_atomically
from trainers.engine.settings import differences
from trainers.recipes.recipe import Recipe

FORMAT = 1
FILES = ("model.keras", "model.tflite", "labels.txt", "report.html")
# metrics.json is removed first, since it marks the run as finished.
OUTPUTS = ("metrics.json", *FILES, "checkpoints", "logs")
RECORD_KEYS = {"format", "settings", "steps"}
LENGTH_SETTINGS = ("epochs", "max_steps")
DEFAULTS = {field.name: field.default for field in fields(Recipe) if field.default is not MISSING}
REMEDY = "Use another `output_dir`, or replace that run with `overwrite`."


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = filelock.FileLock(path / ".lock")

    def lock(self) -> None:
        """Keeps other runs out until `unlock` or the end of the process, however it ends."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"`output_dir={self.path}` is a file. Name a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another run is using {self.path}. Wait for it, or use another `output_dir`."
            ) from None

    def unlock(self) -> None:
        self._lock.release()

    def require_outside(self, weights: str | None) -> None:
        """Refuses starting weights that this run would delete or replace."""
        if not weights:
            return
        path = Path(weights).expanduser().resolve()
        if any(path.is_relative_to(self.path.resolve() / name) for name in OUTPUTS):
            raise InputError(
                f"`weights={weights}` is among the files that a run in {self.path} replaces. "
                "Use another `output_dir`."
            )

    def earlier_run(self) -> dict[str, Any] | None:
        """The record of a run that has left work here, if any. Refuses to lose another's files."""
        self._require_no_other_work()
        earlier = self.read("run.json")
        has_results = any((self.path / name).exists() for name in ("metrics.json", *FILES))
        return earlier if has_results or self._has_checkpoints() else None

    def require_continuation(
        self, earlier: Mapping[str, Any], settings: Mapping[str, Any], steps: int
    ) -> None:
        # A field that the recipe has gained since then was at its default.
        before = {name: DEFAULTS[name] for name in settings if name in DEFAULTS}
        before |= earlier["settings"]
        # Like the number of replicas, it only divides the same batch.
        before["accumulate"] = settings.get("accumulate")
        if steps >= earlier["steps"]:
            before |= {name: settings.get(name) for name in LENGTH_SETTINGS}
        if different := differences(before, settings):
            extends = "Only more epochs or steps may differ when a run goes on. "
            raise InputError(
                f"{self.path} holds a run with other settings (then → now):\n{different}\n"
                f"{extends if 'epochs' in settings else ''}{REMEDY}"
            )

    def finished(self, steps: int) -> dict[str, Any] | None:
        """The contents of metrics.json, if a run of this length has written all of its files."""
        metrics = self.read("metrics.json")
        if not metrics or metrics["steps"] != steps:
            return None
        if metrics["tflite"] and not metrics["tflite"]["passed"]:
            return None
        files = [name for name in FILES if metrics["tflite"] or name != "model.tflite"]
        return metrics if all((self.path / name).exists() for name in files) else None

    def begin(self, record: Mapping[str, Any], afresh: bool) -> None:
        """Makes the folder this run's. `record` has at least its "settings" and "steps"."""
        if afresh:
            self._require_no_other_work()
            self._clear()
        elif not self._has_checkpoints():
            raise InputError(f"The run in {self.path} has no checkpoints to go on from. {REMEDY}")
        for pattern in (".partial-*", "checkpoints/**/.partial-*"):
            for leftover in self.path.glob(pattern):
                leftover.unlink()
        self.write("run.json", record)

    def read(self, name: str) -> dict[str, Any] | None:
        path = self.path / name
        if not path.exists():
            return None
        try:
            document = json.loads(path.read_bytes())
            newer = document["format"] > FORMAT
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{path} is damaged, or is not from nin-keras. {REMEDY}") from None
        if newer:
            raise InputError(f"A newer nin-keras wrote {path}. Upgrade it.")
        return document

    def write(self, name: str, document: Mapping[str, Any]) -> dict[str, Any]:
        versioned = {"format": FORMAT, **document}
        write_atomically(self.path / name, json.dumps(versioned, indent=2) + "\n")
        return versioned

    def _has_checkpoints(self) -> bool:
        return any(self.path.glob("checkpoints/**/step-*.npz"))

    def _is_a_run(self) -> bool:
        """Other tools write a run.json too."""
        record = self.path / "run.json"
        try:
            return record.exists() and RECORD_KEYS.issubset(json.loads(record.read_bytes()))
        except (TypeError, ValueError):
            return self._has_checkpoints()

    def _require_no_other_work(self) -> None:
        """Even `overwrite` replaces only a run."""
        found = [name for name in ("run.json", *OUTPUTS) if (self.path / name).exists()]
        if found and not self._is_a_run():
            raise InputError(
                f"{self.path} is not a run's folder, and a run would replace its "
                f"{', '.join(found)}. Use another `output_dir`, or move them away."
            )

    def _clear(self) -> None:
        for path in (self.path / name for name in OUTPUTS):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
