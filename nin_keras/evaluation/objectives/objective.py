from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nin_keras.evaluation.ensemble import Ensemble
from nin_keras.labels import Labels

if TYPE_CHECKING:
    from nin_keras.data import Split

# Of a probe, for features of unit length, so that it suits any number of them.
INVERSE_REGULARIZATION = 3.84
UNSEEN_CLASS_LOGIT = -10.0


class Calibration(NamedTuple):
    """What multiplies the logits, what is then added to them, and a run's record of that."""

    gain: np.ndarray | float
    shift: np.ndarray | float
    record: dict[str, Any]


class Objective(ABC):
    """How a classifier's logits are learnt, turned into answers and scored.

    Unless a method says otherwise, its `targets` are in the model's order of classes.
    """

    metrics: Mapping[str, str]
    """Each one's title, by its key in JSON. Models are judged by the first."""
    is_proportion: bool
    """Whether the metrics are fractions of the images."""
    min_score: float | None = None
    """The score from which a class is part of the answer. With None, the best one is."""

    @property
    def key(self) -> str:
        return next(iter(self.metrics))

    @abstractmethod
    def truth(self, split: "Split", data: Labels, model: Labels) -> np.ndarray:
        """Returns the split's targets in the model's order."""

    @abstractmethod
    def reordered(self, targets: Any, positions: np.ndarray, classes: int) -> Any:
        """Takes a batch's targets to the model's order, in which each class is at `positions`."""

    @abstractmethod
    def wanted(self, targets: Any, classes: int) -> Any:
        """Returns the perfect scores, as a tensor."""

    @abstractmethod
    def rivals(self, logits: Any) -> Any:
        """Returns the logits so arranged that those along the last axis exclude each other."""

    def choices(self, classes: int) -> int:
        """Returns how many separate choices make up an answer. Their losses add up."""
        return 1

    def batch_metrics(self, targets: Any, logits: Any) -> dict[str, Any]:
        """Returns those metrics that are means over a training batch."""
        return {}

    @abstractmethod
    def probe(self, features: np.ndarray, targets: np.ndarray, classes: int) -> list[np.ndarray]:
        """Returns the kernel and bias of a linear layer that weighs every class equally."""

    @abstractmethod
    def calibration(self, logits: np.ndarray, targets: np.ndarray) -> Calibration:
        """Fits the scores to images that the model has not learnt."""

    @abstractmethod
    def log_loss(self, logits: np.ndarray, targets: np.ndarray) -> float:
        """Returns the mean cross-entropy of an image."""

    @abstractmethod
    def decide(self, scores: np.ndarray) -> np.ndarray:
        """Returns a row for each image. Two answers are the same if their rows are."""

    @abstractmethod
    def targets_of(self, logits: np.ndarray) -> np.ndarray:
        """Returns the targets that these logits stand for."""

    @abstractmethod
    def near_ties(self, before: np.ndarray, after: np.ndarray, factor: float) -> np.ndarray:
        """Returns whether the odds that decide each image's answer moved by less than `factor`."""

    @abstractmethod
    def marks(self, targets: np.ndarray, scores: np.ndarray, logits: bool = False) -> np.ndarray:
        """Returns a row for each image, with no more than `score` needs of its scores or logits."""

    @abstractmethod
    def score(self, marks: np.ndarray) -> dict[str, float]:
        """Returns the `metrics`."""

    @abstractmethod
    def doubts(self, targets: Any, scores: np.ndarray, data: Labels, model: Labels) -> list[str]:
        """Returns the reasons why the metrics of these answers may mislead."""

    @abstractmethod
    def evaluate(self, ensemble: Ensemble, split: "Split", data: Labels) -> Any:
        """Runs the models on `split`, and returns their evaluation."""
