"""Exports a saved model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nin_keras.data import Dataset
from nin_keras.detection import libraries
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.detection.networks import Detector
from nin_keras.errors import InputError
from nin_keras.models.model_file import load_model
from tflite.detection.exporting import DetectorExport
from tflite.exporting import ExportResult, check_request, export, export_task
from trainers.inference.classifiers import Classifiers
from trainers.inference.paths import check_model_file, is_tflite
from trainers.runs.leakage import split_as_trained, warn_of_leakage
from trainers.tasks.datasets import open_dataset


def export_classifier(
    output: Path,
    seed: int,
    validation_fraction: float,
    data: str | Dataset | None = None,
    quantization: str | None = None,
    min_agreement: float | None = None,
    class_maps: bool = False,
    label_column: str | None = None,
    **naming: Any,
) -> ExportResult:
    check_request(output, quantization, min_agreement, has_data=data is not None)
    models, dataset = Classifiers(**naming), None
    classifier = models.only()
    if data is not None:
        dataset = open_dataset(data, validation_fraction, seed, label_column)
        dataset = split_as_trained(models.given, dataset, data)
        warn_of_leakage(models.given, dataset)
    return export(
        classifier,
        output,
        dataset,
        quantization=quantization,
        min_agreement=min_agreement,
        class_maps=class_maps,
        seed=seed,
    )


def export_saved_detector(
    model: Sequence[Path],
    data: str,
    output: Path,
    seed: int,
    validation_fraction: float,
    quantization: str | None = None,
    min_agreement: float | None = None,
) -> dict[str, Any]:
    libraries.require_extra()
    check_request(output, quantization, min_agreement, has_data=True)
    path, *others = model
    if others:
        raise InputError(f"This command takes one `model`, and received {len(model)}.")
    check_model_file(path)
    if is_tflite(path) or not isinstance(detector := load_model(path), Detector):
        raise InputError(
            f"`model={path}` is not the .keras file of a default detector. R-CNN has no TFLite "
            "file, and `python -m trainers.export` is for classifiers."
        )
    dataset = split_as_trained(model, load_detection_dataset(data, validation_fraction, seed))
    if not len(dataset.train):
        raise InputError(
            f"`data={data}` has no training photos to calibrate on. Give the data that the "
            "detector was trained on."
        )
    warn_of_leakage(model, dataset)
    task = DetectorExport(detector)
    return export_task(
        task, output, dataset, quantization=quantization, min_agreement=min_agreement, seed=seed
    ).to_json()
