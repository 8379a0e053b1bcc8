"""Makes a trained model's scores mean something, from training images that it never learnt."""

import math
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from nin_keras import Classifier
from nin_keras.data import Dataset, Split, evaluation_batches
from nin_keras.data.dataset import pixel_hashes, places_in_class
from nin_keras.errors import InputError
from nin_keras.evaluation.matching import fold, match_classes
from nin_keras.labels import UNKNOWN
from nin_keras.models.unknown import logits_of, top_features, unknown_layer, with_unknown
from trainers.recipes.recipe import Recipe
from trainers.tasks.classification.probe import BATCH_SIZE, run_on_batches

FRACTION = 0.2
FEWEST_IMAGES = 10
MOST_IMAGES = 500
IMAGES_FOR_EACH_MEAN = 100
IMAGES_FOR_MEANS = 5_000
SHARPENING = (0.1, 10.0)
SLOPES = (5.0, 100.0)


def with_calibration(recipe: Recipe, dataset: Dataset) -> Recipe:
    """Says how many images to set aside, and refuses a class that cannot be added."""
    if not (recipe.calibrate or recipe.unknown):
        return recipe
    taken = [name for name in (*dataset.labels.ids, *dataset.labels.names) if fold(name) == UNKNOWN]
    if recipe.unknown and taken:
        raise InputError(
            f"`unknown=True` adds a class called {UNKNOWN!r}, and the data has one called "
            f"{taken[0]!r}. Rename that class, or drop `unknown`."
        )
    count = min(round(FRACTION * len(dataset.train)), MOST_IMAGES)
    count = len(hold_out(dataset, count)[1])
    if count >= FEWEST_IMAGES:
        return replace(recipe, calibration_images=count)
    if recipe.unknown:
        raise InputError(
            f"`unknown=True` needs at least {math.ceil(FEWEST_IMAGES / FRACTION)} training photos, "
            "with several of each class, to set its threshold. Add photos, or drop `unknown`."
        )
    return recipe


def hold_out(dataset: Dataset, count: int) -> tuple[Dataset, Split]:
    """The data to train on, and about `count` training images that are left out of it.

    They go by their pixels, so a later run on more photos, or with another seed, leaves out much
    the same ones, and its model has not learnt them from this one.
    """
    split = dataset.train
    if not count:
        return dataset, split.take([])
    order = np.argsort(pixel_hashes(split), kind="stable")
    targets = split.targets[order]
    sizes = np.bincount(targets)[targets]
    # The same fraction of each class, and never its last image.
    places = (places_in_class(targets) + 0.5) / sizes
    first = np.argsort(places, kind="stable")[:count]
    held = np.isin(np.arange(len(split)), order[first[places[first] < 0.5]])
    rest = replace(dataset, train=split.take(np.flatnonzero(~held)))
    return rest, split.take(np.flatnonzero(held))


def calibrated(
    model: Classifier, dataset: Dataset, recipe: Recipe, seed: int
) -> tuple[Classifier, dict[str, Any]]:
    """The model with what the recipe asks for, and the record of that. Its top is changed."""
    rest, held = hold_out(dataset, recipe.calibration_images)
    positions = match_classes(dataset.labels, model.labels)
    outputs = np.array([positions[index] for index in range(len(positions))])
    splits = [held]
    if recipe.unknown:
        count = min(IMAGES_FOR_EACH_MEAN * len(outputs), max(IMAGES_FOR_MEANS, 10 * len(outputs)))
        splits.append(rest.train.sample(count, seed))
    rule, classes = model.resize_rule, len(model.labels)
    parts = [logits_of(model), *([top_features(model)] if recipe.unknown else [])]
    both = keras.Model(model.inputs[0], keras.ops.concatenate(parts, -1))
    batches = (x for split in splits for x, _ in evaluation_batches(split, rule, BATCH_SIZE))
    found = run_on_batches(both, batches, sum(map(len, splits)), "Calibrating the scores")
    logits, features = found[: len(held), :classes], found[:, classes:]
    targets = outputs[held.targets]
    record: dict[str, Any] = {"images": len(held)}
    if recipe.calibrate:
        gain = sharpening(logits, targets)
        for variable in model.top_variables:
            variable.assign(variable * gain)
        logits, record["temperature"] = logits * gain, 1 / gain
    if recipe.unknown:
        model = with_unknown(model)
        layer = unknown_layer(model)
        layer.adapt(features[len(held) :], outputs[splits[1].targets])
        likeness = np.ravel(layer.likeness(features[: len(held)]))
        record["unknown_threshold"] = threshold = least_kept(likeness, recipe.unknown_keep)
        layer.threshold.assign(threshold)
        layer.slope.assign(slope(logits, targets, threshold - likeness))
    return model, record


def sharpening(logits: np.ndarray, targets: np.ndarray) -> float:
    """The factor on the logits that makes these answers likeliest (Guo et al., 2017)."""
    # As in Platt's scaling: a few images that are all right do not show that the model never errs.
    doubt = 1 / (len(targets) + 2)
    runners_up = np.where(np.eye(logits.shape[1], dtype=bool)[targets], -np.inf, logits).argmax(1)

    def loss(gain: float) -> float:
        scaled = gain * logits
        return (1 - doubt) * _loss(scaled, targets) + doubt * _loss(scaled, runners_up)

    return _best(loss, SHARPENING)


def least_kept(likeness: np.ndarray, keep: float) -> float:
    """The value that a new image exceeds with probability `keep`."""
    place = (1 - keep) * (len(likeness) + 1)
    if place >= 1:
        return float(np.quantile(likeness, 1 - keep, method="weibull"))
    # Too few images to have one so far out, so it is extrapolated along an exponential tail.
    return float(likeness.min() + math.log(place) * likeness.std() / 2)


def slope(logits: np.ndarray, targets: np.ndarray, shortfalls: np.ndarray) -> float:
    """How fast `unknown` gains on the best class, so that real images' scores stay calibrated."""

    def loss(slope: float) -> float:
        added = logits.max(1) + slope * shortfalls
        return _loss(np.column_stack([logits, added]), targets)

    return _best(loss, SLOPES)


def _loss(logits: np.ndarray, targets: np.ndarray) -> float:
    return -log_softmax(logits, 1)[np.arange(len(targets)), targets].mean()


def _best(loss: Any, bounds: tuple[float, float]) -> float:
    return float(minimize_scalar(loss, bounds=bounds, method="bounded").x)
