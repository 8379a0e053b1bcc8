"""The augmentations that can change a class, each as a few fixed examples of what it does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import tensorflow as tf

from nin_keras.data.pipeline import camera
from nin_keras.data.pipeline.colour import distort_colours
from trainers.options.recipe import Recipe

Example = Callable[[tf.Tensor], tf.Tensor]
"""Changes one float32 RGB image."""


@dataclass(frozen=True)
class Change:
    field: str
    """Of a recipe, and its flag."""
    off: Any
    """The value that leaves the images alone."""
    title: str
    examples: Callable[[Recipe], Sequence[Example]]

    def is_in(self, recipe: Recipe) -> bool:
        is_unused = self.field == "min_area" and recipe.crop not in ("area", "frame")
        return not is_unused and getattr(recipe, self.field) != self.off


def _recoloured(image: tf.Tensor, strength: float, **amounts: float) -> tf.Tensor:
    names = ("brightness", "contrast", "saturation", "hue")
    draws = [(1 + amounts.get(name, 0)) / 2 for name in names] + [0.5] * 3
    return distort_colours(image[None], tf.constant([draws]), strength)[0]


def _recolourings(recipe: Recipe) -> list[Example]:
    return [
        partial(_recoloured, strength=recipe.photometric, **{name: amount})
        for name, amount in (("brightness", -1), ("saturation", -1), ("hue", -1), ("hue", 1))
    ]


def _centre(image: tf.Tensor, area: float) -> tf.Tensor:
    return tf.image.resize(tf.image.central_crop(image, area**0.5), image.shape[:2])


def _blurred(image: tf.Tensor) -> tf.Tensor:
    return camera.defocus(image, camera.MAX_DEFOCUS * image.shape[0])


def _shaken(image: tf.Tensor) -> tf.Tensor:
    return camera.shake(image, camera.MAX_SHAKE * image.shape[0], 0.0)


_TILTS = [partial(camera.tilt, degrees=sign * camera.MAX_TILT_DEGREES) for sign in (-1, 1)]
_TINTS = [partial(camera.tint, warm=w, green=g) for w, g in ((1, 0), (-1, 0), (0, 1))]

CHANGES = (
    Change("mirror", False, "mirroring", lambda _: [lambda image: image[:, ::-1]]),
    Change("min_area", 1.0, "cropping", lambda recipe: [partial(_centre, area=recipe.min_area)]),
    Change("tilt", False, "turning", lambda _: _TILTS),
    Change("photometric", 0.0, "recolouring", _recolourings),
    Change("tint", False, "coloured light", lambda _: _TINTS),
    Change("dim", False, "dim light", lambda _: [lambda image: image * camera.EXPOSURES[0]]),
    Change("blur", False, "blurring", lambda _: [_blurred, _shaken]),
)
