"""Opens `Models` as detectors, to score or export them."""

from pathlib import Path
from typing import Any

from nin_keras.data import Dataset
from nin_keras.detection import libraries, scoring
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.detection.networks import Detector
from nin_keras.detection.predictors import RCNN, BoxPredictor, FusedDetectors, KerasDetector
from nin_keras.errors import InputError
from tflite.detection.exporting import DetectorExport
from tflite.detection.runtime import TFLiteDetector
from trainers.inference.models import Models
from trainers.report.result import Result
from trainers.tasks.detection.summary import score_lines


def open_dataset(
    data: Any, validation_fraction: float | None, seed: int, **reading: Any
) -> Dataset:
    if not isinstance(data, str):
        raise InputError("A detector's `data` must be the path of photos with boxes.")
    return load_detection_dataset(data, validation_fraction, seed, **reading)


def open_detectors(models: Models, cached: bool) -> BoxPredictor:
    """Returns one predictor. R-CNN's networks average each region's answers, and others boxes.

    Args:
        cached: Whether R-CNN keeps each photo's regions on disk.
    """
    libraries.require_extra()
    members: list[BoxPredictor] = []
    networks: list[Any] = []
    for model in models.opened:
        if isinstance(model, Path):
            members.append(TFLiteDetector(model))
        elif isinstance(model, Detector):
            members.append(KerasDetector(model))
        else:
            networks.append(model)
    if networks:
        libraries.opencv_segmentation()
        members.append(RCNN(networks, cached))
    return FusedDetectors(members) if len(members) > 1 else members[0]


def score_detectors(models: Models, dataset: Dataset) -> Result:
    predictor = open_detectors(models, cached=True)
    scores = scoring.evaluate(predictor, dataset.validation, dataset.labels).to_json()
    return Result(scores, "\n".join(score_lines(scores)))


def export_task(models: Models) -> DetectorExport:
    libraries.require_extra()
    if not isinstance(model := models.only_keras(), Detector):
        raise InputError("R-CNN has no TFLite file, since selective search cannot run in one.")
    return DetectorExport(model)
