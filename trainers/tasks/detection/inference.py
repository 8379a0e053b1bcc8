"""Opens `Models` as detectors, to score or export them."""

from pathlib import Path
from statistics import fmean
from typing import Any

from nin_keras.data import Dataset
from nin_keras.detection import libraries, scoring
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.detection.networks import Detector
from nin_keras.detection.predictors import RCNN, BoxPredictor, FusedDetectors, KerasDetector
from nin_keras.detection.suppression import USUAL_MIN_SCORE
from nin_keras.errors import InputError
from tflite.detection.exporting import DetectorExport
from tflite.detection.raw_exporting import RawDetectorExport
from tflite.detection.runtime import TFLiteDetector
from tflite.interpreter import read_file
from tflite.task_metadata import read_metadata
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


def own_min_score(models: Models) -> float:
    """Returns the threshold that the model recommends. An ensemble averages, as it does scores."""
    thresholds = (
        read_metadata(read_file(model), str(model)).details.get("min_score")
        if isinstance(model, Path)
        else getattr(model, "min_score", None)
        for model in models.opened
    )
    return fmean(USUAL_MIN_SCORE if each is None else each for each in thresholds)


def score_detectors(models: Models, dataset: Dataset) -> Result:
    predictor = open_detectors(models, cached=True)
    scores = scoring.evaluate(predictor, dataset.validation, dataset.labels).to_json()
    return Result(scores, "\n".join(score_lines(scores)))


def export_task(
    models: Models, raw_boxes: bool = False, min_score: float | None = None
) -> DetectorExport:
    libraries.require_extra()
    if not isinstance(model := models.only_keras(), Detector):
        raise InputError("R-CNN has no TFLite file, since selective search cannot run in one.")
    return (RawDetectorExport if raw_boxes else DetectorExport)(model, min_score)
