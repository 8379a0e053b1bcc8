"""Measures whether a change of the images carries one class onto another.

A changed image may merely look odd, as mirrored print does, and a network can learn that. It
harms only if it looks like another class. So this compares two vectors in whitened features: from
one class's mean to another's, and from that mean to the mean of its changed images. Each product
of two vectors takes them from different images, so that noise does not inflate it (the
cross-validated Mahalanobis distance of Walther et al., 2016).
"""

import numpy as np
from scipy import linalg, stats

FOLDS = 4
# Of the features' variance. It keeps directions in which the images hardly vary from dominating.
SHRINKAGE = 1.0
# The chance that any pair of classes passes the test of one change by luck.
FALSE_ALARMS = 0.002
LEAST_EXPLAINED = 0.5


class ClassGeometry:
    """The classes' means and their spread.

    Args:
        features: Of unchanged images.
        targets: Their classes, numbered from 0 with no gaps.
        folds: For each image, a number below `FOLDS`.
    """

    def __init__(self, features: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> None:
        self._targets, self._folds = targets, folds
        self._centre, deviations = features.mean(0), features.std(0)
        self._scale = deviations + 0.1 * np.median(deviations) + 1e-6
        self._features = self._standard(features)
        self._factors = []
        for fold in range(FOLDS):
            rest = folds != fold
            residuals = self._features[rest] - self._means(self._features, rest)[targets[rest]]
            covariance = residuals.T @ residuals / len(residuals)
            covariance[np.diag_indices_from(covariance)] += SHRINKAGE
            self._factors.append(linalg.cho_factor(covariance))
        scores = self._means(self._along(self._features, self._features)[0])
        own = np.diag(scores)
        self._distances = own[:, None] + own - scores - scores.T

    def confusion(self, changed: np.ndarray) -> tuple[float, int, int]:
        """The largest fraction of the gap between two classes that the change closes, and those.

        Args:
            changed: The features of the same images after the change.
        """
        shifts = self._standard(changed) - self._features
        places, moved = self._along(shifts, self._features, shifts)
        lengths = np.maximum(np.diag(self._means(moved)), 1e-9)[:, None]
        # [a, b]: how far class b lies from class a, along the shift of a.
        centres = self._means(places).T
        gaps = centres - np.diag(centres)[:, None]
        counts = np.bincount(self._targets)
        errors = self._means((places - centres.T[self._targets]) ** 2).T / (counts - 1)
        freedom = counts[:, None] + counts - 2
        least = stats.t.isf(FALSE_ALARMS / len(counts) ** 2, freedom)
        is_clear = gaps > least * np.sqrt(errors + np.diag(errors)[:, None])
        # A weaker form of the change happens too, so passing through the other class counts.
        part = np.clip(gaps / lengths, 0, 1)
        closed = 2 * part * gaps - part**2 * lengths
        explained = is_clear * closed / np.maximum(np.maximum(self._distances, closed), 1e-9)
        source, target = np.unravel_index(explained.argmax(), explained.shape)
        return float(explained[source, target]), int(source), int(target)

    def _along(self, vectors: np.ndarray, *rows: np.ndarray) -> np.ndarray:
        """Each row's product with each class's mean of `vectors` in the other folds."""
        products = np.empty((len(rows), len(vectors), self._targets.max() + 1))
        for fold, factor in enumerate(self._factors):
            held = self._folds == fold
            directions = linalg.cho_solve(factor, self._means(vectors, ~held).T)
            products[:, held] = [each[held] @ directions for each in rows]
        return products

    def _means(self, values: np.ndarray, chosen: np.ndarray | bool = True) -> np.ndarray:
        members = (self._targets == np.arange(self._targets.max() + 1)[:, None]) & chosen
        weights = members / np.maximum(members.sum(1, keepdims=True), 1)
        return weights.astype(values.dtype) @ values

    def _standard(self, features: np.ndarray) -> np.ndarray:
        return (features - self._centre) / self._scale
