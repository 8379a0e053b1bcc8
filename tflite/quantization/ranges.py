"""Chooses the span of values that a tensor's 256 levels cover."""

from collections.abc import Sequence

import numpy as np

Range = tuple[float, float]

# A float32's sign, exponent and first five bits, so a bin spans at most 3% of its value.
BIN_BITS = 14
SHIFT = 32 - BIN_BITS
CENTRES = ((np.arange(2**BIN_BITS, dtype=np.uint32) << SHIFT) | 2 ** (SHIFT - 1)).view(np.float32)
# The fractions of an extreme that are tried. Each is 4% less than the last.
FRACTIONS = np.geomspace(1, 1 / 64, 100)
# Clipping always errs the same way, so it does not average out as rounding does.
CLIPPING_WEIGHT = 2


class Histogram:
    """Counts float32 values by their first bits, which needs no earlier pass for their range."""

    def __init__(self) -> None:
        self.counts = np.zeros(len(CENTRES))

    def add(self, values: np.ndarray, weights: np.ndarray) -> None:
        """`weights` has one for each channel, the last axis of `values`."""
        bins = values.view(np.uint32).ravel() >> SHIFT
        self.counts += np.bincount(
            bins, np.broadcast_to(weights, values.shape).ravel(), len(CENTRES)
        )


def least_squares_range(histograms: Sequence[Histogram], extremes: Range) -> Range:
    """The range within `extremes` for which clipping and rounding give the least squared error."""
    counts = np.sum([histogram.counts for histogram in histograms], axis=0)
    values, counts = CENTRES[counts > 0].astype(np.float64), counts[counts > 0]
    lows, highs = min(extremes[0], 0) * FRACTIONS, max(extremes[1], 0) * FRACTIONS
    below = np.maximum(lows[:, None] - values, 0) ** 2 @ counts
    above = np.maximum(values - highs[:, None], 0) ** 2 @ counts
    # Rounding's mean square is a twelfth of a step's, except for zero, which is always a level.
    rounded = counts[np.abs(values) > np.finfo(np.float32).tiny].sum()
    steps = (highs - lows[:, None]) / 255
    errors = CLIPPING_WEIGHT * (below[:, None] + above) + rounded * steps**2 / 12
    low, high = np.unravel_index(errors.argmin(), errors.shape)
    return float(lows[low]), float(highs[high])
