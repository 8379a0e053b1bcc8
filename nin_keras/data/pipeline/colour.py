"""GoogLeNet's five photometric distortions, as one affine map of each image's colours."""

import math

import numpy as np
import tensorflow as tf

COLOUR_DRAWS = 7
PIXELS_AT_ONCE = 8
# At strength 1. The paper gives no figures, so these are the ones usual for ImageNet.
MAX_FACTOR_CHANGE = 0.4
MAX_HUE_TURNS = 0.05
LIGHTING_DEVIATION = 0.1

RGB_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
YIQ_TO_RGB = np.linalg.inv(RGB_TO_YIQ)
# Projections that keep a colour's grey, keep the rest, and turn the rest by a right angle.
GREY, CHROMA, QUARTER_TURN = (
    (YIQ_TO_RGB @ np.array(in_yiq) @ RGB_TO_YIQ).astype(np.float32)
    for in_yiq in (np.diag([1, 0, 0]), np.diag([0, 1, 1]), [[0, 0, 0], [0, 0, -1], [0, 1, 0]])
)
# The principal components of ImageNet's colours, one to a row, times their eigenvalues.
LIGHTING = np.array(
    [[-0.5675, -0.5808, -0.5836], [0.7192, -0.0045, -0.6948], [0.4009, -0.8140, 0.4203]], np.float32
) * np.array([[0.2175], [0.0188], [0.0045]], np.float32)


def distort_colours(images: tf.Tensor, draws: tf.Tensor, strength: float) -> tf.Tensor:
    """Takes and gives a float32 RGB batch. The caller clips it."""
    signed = tf.unstack(strength * (2 * draws[:, :4, None, None] - 1), axis=1)
    brightness, contrast, saturation = (1 + MAX_FACTOR_CHANGE * draw for draw in signed[:3])
    angle = 2 * math.pi * MAX_HUE_TURNS * signed[3]
    chroma = saturation * (tf.cos(angle) * CHROMA + tf.sin(angle) * QUARTER_TURN)
    matrices = brightness * contrast * (GREY + chroma)

    count, height, width, _ = images.shape
    # An axis of three channels is too short for the CPU's vectors, so work on longer runs.
    columns = tf.reduce_mean(tf.reshape(images, [count, height, -1]), 1)
    mean_grey = tf.reduce_mean(tf.reshape(columns, [count, -1, 3]), 1, keepdims=True) @ GREY.T
    normal = tf.math.ndtri(tf.clip_by_value(draws[:, None, 4:], 1e-6, 1 - 1e-6))
    lighting = 255 * strength * LIGHTING_DEVIATION * normal @ LIGHTING
    offsets = brightness * (1 - contrast) * mean_grey + lighting
    run = math.gcd(height * width, PIXELS_AT_ONCE)
    blocks = tf.einsum("pq,nji->npiqj", tf.eye(run), matrices)
    runs = tf.reshape(images, [count, -1, 3 * run]) @ tf.reshape(blocks, [count, 3 * run, -1])
    rows = tf.reshape(runs, [count, height, -1]) + tf.tile(offsets, [1, 1, width])
    return tf.reshape(rows, images.shape)
