"""Labels the frames of a video."""

from functools import partial
from pathlib import Path

import numpy as np

from nin_keras.errors import InputError
from nin_keras.evaluation import Ensemble, rank
from nin_keras.evaluation.objectives import objective_of
from tflite.predictor import Prediction
from trainers.inference.models import Models
from trainers.inference.videos import FrameModel
from trainers.tasks.classification.inference.classifiers import listing, open_predictors

USUAL_FOLDER = Path("predictions")


def frame_classifier(
    models: Models,
    crops: int = 1,
    top: int | None = None,
    maps: Path | None = None,
    min_score: float | None = None,
) -> FrameModel:
    if maps:
        raise InputError("`maps` is for photos. Drop it to label a video.")
    ensemble = Ensemble(open_predictors(models), crops=crops)
    names, own = ensemble.labels.names, objective_of(ensemble.labels).min_score
    count, least = listing(ensemble.labels, top, min_score)

    def label(frame: np.ndarray) -> list[Prediction]:
        best = zip(*(array.tolist() for array in rank(ensemble(frame), count)), strict=True)
        return [Prediction(names[i], score, i) for i, score in best if score >= least]

    return FrameModel(
        ensemble.labels, partial(map, label), USUAL_FOLDER, 1 if own is None else None
    )
