"""Gives the check of the augmentation a classifier's images and features."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np

from nin_keras.data import Dataset
from nin_keras.data.copies import distinct
from nin_keras.models.parts import wiring_of
from nin_keras.resizing import ResizeRule, height_and_width
from trainers.options.recipe import Recipe
from trainers.options.run import RunOptions
from trainers.tasks.invariance.check import SIDE, Sample, check_augmentation, sample_size
from trainers.tasks.invariance.features import Features, pooled
from trainers.tasks.networks import architecture, build_network


def check_classes(
    dataset: Dataset, recipe: Recipe, options: RunOptions, weights: str | None
) -> list[dict[str, Any]]:
    """As `check_augmentation`, on the part of each photo that the model will see."""
    assert recipe.image_size
    side = min(SIDE, max(height_and_width(recipe.image_size)))
    # Other networks' weights may fit only their own size, and have seen few images.
    is_pretrained = weights and architecture(recipe.arch).pretrained and not recipe.normalization
    if is_pretrained:
        side = architecture(recipe.arch).side_within(side)

    def sample() -> Sample:
        photos = distinct(dataset.train)
        truth, labels = photos.truth.as_classes(dataset.labels)
        # Labels can make more combinations than a sample has room for, so it takes the commonest.
        commonest = np.argsort(-np.bincount(truth.values), kind="stable")[: 2 * len(dataset.labels)]
        photos = replace(photos, truth=truth).take(np.flatnonzero(np.isin(truth.values, commonest)))
        split = photos.sample(sample_size(dataset.labels), options.seed)
        rule = ResizeRule(side, side, recipe.crop_fraction, recipe.stretch)
        images = np.stack([rule.apply(photo) for photo in split.photos()])
        return Sample(images, split.targets, labels)

    def pretrained() -> Features:
        small = replace(recipe, image_size=side, aux_heads=False)
        network = build_network(small, dataset.labels, weights, include_top=False)
        return pooled(keras.Model(network.input, list(wiring_of(network).pyramid.values())))

    features = pretrained if is_pretrained else None
    return check_augmentation(recipe, options.overrides, sample, features, options.seed)
