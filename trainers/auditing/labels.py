"""Judges the label of each photo or object by the features of the others."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import median_abs_deviation

from nin_keras.evaluation.objectives import MULTI_LABEL
from trainers.auditing.findings import Doubt
from trainers.tasks.classification.probe import out_of_fold_logits

# The vote's time grows with the square of the photos, and a vote among only some is no help.
MOST_VOTERS = 10_000
TEMPERATURE = 0.05
SMOOTHING = 0.25
# Objects and labels are far more uneven than classes of photos. With no prior, many of the common
# ones would be doubted, and with a full one most of the rare ones.
UNEVEN_PRIOR = 0.5
# Above a half, since a photo has a chance of a false alarm with each label.
LEAST_DOUBT_OF_LABEL = 0.7
OUTLIER_DEVIATIONS = 2.5
LEAST_DEVIATION = 1e-3  # or rounding alone would make outliers among photos that are all alike


def suspects(
    features: np.ndarray, targets: np.ndarray, groups: np.ndarray, seed: int, prior: float = 0.0
) -> list[Doubt]:
    """The subjects that a probe and their nearest neighbours together put in another class.

    Args:
        groups: A number from 0 for each subject. None is judged by those that share its number.
        prior: How much a class's size counts in its favour: from 0, not at all, to 1, in full.
    """
    sizes = np.maximum(np.bincount(targets), 1)
    logits = out_of_fold_logits(_unit(features), targets, len(sizes), seed, groups)
    if len(targets) <= MOST_VOTERS:
        # As in the probe, a large class weighs no more than a small one.
        logits = (logits + _vote(features, np.diag(1 / sizes)[targets], groups)) / 2
    logits = logits + prior * np.log(sizes)
    own = np.arange(len(targets)), targets
    doubts, suggested = 1 - softmax(logits.astype(float), axis=1)[own], logits.argmax(1)
    found = np.flatnonzero(logits.max(1) > logits[own]).tolist()
    return [Doubt(row, float(doubts[row]), (int(suggested[row]),)) for row in found]


def suspect_sets(
    features: np.ndarray, shown: np.ndarray, groups: np.ndarray, seed: int, judged: Sequence[int]
) -> list[Doubt]:
    """Like `suspects`, for rows of 0 and 1. Each `judged` label is a question of its own."""
    if not judged:
        return []
    targets = shown[:, judged]
    sides = np.stack([1 - targets, targets], -1)
    sizes = sides.sum(0)
    logits = out_of_fold_logits(_unit(features), targets, len(judged), seed, groups, MULTI_LABEL)
    if len(targets) <= MOST_VOTERS:
        logits = (logits + np.diff(_vote(features, sides / sizes, groups))[..., 0]) / 2
    chances = expit(logits + UNEVEN_PRIOR * np.log(sizes[:, 1] / sizes[:, 0]))
    doubts = np.zeros(shown.shape)
    doubts[:, judged] = abs(targets - chances)
    is_doubted = doubts > LEAST_DOUBT_OF_LABEL
    suggested = shown.astype(bool) ^ is_doubted
    return [
        Doubt(row, float(doubts[row].max()), tuple(np.flatnonzero(suggested[row]).tolist()))
        for row in np.flatnonzero(is_doubted.any(1)).tolist()
    ]


def _vote(features: np.ndarray, ballots: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The logarithm of each answer's share of a vote in which nearer subjects count for more.

    The first axis of `ballots` is the subjects, and the last is the answers to one question.
    """
    directions, ballots = _unit(features - features.mean(0)), ballots.astype(np.float32)
    votes = np.empty_like(ballots)
    for rows in np.array_split(np.arange(len(ballots)), len(ballots) // 500 + 1):
        weights = np.exp(directions[rows] @ directions.T / TEMPERATURE)
        votes[rows] = np.tensordot(weights * (groups[rows, None] != groups), ballots, 1)
    shares = votes / np.maximum(votes.sum(-1, keepdims=True), 1e-30)
    return np.log(shares + SMOOTHING / ballots.shape[-1])


def outliers(features: np.ndarray, targets: np.ndarray) -> list[Doubt]:
    """The subjects whose cosine with the rest of their class is unusually low."""
    shortfalls = np.empty(len(targets))
    for target in np.unique(targets):
        members = _unit(features[targets == target])
        cosines = (members * _unit(members.sum(0) - members)).sum(1)
        shortfalls[targets == target] = np.median(cosines) - cosines
    # One deviation for all classes, since a small class cannot give its own.
    scores = shortfalls / max(median_abs_deviation(shortfalls, scale="normal"), LEAST_DEVIATION)
    found = np.flatnonzero(scores > OUTLIER_DEVIATIONS).tolist()
    return [Doubt(row, float(scores[row])) for row in found]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
