"""One class for each image: a softmax, scored by its accuracy."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops
from scipy.special import log_softmax

from nin_keras.evaluation.class_order import class_order_warning
from nin_keras.evaluation.ensemble import Ensemble, sums_to_one
from nin_keras.evaluation.objectives.objective import (
    INVERSE_REGULARIZATION,
    UNSEEN_CLASS_LOGIT,
    Calibration,
    Objective,
)
from nin_keras.evaluation.scoring import (
    MULTI_LABEL_WARNING,
    Evaluation,
    evaluate_classes,
    rank,
    true_classes,
)
from nin_keras.labels import Labels

if TYPE_CHECKING:
    from nin_keras.data import Split

INVERSE_TEMPERATURES = (0.1, 10.0)


class OneClass(Objective):
    metrics = {"top1": "top-1", "top5": "top-5"}  # noqa: RUF012
    is_proportion = True

    def truth(self, split: "Split", data: Labels, model: Labels) -> np.ndarray:
        return true_classes(split, data, model)

    def reordered(self, targets: Any, positions: np.ndarray, classes: int) -> Any:
        return ops.take(positions, targets)

    def wanted(self, targets: Any, classes: int) -> Any:
        return ops.one_hot(targets, classes, dtype="float32")

    def rivals(self, logits: Any) -> Any:
        return logits

    def batch_metrics(self, targets: Any, logits: Any) -> dict[str, Any]:
        return {"top1": ops.mean(ops.cast(ops.equal(ops.argmax(logits, -1), targets), "float32"))}

    def probe(self, features: np.ndarray, targets: np.ndarray, classes: int) -> list[np.ndarray]:
        from sklearn.linear_model import LogisticRegression  # slow to import, and seldom needed

        kernel = np.zeros((features.shape[1], classes), np.float32)
        bias = np.full(classes, UNSEEN_CLASS_LOGIT, np.float32)
        present = np.unique(targets)
        bias[present] = 0
        if len(present) > 1:
            # One scale for all: a scale each would give rare features huge weights, and hurt int8.
            mean = features.mean(0)
            scale = (features - mean).std() or 1.0
            inverse = INVERSE_REGULARIZATION / features.shape[1]
            fitted = LogisticRegression(C=inverse, class_weight="balanced", max_iter=300)
            fitted.fit((features - mean) / scale, targets)
            columns = present[-len(fitted.coef_) :]  # of two classes, only the second gets a logit
            kernel[:, columns] = fitted.coef_.T / scale
            bias[columns] = fitted.intercept_ - mean @ kernel[:, columns]
        return [kernel, bias]

    def calibration(self, logits: np.ndarray, targets: np.ndarray) -> Calibration:
        gain = inverse_temperature(logits, targets)
        return Calibration(gain, 0.0, {"temperature": 1 / gain})

    def log_loss(self, logits: np.ndarray, targets: np.ndarray) -> float:
        return float(log_loss(logits, targets))

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return scores.argmax(1)[:, None]

    def targets_of(self, logits: np.ndarray) -> np.ndarray:
        return logits.argmax(1).astype(np.int32)

    def near_ties(self, before: np.ndarray, after: np.ndarray, factor: float) -> np.ndarray:
        rows, own, other = np.arange(len(before)), before.argmax(1), after.argmax(1)
        odds = before[rows, own] * after[rows, other]
        return odds < factor * before[rows, other] * after[rows, own]

    def marks(self, targets: np.ndarray, scores: np.ndarray, logits: bool = False) -> np.ndarray:
        # A row with NaN gets no class, or it would pass for class 0.
        hits = (rank(scores)[0] == targets[:, None]) & ~np.isnan(scores).any(1, keepdims=True)
        return np.column_stack([hits[:, 0], hits.any(1)])

    def score(self, marks: np.ndarray) -> dict[str, float]:
        return dict(zip(self.metrics, marks.mean(0).tolist(), strict=True))

    def doubts(self, targets: Any, scores: np.ndarray, data: Labels, model: Labels) -> list[str]:
        is_sigmoid = np.isfinite(scores).all() and not sums_to_one(scores)
        misordered = class_order_warning(data, model, targets, scores.argmax(1))
        return list(filter(None, [MULTI_LABEL_WARNING if is_sigmoid else None, misordered]))

    def evaluate(self, ensemble: Ensemble, split: "Split", data: Labels) -> Evaluation:
        return evaluate_classes(ensemble, split, data)


def inverse_temperature(logits: np.ndarray, targets: np.ndarray) -> float:
    """Returns the factor on the logits that makes these answers likeliest (Guo et al., 2017)."""
    # As in Platt's scaling: a few images that are all right do not show that the model never errs.
    doubt = 1 / (len(targets) + 2)
    runners_up = np.where(np.eye(logits.shape[1], dtype=bool)[targets], -np.inf, logits).argmax(1)

    def loss(gain: float) -> float:
        scaled = gain * logits
        return (1 - doubt) * log_loss(scaled, targets) + doubt * log_loss(scaled, runners_up)

    return minimum(loss, INVERSE_TEMPERATURES)


def log_loss(logits: np.ndarray, targets: np.ndarray) -> float:
    return -log_softmax(logits, 1)[np.arange(len(targets)), targets].mean()


def minimum(loss: Callable[[float], float], bounds: Any) -> float:
    """Returns the value within `bounds` that has the least loss."""
    from scipy.optimize import minimize_scalar  # slow to import, and `predict` needs none

    return float(minimize_scalar(loss, bounds=bounds, method="bounded").x)
