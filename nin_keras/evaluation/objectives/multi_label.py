"""Any number of labels for each image: a sigmoid for each, scored by mAP and F1."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops
from scipy.special import expit, logit

from nin_keras.errors import InputError
from nin_keras.evaluation.ensemble import Ensemble, sums_to_one
from nin_keras.evaluation.label_sets import MIN_SCORE, MultiLabelEvaluation, mean_scores
from nin_keras.evaluation.matching import match_classes
from nin_keras.evaluation.objectives.objective import (
    INVERSE_REGULARIZATION,
    UNSEEN_CLASS_LOGIT,
    Calibration,
    Objective,
)
from nin_keras.labels import Labels
from nin_keras.progress import progress

if TYPE_CHECKING:
    from nin_keras.data import Split

SOFTMAX_WARNING = (
    "The model's scores sum to 1, as a softmax's do, so it cannot give an image several labels or "
    "none. Train a model on this data to have a sigmoid for each label."
)
# How far a label's own gain, as a logarithm, and its shift are expected to be from the shared ones.
SPREADS = np.array([0.3, 1.5])
# Lower, a label that the model cannot see would be given to nearly every image.
LEAST_THRESHOLD = 0.2


class MultiLabel(Objective):
    metrics = {"map": "mAP", "f1": "mean F1"}  # noqa: RUF012
    is_proportion = False
    min_score = MIN_SCORE

    def truth(self, split: "Split", data: Labels, model: Labels) -> np.ndarray:
        images, classes = split.truth.classes_shown().T
        if not len(images):
            raise InputError("None of the images has a label, so there is no precision to measure.")
        positions = match_classes(data, model, np.unique(classes).tolist())
        truth = np.zeros((len(split), len(model)), np.uint8)
        truth[images, [positions[index] for index in classes.tolist()]] = 1
        return truth

    def reordered(self, targets: Any, positions: np.ndarray, classes: int) -> Any:
        moves = np.float32(positions[:, None] == np.arange(classes))
        return ops.cast(ops.matmul(ops.cast(targets, "float32"), moves), "int32")

    def wanted(self, targets: Any, classes: int) -> Any:
        return ops.cast(targets, "float32")

    def rivals(self, logits: Any) -> Any:
        return ops.stack([ops.zeros_like(logits), logits], -1)

    def choices(self, classes: int) -> int:
        return classes

    def probe(self, features: np.ndarray, targets: np.ndarray, classes: int) -> list[np.ndarray]:
        # All labels in one fit, since scikit-learn would pass over the features once for each.
        mean, counts = features.mean(0), targets.sum(0)
        scale = (features - mean).std() * np.sqrt(features.shape[1]) or 1.0
        inputs = np.pad((features - mean) / scale, [(0, 0), (0, 1)], constant_values=1)
        weights = len(targets) / 2 / np.where(targets, counts, len(targets) - counts)
        decay = np.append(np.full(features.shape[1], 1 / INVERSE_REGULARIZATION), 0)[:, None]

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            layer = flat.reshape(-1, classes)
            logits = np.float64(inputs @ layer.astype(inputs.dtype))
            errors = (weights * (expit(logits) - targets)).astype(inputs.dtype)
            total = np.sum(weights * _log_losses(logits, targets)) + np.sum(decay * layer**2) / 2
            return total, np.ravel(inputs.T @ errors + decay * layer)

        layer = _minimum(loss, np.zeros(len(decay) * classes), jac=True).reshape(-1, classes)
        kernel = layer[:-1] / scale
        bias = np.where(counts, layer[-1] - mean @ kernel, UNSEEN_CLASS_LOGIT)
        return [kernel.astype(np.float32), bias.astype(np.float32)]

    def calibration(self, logits: np.ndarray, targets: np.ndarray) -> Calibration:
        """Calibrates each label, and then moves its best threshold to `min_score`."""
        shared = _platt_scaling(logits.ravel(), targets.ravel(), np.zeros(2), 3 * SPREADS)
        columns = zip(logits.T, targets.T, strict=True)
        fitted = np.array([_platt_scaling(*each, shared, SPREADS) for each in columns])
        gains, shifts = np.exp(fitted[:, 0]), fitted[:, 1]
        # The threshold with the best expected F1 is half of that F1 (Lipton et al., 2014). Unlike
        # the one that is best on these few images, it does not jump with a single photo.
        chances = -np.sort(-expit(gains * logits + shifts), axis=0)
        f1 = 2 * chances.cumsum(0) / (np.arange(1, len(chances) + 1)[:, None] + chances.sum(0))
        thresholds = np.maximum(f1.max(0) / 2, LEAST_THRESHOLD)
        record = {"temperatures": (1 / gains).tolist(), "thresholds": thresholds.tolist()}
        return Calibration(gains, shifts + logit(MIN_SCORE) - logit(thresholds), record)

    def log_loss(self, logits: np.ndarray, targets: np.ndarray) -> float:
        return float(_log_losses(logits, targets).sum(1).mean())

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return scores >= MIN_SCORE

    def targets_of(self, logits: np.ndarray) -> np.ndarray:
        return self.decide(expit(logits)).astype(np.uint8)

    def near_ties(self, before: np.ndarray, after: np.ndarray, factor: float) -> np.ndarray:
        low, high = np.minimum(before, after), np.maximum(before, after)
        is_near = high * (1 - low) < factor * low * (1 - high)
        return (is_near | (self.decide(before) == self.decide(after))).all(1)

    def marks(self, targets: np.ndarray, scores: np.ndarray, logits: bool = False) -> np.ndarray:
        return np.hstack(
            [targets, np.nan_to_num(expit(scores.astype(float)) if logits else scores)]
        )

    def score(self, marks: np.ndarray) -> dict[str, float]:
        targets, scores = np.hsplit(marks, 2)
        means = mean_scores(targets, scores, np.ones((1, len(marks))))
        return dict(zip(self.metrics, np.nan_to_num(means[:, 0]).tolist(), strict=True))

    def doubts(self, targets: Any, scores: np.ndarray, data: Labels, model: Labels) -> list[str]:
        return [SOFTMAX_WARNING] if not model.multi_label and sums_to_one(scores) else []

    def evaluate(self, ensemble: Ensemble, split: "Split", data: Labels) -> MultiLabelEvaluation:
        labels, truth = ensemble.labels, self.truth(split, data, ensemble.labels)
        rows = (row for batch in ensemble.stream(range(len(split)), split.image) for row in batch)
        scores = np.array(list(progress(rows, "Scoring", total=len(split))))
        for doubt in self.doubts(truth, scores, data, labels):
            ensemble.warn(doubt)
        return MultiLabelEvaluation(labels, truth, scores, ensemble.crops, (*ensemble.warnings,))


def _platt_scaling(
    logits: np.ndarray, targets: np.ndarray, usual: np.ndarray, spreads: np.ndarray
) -> np.ndarray:
    """Returns the logarithm of a gain, and a shift. With few examples they stay near `usual`."""

    def loss(guess: np.ndarray) -> float:
        losses = _log_losses(np.exp(guess[0]) * logits.astype(float) + guess[1], targets)
        return losses.sum() + np.sum(((guess - usual) / spreads) ** 2) / 2

    return _minimum(loss, usual, bounds=[(np.log(0.1), np.log(10)), (None, None)])


def _log_losses(logits: Any, targets: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, logits) - targets * logits


def _minimum(loss: Callable[..., Any], start: np.ndarray, **settings: Any) -> np.ndarray:
    from scipy.optimize import minimize  # slow to import, and `predict` needs none

    return minimize(loss, start, method="L-BFGS-B", options={"maxiter": 300}, **settings).x
