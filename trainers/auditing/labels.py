"""Judges each photo's label by the features of the other photos."""

import numpy as np
from scipy.special import softmax
from scipy.stats import median_abs_deviation

from trainers.auditing.findings import Doubt
from trainers.tasks.classification.probe import out_of_fold_logits

# The vote's time grows with the square of the photos, and a vote among only some is no help.
MOST_VOTERS = 10_000
TEMPERATURE = 0.05
SMOOTHING = 0.25
OUTLIER_DEVIATIONS = 2.5
LEAST_DEVIATION = 1e-3  # or rounding alone would make outliers among photos that are all alike


def suspects(
    features: np.ndarray, targets: np.ndarray, groups: np.ndarray, seed: int
) -> list[Doubt]:
    """The photos that a probe and their nearest neighbours together put in another class.

    Neither sees the photo's own copies, which have its number in `groups`.
    """
    logits = out_of_fold_logits(_unit(features), targets, int(targets.max()) + 1, seed, groups)
    if len(targets) <= MOST_VOTERS:
        logits = (logits + _neighbours_logits(features, targets, groups)) / 2
    own = np.arange(len(targets)), targets
    doubts, suggested = 1 - softmax(logits.astype(float), axis=1)[own], logits.argmax(1)
    found = np.flatnonzero(logits.max(1) > logits[own]).tolist()
    return [Doubt(photo, float(doubts[photo]), int(suggested[photo])) for photo in found]


def _neighbours_logits(features: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The logarithm of each class's share of a vote in which nearer photos count for more."""
    directions, sizes = _unit(features - features.mean(0)), np.bincount(targets)
    # As in the probe, a large class weighs no more than a small one.
    ballots = np.diag(1 / np.maximum(sizes, 1)).astype(np.float32)[targets]
    votes = np.empty_like(ballots)
    for rows in np.array_split(np.arange(len(targets)), len(targets) // 500 + 1):
        weights = np.exp(directions[rows] @ directions.T / TEMPERATURE)
        votes[rows] = (weights * (groups[rows, None] != groups)) @ ballots
    shares = votes / np.maximum(votes.sum(1, keepdims=True), 1e-30)
    return np.log(shares + SMOOTHING / len(sizes))


def outliers(features: np.ndarray, targets: np.ndarray) -> list[Doubt]:
    """The photos whose cosine with the rest of their class is unusually low."""
    shortfalls = np.empty(len(targets))
    for target in np.unique(targets):
        members = _unit(features[targets == target])
        cosines = (members * _unit(members.sum(0) - members)).sum(1)
        shortfalls[targets == target] = np.median(cosines) - cosines
    # One deviation for all classes, since a small class cannot give its own.
    scores = shortfalls / max(median_abs_deviation(shortfalls, scale="normal"), LEAST_DEVIATION)
    found = np.flatnonzero(scores > OUTLIER_DEVIATIONS).tolist()
    return [Doubt(photo, float(scores[photo])) for photo in found]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
