"""Scores a model that gives each image any number of labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nin_keras.evaluation.statistics import CONFIDENCE, interval, with_interval
from nin_keras.labels import Labels

MIN_SCORE = 0.5
RESAMPLES = 400


@dataclass(frozen=True, eq=False)
class MultiLabelEvaluation:
    """A model's answers for a split, in the split's order. Each column is one of `labels`."""

    labels: Labels
    targets: np.ndarray
    """`[images, labels]`: 1 where an image has a label, and 0 elsewhere."""
    scores: np.ndarray
    """`[images, labels]`: the model's scores."""
    crops: int = 1
    warnings: tuple[str, ...] = ()

    @property
    def images(self) -> int:
        return len(self.targets)

    @property
    def answers(self) -> np.ndarray:
        """`[images, labels]`: whether the model gives the label."""
        return self.scores >= MIN_SCORE

    @property
    def correct(self) -> np.ndarray:
        """Whether each image gets all of its labels and no other."""
        return (self.answers == self.targets).all(axis=1)

    @property
    def map(self) -> float:
        """The mean of the average precisions of the labels that have images."""
        return float(self.resampled[0, 0])

    @property
    def f1(self) -> float:
        """The mean of their F1 scores."""
        return float(self.resampled[1, 0])

    @cached_property
    def resampled(self) -> np.ndarray:
        """mAP and mean F1, first of the images as they are and then of each bootstrap sample.

        The samples depend only on the number of images, so two models' figures are paired.
        """
        chances = np.full(self.images, 1 / self.images)
        counts = np.random.default_rng(0).multinomial(self.images, chances, 1 + RESAMPLES)
        counts[0] = 1
        return mean_scores(self.targets, self.scores, counts.astype(np.float32))

    def probabilities(self, image: int) -> np.ndarray:
        return self.scores[image]

    def per_class(self) -> list[dict[str, Any]]:
        """The average precision, precision, recall and F1 of each label that has images."""
        rows, once = [], np.ones((1, self.images))
        for index in np.flatnonzero(self.targets.any(axis=0)):
            truth, scores = self.targets[:, index] > 0, self.scores[:, index]
            given = scores >= MIN_SCORE
            images, hits, either = (int(x.sum()) for x in (truth, truth & given, truth | given))
            ap, f1 = _label_scores(truth, scores, once)[:, 0].tolist()
            rows.append(
                {
                    "id": self.labels.ids[index],
                    "label": self.labels.names[index],
                    "images": images,
                    "answers": int(given.sum()),
                    # It varies about as a fraction of the label's images does (Boyd et al., 2013).
                    "ap": ap,
                    "ap_interval": interval(ap, images),
                    **with_interval("precision", hits, given.sum()),
                    **with_interval("recall", hits, images),
                    # F1 rises with the fraction of hits among hits, misses and false alarms.
                    "f1": f1,
                    "f1_interval": [2 * x / (1 + x) for x in interval(hits / either, either)],
                }
            )
        return rows

    def to_json(self) -> dict[str, Any]:
        return {
            "images": self.images,
            "map": self.map,
            "map_interval": bootstrap_interval(self.resampled[0]),
            "f1": self.f1,
            "f1_interval": bootstrap_interval(self.resampled[1]),
            **with_interval("exact", self.correct.sum(), self.images),
            "min_score": MIN_SCORE,
            "crops": self.crops,
            "per_class": self.per_class(),
        }


def bootstrap_interval(values: np.ndarray, least: float = 0) -> list[float]:
    """Returns the interval of the first value, from those of the bootstrap samples after it."""
    ends = np.nanquantile(values, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    # Samples flatter a rare label, and over many labels they can all lie above the first value.
    bias, slight = np.nanmedian(values) - values[0], np.nanstd(values) / 2
    return np.clip(ends - (bias - np.clip(bias, -slight, slight)), least, 1).tolist()


def mean_scores(targets: np.ndarray, scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Returns mAP and mean F1 for each row of `counts`, which says how often each image counts."""
    total, present = np.zeros((2, len(counts))), counts @ targets > 0
    for index in np.flatnonzero(present.any(axis=0)):
        total += _label_scores(targets[:, index] > 0, scores[:, index], counts)
    with np.errstate(invalid="ignore"):
        return total / present.sum(axis=1)


def _label_scores(truth: np.ndarray, scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Returns a label's average precision and F1 for each row of `counts`, or 0 with no images."""
    order = np.argsort(-scores, kind="stable")
    ranked, places = -scores[order], np.flatnonzero(truth[order])
    # Images of equal score, of which int8 gives many, all count as the last of them.
    ends = np.searchsorted(ranked, ranked[places], "right") - 1
    own, given = counts[:, order[places]].astype(float), scores >= MIN_SCORE
    hits = own.cumsum(1)[:, np.searchsorted(places, ends, "right") - 1]
    precisions = hits / np.maximum(counts[:, order].cumsum(1)[:, ends], 1)
    images = np.maximum(own.sum(1), 1)
    f1 = 2 * (counts @ (truth & given)) / (images + counts @ given)
    return np.array([(own * precisions).sum(1) / images, f1])
