"""Tells a file that really differs from its model from chance and from near ties."""

from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

__all__ = ["LOW_AGREEMENT", "NEAR_TIE", "Changes", "is_clear_loss", "is_clearly_low", "near_ties"]

LOW_AGREEMENT = 0.9
# Rounding alone can move the odds between two answers by up to this factor.
NEAR_TIE = 1.5
# In a small validation set, an image or two is chance.
IMAGES_LOST_BY_CHANCE = 2
# p-values. Every sound file loses a little, so it takes more to show that a loss is large.
AGREEMENT_DOUBT = 0.01
LOSS_DOUBT = 0.001


class Changes(NamedTuple):
    """Counts of the images for which a classifier's file gives another class, near ties aside."""

    changed: int = 0
    worse: int = 0
    """Those that the model got right."""
    better: int = 0
    """Those that the file gets right."""


def near_ties(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether the odds between the two models' answers hardly moved, for each row of scores."""
    rows, own, other = np.arange(len(first)), first.argmax(1), second.argmax(1)
    return first[rows, own] * second[rows, other] < (
        NEAR_TIE * first[rows, other] * second[rows, own]
    )


def is_clearly_low(changed: int, images: int) -> bool:
    """Whether so many changed answers rule out a true agreement of `LOW_AGREEMENT`."""
    is_many = changed > IMAGES_LOST_BY_CHANCE
    return is_many and _is_rare(changed, images, 1 - LOW_AGREEMENT, AGREEMENT_DOUBT)


def is_clear_loss(worse: int, better: int) -> bool:
    """The sign test, on the counts of images whose answer got worse and better."""
    return worse > better and _is_rare(worse, worse + better, 0.5, LOSS_DOUBT)


def _is_rare(count: int, trials: int, chance: float, doubt: float) -> bool:
    return bool(binomtest(count, trials, chance, alternative="greater").pvalue < doubt)
