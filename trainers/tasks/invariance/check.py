"""Tries each augmentation on a sample of the training images, and says which to leave out."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from nin_keras.data.dataset import places_in_class
from nin_keras.labels import Labels
from nin_keras.logs import get_logger
from nin_keras.progress import progress
from trainers.options.recipe import Recipe
from trainers.tasks.invariance.changes import CHANGES, Example
from trainers.tasks.invariance.confusion import FOLDS, LEAST_EXPLAINED, ClassGeometry
from trainers.tasks.invariance.features import Features, random_features

log = get_logger(__name__)

SIDE = 96
"""Larger images are judged at this size."""
IMAGES_FOR_EACH_CLASS = 20
FEWEST_IMAGES, MOST_IMAGES = 300, 3_000
BATCH_SIZE = 20


@dataclass(frozen=True)
class Sample:
    images: np.ndarray
    """uint8 RGB, all of one size, and no two of a class from the same photo."""
    targets: np.ndarray
    labels: Labels


def sample_size(labels: Labels) -> int:
    return min(max(IMAGES_FOR_EACH_CLASS * len(labels), FEWEST_IMAGES), MOST_IMAGES)


def check_augmentation(
    recipe: Recipe,
    flags: Collection[str],
    sample: Callable[[], Sample],
    pretrained: Callable[[], Features] | None,
    seed: int,
) -> list[dict[str, Any]]:
    """Returns a verdict on each of the recipe's changes that `flags` does not settle.

    Args:
        pretrained: Gives the features of the run's starting weights, which see more than random
            ones do. Either kind can rule a change out.
    """
    changes = [each for each in CHANGES if each.is_in(recipe) and each.field not in flags]
    if not changes:
        return []
    whole = sample()
    judged = np.bincount(whole.targets)[whole.targets] >= FOLDS
    classes, targets = np.unique(whole.targets[judged], return_inverse=True)
    if len(classes) < 2:
        return []
    images, folds = whole.images[judged], places_in_class(targets) % FOLDS
    kinds = [random_features(seed), *([pretrained()] if pretrained else [])]
    geometries = [ClassGeometry(x, targets, folds) for x in _features(images, tf.identity, kinds)]
    verdicts = []
    for change in progress(changes, "Checking the augmentation", unit=" changes"):
        explained, *pair = max(
            geometry.confusion(changed)
            for example in change.examples(recipe)
            for geometry, changed in zip(geometries, _features(images, example, kinds), strict=True)
        )
        confused = [whole.labels.names[index] for index in classes[pair]]
        is_safe = explained < LEAST_EXPLAINED
        verdicts.append(
            {
                "change": change.title,
                "setting": change.field,
                "value": getattr(recipe, change.field) if is_safe else change.off,
                "confuses": [] if is_safe else confused,
            }
        )
    _announce(verdicts)
    return verdicts


def _features(images: np.ndarray, example: Example, kinds: Sequence[Features]) -> list[np.ndarray]:
    rows, traced = [], tf.function(example, autograph=False)
    for start in range(0, len(images), BATCH_SIZE):
        batch = tf.unstack(tf.cast(images[start : start + BATCH_SIZE], tf.float32))
        changed = np.stack(list(map(traced, batch))).clip(0, 255)
        rows.append([features(changed) for features in kinds])
    return list(map(np.concatenate, zip(*rows, strict=True)))


def _announce(verdicts: Sequence[dict[str, Any]]) -> None:
    for verdict in verdicts:
        if verdict["confuses"]:
            log.info(
                "Training without {change}, which makes {confuses[0]!r} look like {confuses[1]!r} "
                "(`{setting}={value}`).".format_map(verdict)
            )
    if safe := [verdict["change"] for verdict in verdicts if not verdict["confuses"]]:
        log.info(f"Training with these, which were not seen to change a class: {', '.join(safe)}.")
