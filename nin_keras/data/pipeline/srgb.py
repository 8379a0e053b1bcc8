"""Applies colour profiles inside tf.data, since converted copies would take much room."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from nin_keras.data.images.colour_profiles import SHAPER, from_linear, to_linear
from nin_keras.data.images.storage import EncodedImages

# Of light. Near black, a step is a fifth of a level.
STEPS = 2**14


def srgb_converter(
    images: EncodedImages, rows: np.ndarray
) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """Returns a function from an image's position in `rows` and its uint8 pixels to sRGB."""
    if not images.shapers:
        return lambda _, pixels: pixels
    known = {shaper: number for number, shaper in enumerate(dict.fromkeys(images.shapers.values()))}
    places = zip(map(images.paths.__getitem__, rows), images.table["offset"][rows], strict=True)
    own = (images.shapers.get(place, "") for place in places)
    numbers = tf.constant(np.array([known.get(shaper, -1) for shaper in own], np.int32))
    shapers = np.frombuffer(bytes.fromhex("".join(known)), SHAPER)
    curves = tf.constant(to_linear(shapers["curve"]), tf.float32)
    matrices = tf.constant(shapers["matrix"] * STEPS)
    levels = tf.constant(np.rint(from_linear(np.arange(STEPS + 1) / STEPS)).astype(np.uint8))

    def convert(index: tf.Tensor, pixels: tf.Tensor) -> tf.Tensor:
        number = tf.gather(numbers, index)

        def shaped() -> tf.Tensor:
            light = tf.gather(curves[number], tf.cast(tf.reshape(pixels, [-1, 3]), tf.int32))
            steps = tf.clip_by_value(light @ matrices[number] + 0.5, 0, STEPS)
            return tf.reshape(tf.gather(levels, tf.cast(steps, tf.int32)), tf.shape(pixels))

        return tf.ensure_shape(tf.cond(number < 0, lambda: pixels, shaped), [None, None, 3])

    return convert
