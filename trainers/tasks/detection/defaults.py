"""The default detector's recipe, chosen from the data. Like any default, it may improve."""

import math
from dataclasses import replace

import numpy as np

from nin_keras.data import Split
from nin_keras.data.dataset import image_sizes
from nin_keras.detection.networks.detector import COARSEST_STRIDE
from nin_keras.models.backbones import ARCHITECTURES
from nin_keras.resizing import height_and_width, image_size
from trainers.options.recipe import Recipe

SMALL_PERCENTILE, LARGE_PERCENTILE = 10, 90
SMALL_OBJECT = 24
"""The side, in pixels of the input, that the small objects of every class should have."""
# Of a square with the input's area. Beyond the second, the file is slower than GoogLeNet.
LEAST_SIDE, MOST_SIDE = 256, 496
MOST_ASPECT = 3
LEAST_CROP = 128
BATCH_SIZE = 8


def detection(train: Split, arch: str, pretrained: bool, size: int | str | None = None) -> Recipe:
    """Returns the recipe for these photos, at the user's `size` if there is one."""
    size = size or input_size(train)
    fine_tuned = Recipe(
        arch=arch,
        image_size=size,
        crop_side=crop_side(train, size),
        stretch=True,
        crop="area",
        min_area=0.45,
        mirror=True,
        photometric=0.4,
        epochs=20,
        batch_size=BATCH_SIZE,
        optimizer="adamw",
        learning_rate=1e-4,
        clip_norm=10.0,
        top_rate=30.0,
        frozen_share=0.5,
        schedule="linear",
        warmup=0.05,
    )
    if not pretrained:
        return replace(
            fine_tuned, batch_norm=True, learning_rate=3e-3, top_rate=1.0, frozen_share=0.0
        )
    published = ARCHITECTURES[arch].pretrained.get("imagenet")
    return replace(fine_tuned, **published.detector_recipe) if published else fine_tuned


def input_size(train: Split) -> int | str:
    """Returns a size in the photos' usual shape, at which small objects can still be found."""
    heights, widths = image_sizes(train).T
    aspect = np.clip(np.exp(np.log(widths / heights).mean()), 1 / MOST_ASPECT, MOST_ASPECT)
    small = min(np.percentile(np.sqrt(sides.prod(1)), SMALL_PERCENTILE) for sides in _sides(train))
    side = np.clip(SMALL_OBJECT / small, LEAST_SIDE, MOST_SIDE)
    # Enlarging a photo shows nothing new.
    side = min(side, max(np.median(np.sqrt(heights * widths)), LEAST_CROP))
    return image_size(*(_rounded(side * aspect**power) for power in (-0.5, 0.5)))


def crop_side(train: Split, size: int | str) -> int:
    """Returns the side of the training crops, which most objects of every class fit."""
    pixels = height_and_width(size)[::-1]
    large = max(np.percentile((sides * pixels).max(1), LARGE_PERCENTILE) for sides in _sides(train))
    return max(_rounded(large), LEAST_CROP)


def crop_shape(recipe: Recipe) -> tuple[int, int]:
    assert recipe.image_size and recipe.crop_side
    height, width = height_and_width(recipe.image_size)
    return min(height, recipe.crop_side), min(width, recipe.crop_side)


def crops_in_epoch(recipe: Recipe, photos: int) -> int:
    """Returns how many crops have the area of all the photos."""
    assert recipe.image_size
    pixels = math.prod(height_and_width(recipe.image_size))
    return math.ceil(photos * pixels / math.prod(crop_shape(recipe)))


def _sides(train: Split) -> list[np.ndarray]:
    """Returns the widths and heights of each class's objects, as fractions of their photos."""
    boxes = np.concatenate([each.boxes[each.counted] for each in train.targets])
    classes = np.concatenate([each.classes[each.counted] for each in train.targets])
    return [(boxes[:, 2:] - boxes[:, :2])[classes == each] for each in np.unique(classes)]


def _rounded(side: float) -> int:
    return COARSEST_STRIDE * max(1, round(side / COARSEST_STRIDE))
