"""The settings of augmentation, and its crops. Each is a pure function of draws from [0, 1)."""

import math
from dataclasses import dataclass

import tensorflow as tf

from nin_keras.errors import InputError

CROPS = ("none", "pad", "area", "frame")
MAX_ASPECT = 4 / 3
AREA_ATTEMPTS = 10
WHOLE_FRAME_CHANCE = 0.25
# How many draws each change takes for one image.
SHIFT_DRAWS = 2
AREA_DRAWS = 2 * AREA_ATTEMPTS + 2
CUTOUT_DRAWS = 2
CUTOUT_GREY = 127.5


@dataclass(frozen=True)
class Augmentation:
    """How training images are varied.

    Args:
        crop: "none" resizes as evaluation does. "pad" then adds `pad` black pixels on every side
            and crops at random (Network In Network). "area" cuts from `min_area` to all of the
            photo, at an aspect of 3/4 to 4/3, and resizes it by a random method (GoogLeNet).
            "frame" takes the whole photo, or from `min_area` of it in any shape, and stretches
            that, mostly without antialiasing.
        mirror: Whether half of the images are flipped from left to right.
        photometric: The strength of the changes to brightness, contrast, saturation, hue and
            lighting. 0 is none and 1 is the usual strength for ImageNet.
        cutout: The side of a square, as a fraction of the image's, that is painted grey at a random
            place (DeVries and Taylor, 2017). It may reach over the edge.
        tilt: Whether some images are turned by up to 25°.
        blur: Whether some are out of focus or shaken.
        dim: Whether some are badly exposed or noisy.
        tint: Whether some are in coloured light.
        short_side: Larger photos are shrunk to this short side once, into the cache. They are then
            quicker to decode, and a small crop has less detail.
        alternate: Whether `mirror` flips each image in every other epoch, and not at random, so
            that two epochs never show it the same way round (Jordan, 2024).
    """

    crop: str = "none"
    pad: int = 4
    min_area: float = 0.08
    mirror: bool = False
    photometric: float = 0.0
    cutout: float = 0.0
    tilt: bool = False
    blur: bool = False
    dim: bool = False
    tint: bool = False
    short_side: int | None = None
    alternate: bool = False

    def __post_init__(self) -> None:
        for name, is_valid, wanted in (
            ("crop", self.crop in CROPS, f"one of {', '.join(CROPS)}"),
            ("pad", self.pad >= 0, "0 or more"),
            ("min_area", 0 < self.min_area <= 1, "above 0 and at most 1"),
            ("photometric", 0 <= self.photometric <= 2, "from 0 to 2"),
            ("cutout", 0 <= self.cutout < 1, "from 0 to below 1"),
            ("short_side", self.short_side is None or self.short_side > 0, "above 0"),
        ):
            if not is_valid:
                raise InputError(f"{name} must be {wanted}. Received: {getattr(self, name)!r}.")


def shift(images: tf.Tensor, draws: tf.Tensor, pad: int) -> tf.Tensor:
    """Pads and crops a whole batch, each image in its own way."""
    _, height, width, _ = images.shape
    images = tf.pad(images, [(0, 0), (pad, pad), (pad, pad), (0, 0)])
    rows = tf.range(height) + pick(draws[:, :1], 2 * pad + 1)
    columns = tf.range(width) + pick(draws[:, 1:], 2 * pad + 1)
    images = tf.gather(images, rows, axis=1, batch_dims=1)
    return tf.gather(images, columns, axis=2, batch_dims=1)


def mirror(images: tf.Tensor, draws: tf.Tensor) -> tf.Tensor:
    """Flips half of the images, given as a batch or one at a time."""
    if images.shape.rank == 3:
        return tf.cond(draws[0] < 0.5, lambda: tf.reverse(images, [1]), lambda: images)
    # Only three dimensions get TensorFlow's fast kernel.
    rows = tf.reshape(images, [-1, *images.shape[2:]])
    flipped = tf.reshape(tf.reverse(rows, [1]), tf.shape(images))
    # Unlike tf.where, this old form takes one condition for a whole image, and is far faster.
    return tf.raw_ops.Select(condition=draws[:, 0] < 0.5, x=flipped, y=images)


def cut_out(images: tf.Tensor, draws: tf.Tensor, fraction: float) -> tf.Tensor:
    """Paints a grey square on each image of a float32 batch."""
    rows, columns = (
        tf.abs((tf.range(side, dtype=tf.float32) + 0.5) / side - centres[:, None]) < fraction / 2
        for side, centres in zip(images.shape[1:3], tf.unstack(draws, axis=1), strict=True)
    )
    return tf.where((rows[:, :, None] & columns[:, None])[..., None], CUTOUT_GREY, images)


def area_windows(sizes: tf.Tensor, draws: tf.Tensor, min_area: float, aspect: float) -> tf.Tensor:
    """`[top, left, height, width]` for each `[height, width]`, around the model's `aspect`."""
    heights, widths = tf.split(tf.cast(sizes, tf.float32), 2, axis=1)
    area_draws, aspect_draws, places = tf.split(draws, [AREA_ATTEMPTS, AREA_ATTEMPTS, 2], axis=1)
    areas = heights * widths * (min_area + (1 - min_area) * area_draws)
    aspects = aspect * tf.exp(math.log(MAX_ASPECT) * (2 * aspect_draws - 1))
    # If no attempt fits, as in a panorama, the last resort is the largest window that does.
    nearest = tf.clip_by_value(widths / heights, aspect / MAX_ASPECT, aspect * MAX_ASPECT)
    rows = tf.concat([tf.sqrt(areas / aspects), tf.minimum(heights, widths / nearest)], 1)
    columns = tf.concat([tf.sqrt(areas * aspects), tf.minimum(widths, heights * nearest)], 1)
    attempts = tf.cast(tf.maximum(tf.round(tf.stack([rows, columns], -1)), 1), tf.int32)
    fits = tf.reduce_all(attempts <= sizes[:, None], -1)
    first = tf.reduce_min(tf.where(fits, tf.range(AREA_ATTEMPTS + 1), AREA_ATTEMPTS), 1)
    extents = tf.gather(attempts, first, batch_dims=1)
    return tf.concat([pick(places, sizes - extents + 1), extents], 1)


def frame_windows(sizes: tf.Tensor, draws: tf.Tensor, min_area: float) -> tf.Tensor:
    """`[top, left, height, width]` for each `[height, width]`, of any shape that fits in it."""
    areas = tf.where(draws[:, :1] < WHOLE_FRAME_CHANCE, 1.0, 1 - (1 - min_area) * draws[:, 1:2])
    fractions = areas ** tf.concat([draws[:, 2:3], 1 - draws[:, 2:3]], 1)
    extents = tf.maximum(tf.cast(tf.round(fractions * tf.cast(sizes, tf.float32)), tf.int32), 1)
    return tf.concat([pick(draws[:, 3:5], sizes - extents + 1), extents], 1)


def pick(draws: tf.Tensor, choices: tf.Tensor | int) -> tf.Tensor:
    """Whole numbers from 0 to `choices` - 1."""
    return tf.minimum(tf.cast(draws * tf.cast(choices, tf.float32), tf.int32), choices - 1)
