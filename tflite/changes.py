"""Tells a file that really differs from its model from chance and from near ties."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest

LOW_AGREEMENT = 0.9
LARGE_DROP = 0.02
# Rounding alone can move the odds between two answers by up to this factor.
NEAR_TIE = 1.5
# In a small validation set, an image or two is chance.
IMAGES_LOST_BY_CHANCE = 2
# p-values. Every sound file loses a little, so it takes more to show that a loss is large.
AGREEMENT_DOUBT = 0.01
LOSS_DOUBT = 0.001


@dataclass(frozen=True, eq=False)
class Difference:
    """How one run's answers differ from another's. The arrays have an entry for each photo."""

    agreement: float
    changed: np.ndarray
    """The fraction of the answer that changed, near ties aside."""
    distances: np.ndarray
    """How far the scores moved."""
    near_ties: np.ndarray | bool = False
    """Whether rounding explains any change in the photo's error."""
    drop: float = 0
    """How much worse the first metric got. Verification fills in this and the next two."""
    worse: int = 0
    better: int = 0

    @property
    def is_broken(self) -> bool:
        return is_clearly_low(round(float(self.changed.sum())), len(self.changed))

    def loses(self, large_drop: float) -> bool:
        """Returns whether the drop is large, and more photos got worse than chance explains."""
        return self.drop > large_drop and is_clear_loss(self.worse, self.better)


def is_clearly_low(changed: int, images: int) -> bool:
    """Returns whether so many changed answers rule out a true agreement of `LOW_AGREEMENT`."""
    is_many = changed > IMAGES_LOST_BY_CHANCE
    return is_many and _is_rare(changed, images, 1 - LOW_AGREEMENT, AGREEMENT_DOUBT)


def is_clear_loss(worse: int, better: int) -> bool:
    """Applies the sign test to the counts of images whose answer got worse and better."""
    return worse > better and _is_rare(worse, worse + better, 0.5, LOSS_DOUBT)


def _is_rare(count: int, trials: int, chance: float, doubt: float) -> bool:
    return bool(binomtest(count, trials, chance, alternative="greater").pvalue < doubt)
