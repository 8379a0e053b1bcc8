"""The end of any run: its model's files, and what it tells the user."""

import hashlib
import logging
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras

from nin_keras import Labels
from nin_keras.data import Dataset
from nin_keras.detection.data.dataset import DetectionDataset
from nin_keras.errors import InputError
from nin_keras.files import atomic_path, write_atomically
from trainers.cli.command import Result
from trainers.runs.folder import REMEDY, RunFolder

log = logging.getLogger(__name__)

FINISHED = "This run is finished. More `epochs` extend it; `overwrite` repeats it."


@dataclass(frozen=True)
class FinishedRun(ABC):
    folder: Path
    metrics: dict[str, Any]
    is_chief: bool = True
    """Whether this process wrote the folder."""

    @abstractmethod
    def scores(self) -> str: ...

    def result(self) -> Result:
        phone = self.metrics["tflite"]
        passed = phone is None or phone["passed"]
        file = self.folder / "model.tflite"
        kept = f"; the earlier {file} is kept" if file.exists() else ""
        files = {
            "Keras model:": self.folder / "model.keras",
            "Phone model:": phone and (file if passed else f"below `min_agreement`{kept}"),
            "Report:": self.folder / "report.html",
        }
        lines = [f"{title:<14}{file}" for title, file in files.items() if file]
        where = lines if self.is_chief else ["The chief worker has the run's files."]
        text = "\n".join([self.scores(), *fp16_scores(phone or {}), *where])
        return Result(self.metrics, text, status=0 if passed else 1)


def fp16_scores(phone: Mapping[str, Any]) -> list[str]:
    """A line, if the file was run in FP16."""
    if phone.get("fp16_agreement") is None:
        return []
    accuracy = f"mAP {phone['fp16_map50']:.3f} at 0.5, " if "fp16_map50" in phone else ""
    return [f"In FP16:      {accuracy}agreement {phone['fp16_agreement']:.1%}, as on a phone's GPU"]


def check_finished_file(folder: RunFolder, phone: Mapping[str, Any], least: float | None) -> None:
    """Judges a finished run's file by its record, so that a stricter gate never costs the file."""
    if "fp16_agreement" not in phone:
        log.warning(
            f"An earlier release exported {folder.path / 'model.tflite'}, and it may give wrong "
            "answers on a phone's GPU. Give the run's model.keras to `python -m trainers.export`, "
            "or a detector's to `python -m trainers.detector export`."
        )
    if phone["agreement"] < (least or 0):
        raise InputError(
            f"The run in {folder.path} is finished, and its file's agreement is "
            f"{phone['agreement']:.1%}, below `min_agreement={least:g}`. {REMEDY}"
        )


def phone_costs(phone: Mapping[str, Any]) -> str:
    size, latency = phone["size_bytes"] / 1e6, phone["latency_ms"]
    return f"{phone['quantization']}, {size:.2f} MB, {latency:.2f} ms on this machine"


def save_model(folder: RunFolder, model: keras.Model, labels: Labels, steps: int) -> None:
    path = folder.path / "model.keras"
    with atomic_path(path) as scratch:
        model.save(scratch)
        if not (
            _earlier_export(folder, steps) or _weights_digest(scratch) == _weights_digest(path)
        ):
            # If the new export fails, a file of other weights must not pass for it.
            (folder.path / "model.tflite").unlink(missing_ok=True)
    write_atomically(folder.path / "labels.txt", "".join(f"{name}\n" for name in labels.names))


def write_results(
    folder: RunFolder, metrics: dict[str, Any], write_report: Callable[..., None]
) -> dict[str, Any]:
    """Writes the report and metrics.json, which describe the model.tflite that the folder has.

    Returns `metrics`, which describes this export even if it failed and an earlier file was kept.
    """
    failed = metrics["tflite"] and not metrics["tflite"]["passed"]
    kept = failed and _earlier_export(folder, metrics["steps"])
    stored = metrics | {"tflite": kept} if kept else metrics
    write_report(folder.path / "report.html", title=folder.path.resolve().name, metrics=stored)
    return folder.write("metrics.json", stored) | metrics


def _earlier_export(folder: RunFolder, steps: int) -> dict[str, Any] | None:
    """The record of the folder's model.tflite, if that was made after the same steps."""
    earlier = folder.read("metrics.json") or {}
    is_current = earlier.get("steps") == steps and (folder.path / "model.tflite").exists()
    return earlier["tflite"] if is_current else None


def _weights_digest(path: Path) -> bytes | None:
    """The rest of a .keras file holds the time of saving."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open("model.weights.h5") as weights:
            return hashlib.sha256(weights.read()).digest()
    except (OSError, KeyError, zipfile.BadZipFile):
        return None


def describe_data(
    dataset: Dataset | DetectionDataset, source: str, validation_fraction: float
) -> dict[str, Any]:
    path = Path(source).expanduser()
    return {
        "source": str(path.resolve()) if path.exists() else source,
        "validation_fraction": validation_fraction,
        "classes": len(dataset.labels),
        "train_images": len(dataset.train),
        "validation_images": len(dataset.validation),
        "left_out": [str(file) for file in dataset.left_out],
    }
