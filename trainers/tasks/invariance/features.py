"""Vectors that describe images, from a network's maps."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from nin_keras.evaluation.keras_predictor import run_forward
from nin_keras.weights.stored import PIXEL_MEAN, PIXEL_SCALE

RANDOM_FILTERS = (32, 64, 128)
# The random network halves its maps until they are this small. It strides over large ones.
SMALLEST_MAP, LARGE_MAP = 8, 64

Features = Callable[[np.ndarray], np.ndarray]
"""From `[N, height, width, 3]` RGB in 0–255 to `[N, features]`."""


def random_features(seed: int) -> Features:
    """Uses a small network of random filters, which sees colours, edges and corners."""
    generator, channels = np.random.default_rng(seed), (3, *RANDOM_FILTERS)
    shapes = [(3, 3, *pair) for pair in zip(channels, RANDOM_FILTERS, strict=False)]
    kernels = [generator.standard_normal(shape, np.float32) for shape in shapes]
    # With less of its mean, a filter responds more to edges than to brightness.
    kernels = [kernel - 0.75 * kernel.mean((0, 1)) for kernel in kernels]

    def maps(images: tf.Tensor) -> list[tf.Tensor]:
        x, found = (images - PIXEL_MEAN) * PIXEL_SCALE, []
        for kernel in kernels:
            stride = 2 if x.shape[1] > LARGE_MAP else 1
            x = tf.nn.relu(tf.nn.conv2d(x, kernel, stride, "SAME"))
            found.append(x := tf.nn.avg_pool2d(x, 2, 2, "SAME") if x.shape[1] > SMALLEST_MAP else x)
        return found

    return pooled(maps)


def pooled(maps: Callable[[tf.Tensor], Sequence[tf.Tensor]]) -> Features:
    """Describes maps by each channel's mean and peak, and by a coarse grid of the first."""

    @tf.function(autograph=False)
    def forward(images: tf.Tensor) -> tf.Tensor:
        found = [tf.cast(each, tf.float32) for each in tf.nest.flatten(maps(images))]
        pools = [pool(each, (1, 2)) for each in found for pool in (tf.reduce_mean, tf.reduce_max)]
        grid = tf.image.resize(found[0], (3, 3), "area")
        return tf.concat([*pools, tf.reshape(grid, [tf.shape(images)[0], -1])], 1)

    return lambda images: run_forward(forward, images)
