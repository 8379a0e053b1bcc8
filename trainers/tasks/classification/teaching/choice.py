"""Chooses, by cross-validation, whose features tell a data set's classes apart best."""

from collections.abc import Sequence
from typing import NamedTuple

from nin_keras.data import Split
from nin_keras.data.copies import copy_groups
from nin_keras.evaluation.objectives import objective_of
from nin_keras.labels import Labels
from trainers.tasks.classification.probe import out_of_fold_logits
from trainers.tasks.classification.teaching.features import Extractor, Features

PHOTOS_FOR_CHOICE = 1_000


class Trial(NamedTuple):
    features: Features
    score: float
    """The objective's first metric, on photos that the probe had not seen."""
    loss: float


def ranked(
    extractors: Sequence[Extractor], photos: Split, labels: Labels, seed: int
) -> list[Trial]:
    """Tries each network's features, and all of them together. The best comes first."""
    photos, objective = photos.sample(PHOTOS_FOR_CHOICE, seed), objective_of(labels)
    choices = [[each] for each in extractors] + [list(extractors)] * (len(extractors) > 1)
    groups, trials = copy_groups(photos), []
    for features in map(Features, choices):
        inputs, targets = features(photos), photos.targets
        logits = out_of_fold_logits(inputs, targets, len(labels), seed, groups, objective)
        score = objective.score(objective.marks(targets, logits, logits=True))[objective.key]
        trials.append(Trial(features, score, -score))
    return sorted(trials, key=lambda trial: trial.loss)
