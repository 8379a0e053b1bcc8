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
# Of a square with the input's area. At the second, the file is about as slow as GoogLeNet.
LEAST_SIDE, MOST_SIDE = 256, 400
MOST_ASPECT = 3
LEAST_CROP, SMALL_CROP = 128, 192
EPOCHS_FOR_ONE_CLASS = 16
MANY_PHOTOS = 500
FEWEST_EPOCHS, MOST_EPOCHS = 12, 100
FEWEST_CROPS = 8000


def detection(train: Split, arch: str, pretrained: bool, size: int | str | None = None) -> Recipe:
    """Returns the recipe for these photos, at the user's `size` if there is one."""
    size = size or input_size(train)
    side = crop_side(train, size)
    # With small crops, much of a step's time does not depend on their number.
    has_small_crops = side <= SMALL_CROP and side < min(height_and_width(size))
    from_scratch = Recipe(
        arch=arch,
        image_size=size,
        batch_norm=True,
        crop_side=side,
        stretch=True,
        crop="area",
        min_area=0.4,
        mirror=True,
        photometric=0.6,
        batch_size=16 if has_small_crops else 8,
        optimizer="muon",
        learning_rate=4e-3,
        clip_norm=10.0,
        schedule="linear",
        warmup=0.05,
    )
    epochs = _epochs(train, crops_in_epoch(from_scratch, len(train)))
    if not pretrained:
        return replace(from_scratch, epochs=2 * epochs)
    # A batch of a few unlike scenes has statistics that would only blur the pretrained features.
    fine_tuned = replace(
        from_scratch,
        batch_norm=False,
        epochs=epochs,
        base_rate=0.025,
        frozen_share=0.5,
        frozen_statistics=True,
    )
    published = ARCHITECTURES[arch].pretrained.get("imagenet")
    return replace(fine_tuned, **published.detector_recipe) if published else fine_tuned


def input_size(train: Split) -> int | str:
    """Returns a size in the shape of the photos with objects, at which small ones can be found."""
    heights, widths = image_sizes(train)[[each.counted.any() for each in train.targets]].T
    aspect = np.clip(np.exp(np.log(widths / heights).mean()), 1 / MOST_ASPECT, MOST_ASPECT)
    by_class = (np.sqrt(sides.prod(1)) for sides in object_sides(train))
    small = min(np.percentile(sides, SMALL_PERCENTILE) for sides in by_class)
    side = np.clip(SMALL_OBJECT / small, LEAST_SIDE, MOST_SIDE)
    # Enlarging a photo shows nothing new.
    side = min(side, max(np.median(np.sqrt(heights * widths)), LEAST_CROP))
    return size_of(side, aspect)


def size_of(side: float, aspect: float) -> int | str:
    """Returns the input that has about the area of a square of `side`, at that aspect."""
    return image_size(*(_rounded(side * aspect**power) for power in (-0.5, 0.5)))


def crop_side(train: Split, size: int | str) -> int:
    """Returns the side of the training crops, which most objects of every class fit."""
    pixels = height_and_width(size)[::-1]
    by_class = ((sides * pixels).max(1) for sides in object_sides(train))
    large = max(np.percentile(sides, LARGE_PERCENTILE) for sides in by_class)
    return max(COARSEST_STRIDE * math.ceil(large / COARSEST_STRIDE), LEAST_CROP)


def crop_shape(recipe: Recipe) -> tuple[int, int]:
    assert recipe.image_size
    height, width = height_and_width(recipe.image_size)
    return min(height, recipe.crop_side or height), min(width, recipe.crop_side or width)


def crops_in_epoch(recipe: Recipe, photos: int) -> int:
    """Returns how many crops have the area of all the photos."""
    assert recipe.image_size
    pixels = math.prod(height_and_width(recipe.image_size))
    return math.ceil(photos * pixels / math.prod(crop_shape(recipe)))


def object_sides(train: Split) -> list[np.ndarray]:
    """Returns the widths and heights of each class's objects, as fractions of their photos."""
    boxes = np.concatenate([each.boxes[each.counted] for each in train.targets])
    classes = np.concatenate([each.classes[each.counted] for each in train.targets])
    return [(boxes[:, 2:] - boxes[:, :2])[classes == each] for each in np.unique(classes)]


def _epochs(train: Split, crops: int) -> int:
    """Returns more for more classes and for few photos. `crops` are those of one epoch."""
    epochs = EPOCHS_FOR_ONE_CLASS * math.sqrt(len(object_sides(train)))
    epochs *= math.sqrt(min(1, MANY_PHOTOS / len(train)))
    return min(round(max(epochs, FEWEST_EPOCHS, FEWEST_CROPS / crops)), MOST_EPOCHS)


def _rounded(side: float) -> int:
    return COARSEST_STRIDE * max(1, round(side / COARSEST_STRIDE))
