"""Makes a trained model's scores mean something, from training images that it never learnt."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from nin_keras import Classifier
from nin_keras.data import Dataset, Split
from nin_keras.data.copies import copy_groups, distinct, first_of_each
from nin_keras.data.dataset import pixel_hashes, places_in_class
from nin_keras.errors import InputError
from nin_keras.evaluation.matching import fold
from nin_keras.evaluation.objectives.one_class import log_loss, minimum
from nin_keras.labels import UNKNOWN
from nin_keras.models.unknown import unknown_layer, with_unknown
from trainers.options.recipe import Recipe
from trainers.tasks.classification.probe import (
    IMAGES_FOR_TOP,
    needs_probe,
    out_of_fold_logits,
    set_top,
)
from trainers.tasks.classification.task import Classification

FRACTION = 0.1
# A top that is fitted again learns from the images set aside too, so more can be spared: this
# fraction for the threshold of `unknown`, and at least this many.
REFITTED_FRACTION = 0.2
REFITTED_WANTED = 100
VIEWS_FOR_TOP = 3
MOST_IMAGES = 500
FEWEST_FOR_TEMPERATURE = 10
FEWEST_FOR_THRESHOLD = 3
IMAGES_FOR_EACH_CLASS = 100
# In logits, for one standard deviation of likeness.
SLOPES = np.array([1.0, 10.0])


def with_calibration(recipe: Recipe, dataset: Dataset) -> Recipe:
    """Settles how many different photos to set aside, and refuses a class that cannot be added."""
    if recipe.unknown_keep != Recipe.unknown_keep and not recipe.unknown:
        raise InputError("`unknown_keep` is for the added class. Add `unknown=True`, or drop it.")
    if not (recipe.calibrate or recipe.unknown):
        return recipe
    taken = [name for name in (*dataset.labels.ids, *dataset.labels.names) if fold(name) == UNKNOWN]
    if recipe.unknown and taken:
        raise InputError(
            f"`unknown=True` adds a class called {UNKNOWN!r}, and the data has one called "
            f"{taken[0]!r}. Rename that class, or use `unknown=False`."
        )
    spare = _to_spare(recipe, dataset.train, recipe.probe_top)
    count = len(distinct(hold_out(dataset, spare)[1]))
    if recipe.unknown and count < FEWEST_FOR_THRESHOLD:
        raise InputError(
            "`unknown=True` sets its threshold from training photos that are set aside, and there "
            "are too few. Add photos to each class, or use `unknown=False`."
        )
    is_worth_it = recipe.unknown or count >= FEWEST_FOR_TEMPERATURE
    return replace(recipe, calibration_images=count * is_worth_it)


def set_aside(dataset: Dataset, recipe: Recipe, model: Classifier) -> tuple[Dataset, Split]:
    """Divides as `hold_out` does. The recipe has the most, as it is settled before the model."""
    if not (recipe.unknown or _fits_temperature(recipe, model)):
        return hold_out(dataset, 0)
    spare = _to_spare(recipe, dataset.train, _refits(recipe, model, len(dataset.train)))
    return hold_out(dataset, min(recipe.calibration_images, max(spare, FEWEST_FOR_TEMPERATURE)))


def _to_spare(recipe: Recipe, split: Split, refits: bool) -> int:
    photos = len(distinct(split))
    fraction = REFITTED_FRACTION if refits and recipe.unknown else FRACTION
    count = max(fraction * photos, REFITTED_WANTED if refits else 0)
    # Enough for one of them to fall below the threshold.
    count = max(count, 1 / (1 - recipe.unknown_keep)) if recipe.unknown else count
    return min(round(count), MOST_IMAGES)


def _fits_temperature(recipe: Recipe, model: Classifier) -> bool:
    """Returns whether to fit a temperature. A kept last layer may have learnt any of the images."""
    return recipe.calibrate and model.has_new_top


def _refits(recipe: Recipe, model: Classifier, images: int) -> bool:
    """Returns whether the last layer is finally fitted to all the training images."""
    is_free = recipe.probe_top and recipe.refit_top and needs_probe(model) and not recipe.keep_best
    return is_free and images <= IMAGES_FOR_TOP


def hold_out(dataset: Dataset, count: int) -> tuple[Dataset, Split]:
    """Returns the data to train on, and about `count` photos left out of it with their copies.

    They go by their pixels, so a later run on more photos, or with another seed, leaves out much
    the same ones, and the layers below its top have not learnt them from this one.
    """
    split = dataset.train
    if not count:
        return dataset, split.take([])
    groups, by_pixels = copy_groups(split), np.argsort(pixel_hashes(split), kind="stable")
    order = by_pixels[np.sort(first_of_each(groups[by_pixels]))]
    targets = split.truth.strata()[order]
    sizes = np.bincount(targets)[targets]
    # The same fraction of each class, and at most half.
    places = (places_in_class(targets) + 0.5) / sizes
    first = np.argsort(places, kind="stable")[:count]
    held = np.isin(groups, groups[order[first[places[first] < 0.5]]])
    rest = replace(dataset, train=split.take(np.flatnonzero(~held)))
    return rest, split.take(np.flatnonzero(held))


def calibrated(
    model: Classifier, task: Classification, held: Split, labelled: Split | None = None
) -> tuple[Classifier, dict[str, Any]]:
    """Returns `model` with what the recipe asks for, and the record of that.

    Args:
        model: A copy of the task's, whose top is changed.
        held: The images that `task` did not train on.
        labelled: Those that it did train on and that have true labels, if not all do.
    """
    recipe, train, classes = task.recipe, labelled or task.dataset.train, len(model.labels)
    refits = _refits(recipe, task.model, len(train) + len(held))
    logits, features, targets = unseen = task.answers(held, len(held))
    groups = copy_groups(held.sample(len(held), task.seed))  # in the order of those answers
    if refits or recipe.unknown:
        seen = task.answers(train, len(train) if refits else IMAGES_FOR_EACH_CLASS * classes)
    if refits:
        # Fitted to clean photos alone, it would forget what the augmentation taught it.
        varied = task.augmented_answers(min(VIEWS_FOR_TOP * len(train), IMAGES_FOR_TOP))
        _, inputs, truths = map(np.concatenate, zip(unseen, seen, varied, strict=True))
        set_top(model, inputs, truths)
        logits = out_of_fold_logits(inputs, truths, classes, task.seed, groups, task.objective)
    once = first_of_each(groups)  # a photo counts once, however many copies it has
    logits, features, targets = logits[once], features[once], targets[once]
    record: dict[str, Any] = {"images": len(held), "refitted": refits}
    if _fits_temperature(recipe, task.model) and len(targets) >= FEWEST_FOR_TEMPERATURE:
        gain, shift, fitted = task.objective.calibration(logits, targets)
        kernel, bias = model.top_variables
        kernel.assign(kernel * np.float32(gain))
        bias.assign(bias * np.float32(gain) + np.float32(shift))
        logits, record = logits * gain + shift, record | fitted
    if recipe.unknown:
        model = with_unknown(model)
        layer = unknown_layer(model)
        layer.adapt(seen.features, seen.targets)
        likeness = np.ravel(layer.likeness(features))
        record["unknown_threshold"] = threshold = least_kept(likeness, recipe.unknown_keep)
        layer.threshold.assign(threshold)
        layer.slope.assign(slope(logits, targets, threshold - likeness))
    return model, record


def least_kept(likeness: np.ndarray, keep: float) -> float:
    """Returns the value that a new image exceeds with probability `keep`."""
    place = (1 - keep) * (len(likeness) + 1)
    if place >= 1:
        return float(np.quantile(likeness, 1 - keep, method="weibull"))
    # Too few images to have one so far out, so it is extrapolated along an exponential tail.
    return float(likeness.min() + math.log(place) * likeness.std() * 0.75)


def slope(logits: np.ndarray, targets: np.ndarray, shortfalls: np.ndarray) -> float:
    """Returns how fast `unknown` gains on the best class, so that scores stay calibrated."""

    def loss(slope: float) -> float:
        added = logits.max(1) + slope * shortfalls
        return log_loss(np.column_stack([logits, added]), targets)

    return minimum(loss, SLOPES / max(shortfalls.std(), 1e-4))
