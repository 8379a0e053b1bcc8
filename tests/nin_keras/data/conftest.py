import itertools
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from nin_keras.data import Augmentation, training_batches
from nin_keras.data.targets import Targets
from nin_keras.resizing import ResizeRule


@pytest.fixture(scope="session")
def picture():
    """A smooth picture with no symmetry, another for every seed."""

    def draw(seed, height=24, width=32):
        corners = np.random.default_rng(seed).integers(30, 226, (2, 3, 3), np.uint8)
        return Image.fromarray(corners).resize((width, height), Image.Resampling.BILINEAR)

    return draw


@pytest.fixture(scope="session")
def write_photos(picture):
    """Saves another picture under each name, and gives the root."""
    seeds = itertools.count(1000)

    def write(root, *names, size=(24, 32)):
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            picture(next(seeds), *size).save(root / name)
        return root

    return write


@pytest.fixture(scope="session")
def contents():
    """Maps each image's path below `root` to its class, for both sides of a data set."""

    def describe(dataset, root):
        return tuple(
            {
                split.name(index).removeprefix(f"{root}/"): dataset.labels.ids[target]
                for index, target in enumerate(split.targets)
            }
            for split in (dataset.train, dataset.validation)
        )

    return describe


@pytest.fixture(scope="session")
def as_trained():
    """Every image of a split, in order, as TensorFlow feeds it to a training step."""

    def run(split, rule=None, augmentation=None):
        numbered = replace(split, truth=Targets(np.arange(len(split))))
        rule, augmentation = rule or ResizeRule(24, 32), augmentation or Augmentation()
        images, numbers = next(iter(training_batches(numbered, rule, augmentation, len(split))))
        return images.numpy()[np.argsort(numbers)]

    return run
