"""Labels the frames of a video."""

from pathlib import Path

import numpy as np

from nin_keras.errors import InputError
from nin_keras.evaluation import Ensemble, rank
from tflite.predictor import Prediction
from trainers.inference.models import Models
from trainers.inference.videos import FrameModel
from trainers.tasks.classification.inference.classifiers import open_predictors

USUAL_FOLDER = Path("predictions")


def frame_classifier(
    models: Models, crops: int = 1, top: int = 5, maps: Path | None = None, min_score: float = 0.0
) -> FrameModel:
    if maps:
        raise InputError("`maps` is for photos. Drop it to label a video.")
    ensemble = Ensemble(open_predictors(models), crops=crops)
    names = ensemble.labels.names

    def label(frame: np.ndarray) -> list[Prediction]:
        best = zip(*(array.tolist() for array in rank(ensemble(frame), top)), strict=True)
        return [Prediction(names[i], score, i) for i, score in best if score >= min_score]

    return FrameModel(ensemble.labels, lambda frames: map(label, frames), USUAL_FOLDER)
