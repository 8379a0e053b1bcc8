"""Judges the label of each photo or object by the features of the others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax
from scipy.stats import median_abs_deviation

from nin_keras.evaluation.objectives import MULTI_LABEL
from trainers.auditing.findings import Doubt
from trainers.tasks.classification.probe import out_of_fold_logits
from trainers.tasks.classification.teaching.features import unit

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
MOST_WRONG, MOST_GAIN = 0.5, 10.0
MOST_FITTED = 5_000_000  # logits


class Verdict(NamedTuple):
    suspects: list[Doubt]
    wrong: float
    """How many of the subjects are estimated to have a wrong label."""


def suspects(
    features: np.ndarray, targets: np.ndarray, groups: np.ndarray, seed: int, prior: float = 0.0
) -> Verdict:
    """Suspects the subjects that a probe and their neighbours together put in another class.

    Args:
        groups: A number from 0 for each subject. None is judged by those that share its number.
        prior: How much a class's size counts in its favour: from 0, not at all, to 1, in full.
    """
    sizes = np.maximum(np.bincount(targets), 1)
    opinions = [out_of_fold_logits(unit(features), targets, len(sizes), seed, groups)]
    if len(targets) <= MOST_VOTERS:
        # As in the probe, a large class weighs no more than a small one.
        opinions.append(_vote(features, np.diag(1 / sizes)[targets], groups))
    logits = np.mean(opinions, 0) + prior * np.log(sizes)
    present = np.unique(targets)
    evidence = [each[..., present] for each in (*opinions, np.log(sizes))]
    doubts = _chances_of_error(evidence, np.searchsorted(present, targets))
    found = np.flatnonzero(logits.max(1) > logits[np.arange(len(targets)), targets]).tolist()
    suspects = [Doubt(row, float(doubts[row]), (int(logits[row].argmax()),)) for row in found]
    return Verdict(suspects, float(doubts.sum()))


def suspect_sets(
    features: np.ndarray, shown: np.ndarray, groups: np.ndarray, seed: int, judged: Sequence[int]
) -> Verdict:
    """Like `suspects`, for rows of 0 and 1. Each `judged` label is a question of its own."""
    if not judged:
        return Verdict([], 0.0)
    targets = shown[:, judged]
    sides = np.stack([1 - targets, targets], -1)
    sizes = sides.sum(0)
    directions = unit(features)
    opinions = [out_of_fold_logits(directions, targets, len(judged), seed, groups, MULTI_LABEL)]
    if len(targets) <= MOST_VOTERS:
        opinions.append(np.diff(_vote(features, sides / sizes, groups))[..., 0])
    odds = np.broadcast_to(np.log(sizes[:, 1] / sizes[:, 0]), targets.shape)
    is_doubted, chances = (
        np.zeros(shown.shape, bool),
        expit(np.mean(opinions, 0) + UNEVEN_PRIOR * odds),
    )
    is_doubted[:, judged] = abs(targets - chances) > LEAST_DOUBT_OF_LABEL
    evidence = [np.outer(each, [0, 1]) for each in (*opinions, odds)]
    doubts = 1 - np.prod(1 - _chances_of_error(evidence, targets.ravel()).reshape(targets.shape), 1)
    suggested = shown.astype(bool) ^ is_doubted
    suspects = [
        Doubt(row, float(doubts[row]), tuple(np.flatnonzero(suggested[row]).tolist()))
        for row in np.flatnonzero(is_doubted.any(1)).tolist()
    ]
    return Verdict(suspects, float(doubts.sum()))


def _chances_of_error(evidence: Sequence[np.ndarray], targets: np.ndarray) -> np.ndarray:
    """Returns each label's probability of being wrong.

    The true class follows a softmax of the `evidence`, each part of it times a gain, and some share
    of the labels then goes to another class at random. A fit finds the likeliest gains and share.
    A hard photo's label comes a close second, and a wrong one is far behind, so the two differ.
    """
    rows, rivals = np.arange(len(targets)), evidence[0].shape[1] - 1
    if not rivals:
        return np.zeros(len(targets))

    def right_and_wrong(guess: np.ndarray, some: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = (np.broadcast_to(each, evidence[0].shape)[some] for each in evidence)
        logits = sum(gain * part.astype(float) for gain, part in zip(guess[1:], parts, strict=True))
        own = softmax(logits, axis=1)[np.arange(len(some)), targets[some]]
        return (1 - guess[0]) * own, guess[0] * (1 - own) / rivals

    def loss(guess: np.ndarray) -> float:
        # Half a wrong label is assumed, or a small set's share would often be exactly none.
        return -np.log(np.add(*right_and_wrong(guess, sample))).sum() - np.log(guess[0]) / 2

    sample = np.random.default_rng(0).permutation(rows)[: MOST_FITTED // (rivals + 1)]
    start = [0.05, *[0.5] * len(evidence)]
    best = minimize(loss, start, bounds=[(1e-6, MOST_WRONG), *[(0, MOST_GAIN)] * len(evidence)]).x
    parts = np.array_split(rows, len(rows) // len(sample) + 1)
    right, wrong = np.hstack([right_and_wrong(best, some) for some in parts])
    return wrong / (right + wrong)


def _vote(features: np.ndarray, ballots: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The logarithm of each answer's share of a vote in which nearer subjects count for more.

    The first axis of `ballots` is the subjects, and the last is the answers to one question.
    """
    directions, ballots = unit(features - features.mean(0)), ballots.astype(np.float32)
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
        members = unit(features[targets == target])
        cosines = (members * unit(members.sum(0) - members)).sum(1)
        shortfalls[targets == target] = np.median(cosines) - cosines
    # One deviation for all classes, since a small class cannot give its own.
    scores = shortfalls / max(median_abs_deviation(shortfalls, scale="normal"), LEAST_DEVIATION)
    found = np.flatnonzero(scores > OUTLIER_DEVIATIONS).tolist()
    return [Doubt(row, float(scores[row])) for row in found]
