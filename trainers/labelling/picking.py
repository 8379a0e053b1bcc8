"""Picks the photos whose labels would teach most, from their features at unit length.

A labelled photo covers those that are like it. Each pick is the photo that adds most cover, where
the photos that a probe is unsure of count for more (Bae and others, "Uncertainty Herding", 2025).
"""

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import rankdata

NEIGHBOUR = 3
STRAYS_WEIGHT = 0.1
LEAST_DISTANCE = 1e-4  # or photos that are all alike would divide by zero


def most_useful(
    candidates: np.ndarray,
    count: int,
    labelled: np.ndarray | None = None,
    strays: np.ndarray | None = None,
    doubts: np.ndarray | None = None,
) -> np.ndarray:
    """Returns the positions of `count` candidates, the most useful first.

    Args:
        strays: Photos of none of the classes. Those like them are seldom picked.
        doubts: For each candidate, a number that is higher the less sure a probe is of it.
    """
    distances = _distances(candidates, candidates)
    # A pick reaches about as far as its share of the photos.
    reach = np.median(_nth_smallest(distances, max(2, len(distances) // count)))
    weights, nearest = np.ones(len(distances), "f4"), np.full(len(distances), np.inf, "f4")
    if doubts is not None:
        weights *= rankdata(doubts) / len(doubts)
    if labelled is not None:
        to_labelled = _distances(candidates, labelled)
        nearest = to_labelled.min(1)
        # Photos of other things are unsure and uncovered too, but have no close neighbours. A
        # varied class has none either, so the measure is also the nearest labelled photo's.
        isolation = _nth_smallest(distances, NEIGHBOUR + 1)
        usual = _nth_smallest(to_labelled.T, NEIGHBOUR)[to_labelled.argmin(1)]
        weights *= np.minimum(np.maximum(usual, np.median(isolation)) / isolation, 1) ** 2
    if strays is not None:
        to_strays = _distances(candidates, strays).min(1)
        weights[to_strays < nearest] *= STRAYS_WEIGHT
        nearest = np.minimum(nearest, to_strays)
    return _greedy_cover(np.exp(-distances / reach), weights, np.exp(-nearest / reach), count)


def scores(features: np.ndarray, probe: list[np.ndarray], multi_label: bool) -> np.ndarray:
    """Returns what the kernel and bias of a probe give each photo for each class."""
    logits = features @ probe[0] + probe[1]
    return expit(logits) if multi_label else softmax(logits, axis=1)


def doubts(scores: np.ndarray, multi_label: bool) -> np.ndarray:
    """Returns, for each row, a number that is higher the nearer its answer is to changing."""
    if multi_label:
        return -abs(scores - 0.5).min(1)
    second, first = np.sort(scores, axis=1)[:, -2:].T
    return second - first


def _greedy_cover(
    likeness: np.ndarray, weights: np.ndarray, cover: np.ndarray, count: int
) -> np.ndarray:
    gains, picks = (weights @ np.maximum(likeness - cover[:, None], 0)).astype(float), []
    for _ in range(count):
        picks.append(pick := gains.argmax())
        # Only the photos that the pick covers better change what the others would add.
        rows = np.flatnonzero(likeness[pick] > cover)
        before, after = cover[rows, None], likeness[pick, rows, None]
        gains -= weights[rows] @ (likeness[rows].clip(before, after) - before)
        cover[rows], gains[pick] = after[:, 0], -np.inf
    return np.array(picks)


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.maximum(1 - first @ second.T, LEAST_DISTANCE)


def _nth_smallest(rows: np.ndarray, place: int) -> np.ndarray:
    column = min(place, rows.shape[1]) - 1
    return np.partition(rows, column, axis=1)[:, column].copy()
