"""Chooses, by cross-validation, whose features tell a data set's classes apart best."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nin_keras.data import Split
from nin_keras.data.copies import copy_groups
from nin_keras.evaluation.objectives import objective_of
from nin_keras.evaluation.objectives.objective import Calibration
from nin_keras.labels import Labels
from trainers.tasks.classification.probe import out_of_fold_logits
from trainers.tasks.classification.teaching.features import Extractor, Features

PHOTOS_FOR_CHOICE = 1_000
FEWEST_TO_JUDGE = 8
# A probe is regularised, so it is too unsure, usually by about this factor on its logits.
USUAL_GAIN = 2.5


class Trial(NamedTuple):
    features: Features
    score: float
    """The objective's first metric, on photos that the probe had not seen."""
    loss: float
    """Of the calibrated scores. On a few photos it is far steadier than the metric."""
    calibration: Calibration
    photos: int
    """How many it was judged on."""


def ranked(
    extractors: Sequence[Extractor], photos: Split, labels: Labels, seed: int
) -> list[Trial]:
    """Tries each network's features, and all of them together. The best comes first.

    With too few photos to judge by, they stay in that order.
    """
    photos, objective = photos.sample(PHOTOS_FOR_CHOICE, seed), objective_of(labels)
    choices = [[each] for each in extractors] + [list(extractors)] * (len(extractors) > 1)
    groups, strata, trials = copy_groups(photos), photos.truth.strata(), []
    # No probe can know the class of that class's only photo.
    different = np.bincount(np.unique(np.column_stack([strata, groups]), axis=0)[:, 0])
    judged = different[strata] > 1
    if judged.sum() < FEWEST_TO_JUDGE:
        usual = Calibration(USUAL_GAIN, 0.0, {})
        return [Trial(Features(each), 0.0, 0.0, usual, 0) for each in choices]
    for features in map(Features, choices):
        inputs, targets = features(photos), photos.targets
        logits = out_of_fold_logits(inputs, targets, len(labels), seed, groups, objective)
        logits, targets = logits[judged], targets[judged]
        score = objective.score(objective.marks(targets, logits, logits=True))[objective.key]
        gain, shift, _ = calibration = objective.calibration(logits, targets)
        loss = objective.log_loss(logits * gain + shift, targets)
        trials.append(Trial(features, score, loss, calibration, len(targets)))
    return sorted(trials, key=lambda trial: trial.loss)
