"""Gives the check of the augmentation a detector's objects and features."""

from dataclasses import replace
from typing import Any

import numpy as np

from nin_keras.data import Dataset
from nin_keras.data.copies import copy_groups, first_of_each
from nin_keras.data.dataset import places_in_class
from nin_keras.detection.networks import Detector
from nin_keras.detection.warping import warp_region
from nin_keras.threads import parallel_map
from trainers.options.recipe import Recipe
from trainers.options.run import RunOptions
from trainers.tasks.detection.dense import DenseDetection
from trainers.tasks.invariance.check import SIDE, Sample, check_augmentation, sample_size
from trainers.tasks.invariance.features import Features, pooled


def check_objects(
    dataset: Dataset, recipe: Recipe, options: RunOptions, weights: str | Detector | None
) -> list[dict[str, Any]]:
    """As `check_augmentation`, on objects that are cut out of the photos."""
    train, generator = dataset.train, np.random.default_rng(options.seed)

    def cut_out(place: np.ndarray) -> np.ndarray:
        photo, target = place
        objects = train.targets[photo]
        boxes = objects.boxes[objects.counted & (objects.classes == target)]
        # Any one of them, with no preference for a side of the photo.
        box = boxes[np.random.default_rng(photo).integers(len(boxes))]
        return np.asarray(warp_region(train.image(photo), box, SIDE)).astype(np.uint8)

    def sample() -> Sample:
        shown, photos = train.truth.classes_shown(), first_of_each(copy_groups(train))
        places = generator.permutation(shown[np.isin(shown[:, 0], photos)])
        turns = np.argsort(places_in_class(places[:, 1]), kind="stable")
        chosen = places[turns[: sample_size(dataset.labels)]]
        return Sample(np.array(list(parallel_map(cut_out, chosen))), chosen[:, 1], dataset.labels)

    def pretrained() -> Features:
        small = replace(recipe, image_size=SIDE)
        return pooled(DenseDetection.build(small, dataset.labels, weights).backbone)

    # Boxes follow a crop, so it cannot change an object's class.
    settled, features = {*options.overrides, "min_area"}, pretrained if weights else None
    return check_augmentation(recipe, settled, sample, features, options.seed)
