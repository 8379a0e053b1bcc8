"""Cuts a window from a photo and stretches it to a square."""

from typing import Any

import tensorflow as tf

from nin_keras.weights.stored import PIXEL_MEAN

# R-CNN leaves 16 of the input's 224 pixels on each side for what surrounds the region.
CONTEXT = 16 / (224 - 2 * 16)


def warp(photo: Any, window: Any, size: int) -> tf.Tensor:
    """`[size, size, 3]` float32. What lies beyond the photo gets the mean colour."""
    pixels = tf.cast(tf.shape(photo)[:2], tf.float32)
    start, end = (tf.reverse(corner, [0]) * pixels for corner in (window[:2], window[2:]))
    scale = size / (end - start)
    resampled = tf.raw_ops.ScaleAndTranslate(
        images=photo[None],
        size=[size, size],
        scale=scale,
        translation=-start * scale,
        kernel_type="triangle",
        antialias=True,
    )[0]
    # The operator leaves black wherever a pixel's centre falls outside the photo.
    centres = (tf.range(size, dtype=tf.float32)[:, None] + 0.5) / scale + start
    within = tf.cast((centres >= 0) & (centres <= pixels), tf.float32)
    outside = 1 - within[:, None, :1] * within[None, :, 1:]
    return tf.ensure_shape(resampled + outside * PIXEL_MEAN, [size, size, 3])


def warp_region(photo: Any, box: Any, size: int) -> tf.Tensor:
    margin = CONTEXT * (box[2:] - box[:2])
    return warp(photo, tf.concat([box[:2] - margin, box[2:] + margin], 0), size)
