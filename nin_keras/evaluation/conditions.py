"""Scores a classifier on photos as a hand-held camera spoils them."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from scipy import ndimage

from nin_keras.data import Split
from nin_keras.evaluation.objectives import objective_of
from nin_keras.evaluation.statistics import interval
from nin_keras.labels import Labels
from nin_keras.predictor import Predictor
from nin_keras.progress import progress
from nin_keras.resizing import ResizeRule
from nin_keras.threads import parallel_map

MOST_IMAGES = 250
BATCH_SIZE = 25
# Lengths are in pixels of an input of this side, and are scaled for any other.
USUAL_SIDE = 224


@dataclass(frozen=True)
class Condition:
    title: str
    change: Callable[[np.ndarray, ResizeRule], np.ndarray]

    def apply(self, photo: np.ndarray, rule: ResizeRule) -> np.ndarray:
        """Returns the model's uint8 input for a uint8 photo that was taken in this condition."""
        return np.rint(self.change(photo, rule)).clip(0, 255).astype(np.uint8)


def _exposed(photo: np.ndarray, rule: ResizeRule, gain: ArrayLike, noise: float) -> np.ndarray:
    # Seeded by the photo, so that it gets the same noise every time.
    generator = np.random.default_rng(int(photo[0].sum()))
    return generator.normal(np.multiply(rule.apply(photo), gain), noise)


def _scale(rule: ResizeRule) -> float:
    return math.sqrt(rule.height * rule.width) / USUAL_SIDE


def _out_of_focus(photo: np.ndarray, rule: ResizeRule) -> np.ndarray:
    return ndimage.gaussian_filter(rule.apply(photo), 2 * _scale(rule), output=float, axes=(0, 1))


def _shaken(photo: np.ndarray, rule: ResizeRule) -> np.ndarray:
    length = max(2, round(9 * _scale(rule)))
    return ndimage.uniform_filter1d(rule.apply(photo), length, axis=1, output=float)


def _tilted(photo: np.ndarray, rule: ResizeRule) -> np.ndarray:
    return ndimage.rotate(rule.apply(photo), 15, reshape=False, order=1, mode="reflect")


def _aliased(photo: np.ndarray, rule: ResizeRule) -> np.ndarray:
    size, box = (rule.width, rule.height), rule.window(*photo.shape[:2])
    return np.asarray(Image.fromarray(photo).resize(size, Image.Resampling.NEAREST, box))


def _compressed(photo: np.ndarray, rule: ResizeRule) -> np.ndarray:
    Image.fromarray(rule.apply(photo)).save(encoded := io.BytesIO(), "JPEG", quality=20)
    return np.asarray(Image.open(encoded))


CONDITIONS = {
    "unchanged": Condition("Unchanged", lambda photo, rule: rule.apply(photo)),
    "dim": Condition("Dim light", partial(_exposed, gain=0.35, noise=4)),
    "noisy": Condition("Sensor noise", partial(_exposed, gain=1.0, noise=8)),
    "warm": Condition("Warm light", partial(_exposed, gain=(1.1, 0.92, 0.65), noise=0)),
    "out_of_focus": Condition("Out of focus", _out_of_focus),
    "shaken": Condition("Shaken", _shaken),
    "tilted": Condition("Tilted", _tilted),
    "aliased": Condition("Aliased", _aliased),
    "compressed": Condition("Heavily compressed, which training never imitates", _compressed),
}


def score_conditions(
    predictor: Predictor, split: Split, labels: Labels, seed: int
) -> list[dict[str, Any]]:
    """Returns the first metric under each of `CONDITIONS`, on one random sample of the photos."""
    rows = np.random.default_rng(seed).permutation(len(split))[:MOST_IMAGES]
    objective = objective_of(labels, predictor.labels)
    targets, rule = objective.truth(split, labels, predictor.labels), predictor.resize_rule

    def under_each(row: int) -> list[np.ndarray]:
        photo = split.image(row)
        return [condition.apply(photo, rule) for condition in CONDITIONS.values()]

    marks = []
    for start in progress(range(0, len(rows), BATCH_SIZE), "Camera conditions", unit=" batches"):
        batch = rows[start : start + BATCH_SIZE]
        views = np.stack(list(parallel_map(under_each, batch)), 1)
        marks.append([objective.marks(targets[batch], predictor(images)) for images in views])
    results, key = list[dict[str, Any]](), objective.key
    for name, own in zip(CONDITIONS, np.concatenate(marks, 1), strict=True):
        results.append({"name": name, "images": len(rows), key: objective.score(own)[key]})
        if objective.is_proportion:
            results[-1][f"{key}_interval"] = interval(results[-1][key], len(rows))
    return results
