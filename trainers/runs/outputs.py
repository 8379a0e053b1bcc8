"""The end of any run: its model's files, its report and metrics.json."""

import hashlib
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras

from nin_keras import Labels
from nin_keras.data import Dataset
from nin_keras.errors import InputError
from nin_keras.files import atomic_path, write_atomically
from nin_keras.logs import WarningLog, get_logger
from trainers.options.run import RunOptions
from trainers.runs.folder import REMEDY, RunFolder

log = get_logger(__name__)


@dataclass(frozen=True)
class Outputs:
    """What a job has to show."""

    model: keras.Model
    """In float32 and free of the strategy, so that it runs the same anywhere."""
    labels: Labels
    scores: dict[str, Any]
    export: Callable[[Path], dict[str, Any]] | None
    """Writes the TFLite file if it passes, and gives its record."""
    report: Callable[..., None]
    """Takes the path, `title` and `metrics`, and hands them on to `write_page`."""
    data: dict[str, Any] = field(default_factory=dict)
    """More for that part of metrics.json."""
    extra: dict[str, Any] = field(default_factory=dict)
    """More for its top level."""


def write_outputs(
    folder: RunFolder,
    outputs: Outputs,
    facts: Mapping[str, Any],
    warnings: WarningLog,
    dataset: Dataset | None = None,
) -> dict[str, Any]:
    """Returns the metrics of this export. If it failed, the folder may keep an earlier one's.

    Args:
        dataset: The report shows some of its training photos, whatever the task.
    """
    tflite_file, earlier = folder.path / "model.tflite", folder.export_after(facts["steps"])
    with atomic_path(path := folder.path / "model.keras") as scratch:
        outputs.model.save(scratch)
        if not earlier and _weights_digest(scratch) != _weights_digest(path):
            # If the new export fails, a file of other weights must not pass for it.
            tflite_file.unlink(missing_ok=True)
    write_atomically(folder.path / "labels.txt", outputs.labels.as_lines())
    tflite = outputs.export(tflite_file) if outputs.export else None
    metrics = {
        **facts,
        "parameters": outputs.model.count_params(),
        "keras": outputs.scores,
        "tflite": tflite,
        **outputs.extra,
    }
    stored = metrics if tflite and tflite["passed"] else metrics | {"tflite": earlier or tflite}
    if earlier and stored["tflite"] is earlier:
        warnings.add(earlier.get("warnings", ()))
    # Making the report may itself cause a warning.
    while stored.get("warnings") != warnings.messages:
        stored["warnings"] = metrics["warnings"] = list(warnings.messages)
        title, shown = folder.path.resolve().name, stored | {"dataset": dataset}
        outputs.report(folder.path / "report.html", title=title, metrics=shown)
    return folder.write("metrics.json", stored) | (metrics if tflite else {})


def check_finished_file(folder: RunFolder, tflite: Mapping[str, Any], least: float | None) -> None:
    """Judges a finished run's file by its record, so that a stricter threshold never costs it."""
    if "fp16_agreement" not in tflite:
        log.warning(
            f"An earlier release exported {folder.path / 'model.tflite'}, and it may give wrong "
            "answers on a phone's GPU. Give the run's model.keras to `python -m trainers.export`."
        )
    if tflite["agreement"] < (least or 0):
        raise InputError(
            f"The run in {folder.path} is finished, and its file's agreement is "
            f"{tflite['agreement']:.1%}, below `min_agreement={least:g}`. {REMEDY}"
        )


def describe_data(dataset: Dataset, options: RunOptions) -> dict[str, Any]:
    path = Path(options.source)
    is_path = isinstance(options.data, str) and path.exists()
    return {
        "source": str(path.resolve()) if is_path else options.source,
        "validation_fraction": options.validation_fraction,
        "classes": len(dataset.labels),
        "train_images": len(dataset.train),
        "validation_images": len(dataset.validation),
        "left_out": [str(file) for file in dataset.left_out],
    }


def _weights_digest(path: Path) -> bytes | None:
    """Hashes only the weights, since the rest of a .keras file holds the time of saving."""
    try:
        with zipfile.ZipFile(path) as archive:
            return hashlib.sha256(archive.read("model.weights.h5")).digest()
    except (OSError, KeyError, zipfile.BadZipFile):
        return None
