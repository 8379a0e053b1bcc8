"""A run's folder: who may write to it, and whether a command starts, resumes or repeats a run."""

import json
import os
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock

from nin_keras.errors import InputError
from nin_keras.files import write_atomically
from nin_keras.logs import get_logger
from nin_keras.own_files import RUN_KEYS
from tflite.interpreter import Runner, read_file
from trainers.engine.checkpoints import Checkpoint, Checkpoints
from trainers.options.config_file import CONFIG, START
from trainers.options.run import RunOptions
from trainers.runs import clearing

log = get_logger(__name__)

FORMAT = 1
SPLIT, TEACHER = "split.npz", "teacher.npz"
FILES = ("model.keras", "model.tflite", "labels.txt", "report.html")
# metrics.json is removed first, since it marks the run as finished. A run may be started from
# CONFIG and START, so `overwrite` leaves those until it writes its own.
RESULTS = ("metrics.json", *FILES, SPLIT, TEACHER)
FOLDERS = ("checkpoints", "logs")
OUTPUTS = (*RESULTS, *FOLDERS)
METRICS_KEYS = {*RUN_KEYS, "seconds", "history", "data", "parameters", "keras", "tflite"}
EXPORT_KEYS = {"quantization", "passed", "agreement", "images", "size_bytes", "latency_ms"}
REMEDY = "Use another `output_dir`, or replace that run with `overwrite`."


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = filelock.FileLock(path / ".lock")
        self._phases: Sequence[str] = ()

    def lock(self) -> None:
        """Keeps other runs out until `close` or the end of the process, however it ends."""
        if os.path.lexists(self.path) and not self.path.is_dir():
            kind = "a file" if self.path.exists() else "a link to nothing"
            raise InputError(f"`output_dir={self.path}` is {kind}. Name a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another run is using {self.path}. Wait for it, or use another `output_dir`."
            ) from None

    def close(self) -> None:
        self._lock.release()

    def require_outside(self, options: RunOptions) -> None:
        """Refuses a starting model or weights that this run would delete or replace."""
        for name in ("weights", "model", "teacher"):
            given = getattr(options, name)
            if not isinstance(given, str | Path):
                continue
            # Either a link or its target may be the run's.
            paths = Path(given).resolve(), Path(given).parent.resolve() / Path(given).name
            if any(p.is_relative_to(self.path.resolve() / own) for p in paths for own in OUTPUTS):
                raise InputError(
                    f"`{name}={given}` is among the files that a run in {self.path} replaces. "
                    "Use another `output_dir`."
                )

    def is_a_run(self) -> bool:
        """Returns whether the folder has our run.json. Other tools write one too."""
        record = self.path / "run.json"
        try:
            return record.exists() and RUN_KEYS.issubset(json.loads(record.read_bytes()))
        except (TypeError, ValueError):
            return bool(self._checkpoints())

    def earlier_run(self) -> dict[str, Any] | None:
        """The record of a run that has left work here, if any. Refuses to lose another's files."""
        self._require_no_other_work()
        earlier = self.read("run.json")
        has_results = any((self.path / name).exists() for name in ("metrics.json", *FILES))
        return earlier if has_results or self._checkpoints() else None

    def finished(self, steps: int) -> dict[str, Any] | None:
        """The contents of metrics.json, if a run of this length has all of its files whole."""
        if not (metrics := self._metrics()):
            return None
        selection, tflite = metrics.get("selection", {}), metrics["tflite"]
        planned = selection["planned_steps"] if selection.get("stopped_early") else metrics["steps"]
        if planned != steps or (tflite and not tflite["passed"]):
            return None
        files = [name for name in FILES if tflite or name != "model.tflite"]
        return metrics if all(map(self._is_whole, files)) else None

    def newest_checkpoint(self) -> Checkpoint | None:
        """Returns that of a run with one phase."""
        return Checkpoints(self.path / "checkpoints").newest()

    def export_after(self, steps: int) -> dict[str, Any] | None:
        """The record of the folder's model.tflite, if that was made after so many steps."""
        metrics = self._metrics() or {}
        is_current = metrics.get("steps") == steps and self._is_whole("model.tflite")
        return metrics["tflite"] if is_current else None

    def begin(self, afresh: bool, phases: Sequence[str] = ()) -> None:
        """Makes the folder this run's, which then writes run.json."""
        self._phases = phases
        self._require_usable_folders()
        if afresh:
            self._require_no_other_work()
            self._clear()
        elif not self._checkpoints():
            raise InputError(f"The run in {self.path} has no checkpoints to go on from. {REMEDY}")
        for folder in (self.path, *self._folders("checkpoints")):
            for leftover in folder.glob(".partial-*"):
                leftover.unlink()

    def rewind(self) -> None:
        """Keeps only the weights of the run so far, as a start."""
        (self.path / "metrics.json").unlink(missing_ok=True)
        for checkpoints in self._checkpoints():
            checkpoints.rewind()

    def write_config(self, text: str) -> None:
        write_atomically(self.path / CONFIG, text.encode(errors="backslashreplace"))

    def prune_checkpoints(self, steps: int) -> None:
        """Keeps the newest of each phase, unless the run had finished at `steps` before."""
        if (self.read("metrics.json") or {}).get("steps") != steps:
            for checkpoints in self._checkpoints():
                checkpoints.keep_only_newest()

    def remove_checkpoints(self) -> None:
        clearing.remove_together(clearing.checkpoint_files(self._folders("checkpoints")))
        clearing.remove_if_empty(self._folders("checkpoints"))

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

    def _metrics(self) -> dict[str, Any] | None:
        """Reads metrics.json. An incomplete one counts as none, and is then made again."""
        metrics = self.read("metrics.json") or {}
        whole = METRICS_KEYS.issubset(metrics) and EXPORT_KEYS.issubset(
            metrics["tflite"] or EXPORT_KEYS
        )
        return metrics if whole else None

    def _is_whole(self, name: str) -> bool:
        if not (path := self.path / name).exists():
            return False
        try:
            if name == "model.tflite":
                Runner(read_file(path))
            elif name == "model.keras":
                with zipfile.ZipFile(path) as archive:
                    if archive.testzip():
                        raise zipfile.BadZipFile
        except (InputError, zipfile.BadZipFile, EOFError):
            log.warning("%s is damaged.", path)
            return False
        return True

    def _folders(self, name: str) -> list[Path]:
        """Returns checkpoints/ or logs/, and its folder for each phase. Others are the user's."""
        phases = set(self._phases)
        with suppress(InputError, LookupError, TypeError):
            recorded = (self.read("run.json") or {})["settings"]["stages"]
            phases.update(filter(str.isidentifier, recorded))
        return [self.path / name, *(self.path / name / phase for phase in sorted(phases))]

    def _checkpoints(self) -> list[Checkpoints]:
        phases = map(Checkpoints, self._folders("checkpoints"))
        return [checkpoints for checkpoints in phases if checkpoints.paths()]

    def _require_usable_folders(self) -> None:
        for name in FOLDERS:
            clearing.require_usable(self._folders(name))
        link = self.path / "checkpoints"
        owner = (target := link.resolve()).parent
        is_elsewhere = target.name == link.name and owner != self.path.resolve()
        if is_elsewhere and RunFolder(owner).is_a_run():
            raise InputError(f"{link} is a link to the checkpoints of {owner}. Remove the link.")

    def _require_no_other_work(self) -> None:
        """Refuses files with a run's names that are no run's. Even `overwrite` keeps those."""
        names = ("run.json", CONFIG, START, *OUTPUTS)
        found = [name for name in names if os.path.lexists(self.path / name)]
        if found and not self.is_a_run():
            raise InputError(
                f"{self.path} is not a run's folder, and a run would replace its "
                f"{', '.join(found)}. Use another `output_dir`, or move them away."
            )

    def _clear(self) -> None:
        results = [self.path / name for name in RESULTS]
        checkpoints, logs = map(self._folders, FOLDERS)
        progress = clearing.checkpoint_files(checkpoints) + clearing.event_files(logs)
        clearing.remove_together(results + progress)
        clearing.remove_if_empty(checkpoints + logs)
