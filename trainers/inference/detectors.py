"""Opens the detectors that `model` names."""

from collections.abc import Sequence
from pathlib import Path

from nin_keras.detection import libraries
from nin_keras.detection.fusion import FusedDetectors
from nin_keras.detection.networks import Detector, RegionClassifier
from nin_keras.detection.predictors import RCNN, BoxPredictor, KerasDetector
from nin_keras.errors import InputError
from nin_keras.models.model_file import load_model
from tflite.detection.runtime import TFLiteDetector
from trainers.inference.paths import check_model_file, is_tflite


def open_detectors(paths: Sequence[Path], cached: bool) -> BoxPredictor:
    """R-CNN's networks average their answers for each region, and other detectors their boxes.

    Args:
        cached: Whether R-CNN keeps each photo's regions on disk.
    """
    libraries.require_extra()
    members: list[BoxPredictor] = []
    networks = []
    for path in paths:
        check_model_file(path)
        if is_tflite(path):
            members.append(TFLiteDetector(path))
        elif isinstance(model := load_model(path), Detector):
            members.append(KerasDetector(model))
        elif isinstance(model, RegionClassifier):
            networks.append(model)
        else:
            raise InputError(
                f"{path} is not a detector from `python -m trainers.detector train`. For a "
                "classifier, use `python -m trainers.evaluate` or `predict`."
            )
    if networks:
        libraries.opencv_segmentation()
        members.append(RCNN(networks, cached))
    return FusedDetectors(members) if len(members) > 1 else members[0]
