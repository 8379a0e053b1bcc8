"""Linear probes: logistic regression on the features that a pretrained network already has."""

from collections.abc import Iterable

import keras
import numpy as np

from nin_keras import Classifier
from nin_keras.data.copies import first_of_each
from nin_keras.evaluation.objectives import ONE_CLASS, Objective, objective_of
from nin_keras.progress import progress

IMAGES_FOR_TOP = 5_000
FOLDS = 5
BATCH_SIZE = 25


def needs_probe(model: Classifier) -> bool:
    """The gradients of a random last layer would wreck the features below it."""
    return model.has_new_top and model.top_variables[0].ndim == 2  # NIN's top is not linear


def set_top(model: Classifier, inputs: np.ndarray, targets: np.ndarray) -> None:
    fitted = objective_of(model.labels).probe(inputs, targets, len(model.labels))
    for variable, value in zip(model.top_variables, fitted, strict=True):
        variable.assign(value)


def out_of_fold_logits(
    inputs: np.ndarray,
    targets: np.ndarray,
    classes: int,
    seed: int,
    groups: np.ndarray | None = None,
    objective: Objective = ONE_CLASS,
) -> np.ndarray:
    """Returns each image's logits from a probe that saw neither it nor its copies.

    Args:
        groups: The images' `copy_groups`, if there may be copies. If it is shorter than `inputs`,
            the later images are only learnt from.
    """
    groups = np.arange(len(inputs)) if groups is None else groups
    logits, firsts = np.empty((len(groups), classes), np.float32), first_of_each(groups)
    # Each class is dealt out over the folds, so that a rare one is never all in one.
    shuffled = np.random.default_rng(seed).permutation(len(firsts))
    order = shuffled[np.lexsort(np.atleast_2d(targets[firsts[shuffled]].T))]
    for fold in range(min(FOLDS, len(order))):
        held = np.flatnonzero(np.isin(groups, order[fold::FOLDS]))
        rest = np.delete(inputs, held, 0), np.delete(targets, held, 0)
        kernel, bias = objective.probe(*rest, classes)
        logits[held] = inputs[held] @ kernel + bias
    return logits


def run_on_batches(
    model: keras.Model, batches: Iterable[tuple[np.ndarray, np.ndarray]], total: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the model's outputs for all the batches, and their targets."""
    outputs, targets = [], []
    with progress(None, "Probing", total=total) as bar:
        for inputs, own in batches:
            outputs.append(run_on_batch(model, inputs))
            targets.append(own)
            bar.update(len(inputs))
    return np.concatenate(outputs), np.concatenate(targets)


def run_on_batch(model: keras.Model, batch: np.ndarray) -> np.ndarray:
    # Always a full batch: it traces once, and oneDNN is very slow on a lone image.
    full = np.resize(batch, (BATCH_SIZE, *batch.shape[1:]))
    return model.predict_on_batch(full)[: len(batch)].astype(np.float32)
