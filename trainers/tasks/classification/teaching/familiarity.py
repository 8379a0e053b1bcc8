"""Tells the photos that are like the labelled ones from photos of other things."""

import numpy as np

# The least likeness is where this fraction of the labelled photos would fail, less a margin in
# standard deviations. A stray that gets a soft label does less harm than a class's lost photo.
QUANTILE, MARGIN = 0.02, 0.25
# A few photos that were picked for being unlike each other would let anything pass. So it is at
# least this share of the usual likeness of neighbours.
LEAST_SHARE = 0.4


class Familiarity:
    """Compares a photo with its nearest labelled one, by the cosine of their features."""

    def __init__(self, known: np.ndarray) -> None:
        self._known = known
        cosines = known @ known.T
        np.fill_diagonal(cosines, -1)
        # Near twins, as from one burst, say nothing of how far a class reaches.
        nearest = np.sort(cosines, 1)[:, -min(2, len(known) - 1)]
        least = np.quantile(nearest, QUANTILE) - MARGIN * nearest.std()
        self._least = max(least, LEAST_SHARE * np.median(cosines.max(1)))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return (features @ self._known.T).max(1) >= self._least
