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
TILT_DEGREES = 15

Resize = Callable[[np.ndarray, ResizeRule], np.ndarray]


def _by_rule(photo: np.ndarray, rule: ResizeRule) -> np.ndarray:
    return rule.apply(photo)


def _by_nearest(photo: np.ndarray, rule: ResizeRule) -> np.ndarray:
    size, box = (rule.width, rule.height), rule.window(*photo.shape[:2])
    return np.asarray(Image.fromarray(photo).resize(size, Image.Resampling.NEAREST, box))


@dataclass(frozen=True)
class Condition:
    title: str
    change: Callable[[np.ndarray], np.ndarray] = np.asarray
    """Takes and gives the resized photo, in uint8."""
    resize: Resize = _by_rule

    def apply(self, photo: np.ndarray, rule: ResizeRule) -> np.ndarray:
        """Returns the model's uint8 input for a uint8 photo that was taken in this condition."""
        return self.change(self.resize(photo, rule))


def _rounded(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def _exposed(view: np.ndarray, gain: ArrayLike, noise: float) -> np.ndarray:
    exposed = view * np.asarray(gain, np.float32)
    if noise:
        # Seeded by the photo, so that it gets the same noise every time.
        generator = np.random.default_rng(int(view[0].sum()))
        exposed += noise * generator.standard_normal(view.shape, np.float32)
    return _rounded(exposed)


def _scale(view: np.ndarray) -> float:
    return math.sqrt(view.shape[0] * view.shape[1]) / USUAL_SIDE


def _out_of_focus(view: np.ndarray) -> np.ndarray:
    return _rounded(ndimage.gaussian_filter(view, 2 * _scale(view), output="float32", axes=(0, 1)))


def _shaken(view: np.ndarray) -> np.ndarray:
    length = max(2, round(9 * _scale(view)))
    return _rounded(ndimage.uniform_filter1d(view, length, axis=1, output="float32"))


def _tilted(view: np.ndarray) -> np.ndarray:
    # Pillow is several times as fast as SciPy, but cannot fill the corners by reflection.
    margin = math.ceil(max(view.shape) * math.sin(math.radians(TILT_DEGREES)) / 2) + 1
    padded = Image.fromarray(np.pad(view, [(margin, margin)] * 2 + [(0, 0)], "symmetric"))
    turned = np.asarray(padded.rotate(TILT_DEGREES, Image.Resampling.BILINEAR))
    return turned[margin:-margin, margin:-margin]


def _compressed(view: np.ndarray) -> np.ndarray:
    Image.fromarray(view).save(encoded := io.BytesIO(), "JPEG", quality=20)
    return np.asarray(Image.open(encoded))


CONDITIONS = {
    "unchanged": Condition("Unchanged"),
    "dim": Condition("Dim light", partial(_exposed, gain=0.35, noise=4)),
    "noisy": Condition("Sensor noise", partial(_exposed, gain=1.0, noise=8)),
    "warm": Condition("Warm light", partial(_exposed, gain=(1.1, 0.92, 0.65), noise=0)),
    "out_of_focus": Condition("Out of focus", _out_of_focus),
    "shaken": Condition("Shaken", _shaken),
    "tilted": Condition("Tilted", _tilted),
    "aliased": Condition("Aliased", resize=_by_nearest),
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
        photo, conditions = split.image(row), CONDITIONS.values()
        views = {resize: resize(photo, rule) for resize in {each.resize for each in conditions}}
        return [each.change(views[each.resize]) for each in conditions]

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
