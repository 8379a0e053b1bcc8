"""What error-compensated rounding needs to know of a twin's activations."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tflite.quantization.compensation import PATCHES_PER_SIDE
from trainers.tasks.compression.libraries import tf_keras


def input_moments(
    twin: Any, names: frozenset[str], batches: Iterable[tf.Tensor]
) -> dict[str, np.ndarray]:
    """For each convolution among `names`, the sum of the outer products of its input patches.

    A dense layer sees only one input for each image, which is too few.
    """
    layers = [twin.get_layer(name) for name in sorted(names)]
    layers = [layer for layer in layers if isinstance(layer, tf_keras.layers.Conv2D)]
    if not layers:
        return {}
    probe = tf.function(
        tf_keras.Model(twin.input, [layer.input for layer in layers]), autograph=False
    )
    sums: dict[str, Any] = {layer.name: 0 for layer in layers}
    for images in batches:
        for layer, inputs in zip(layers, tf.nest.flatten(probe(images)), strict=True):
            strides = [math.ceil(side / PATCHES_PER_SIDE) for side in inputs.shape[1:3]]
            patches = tf.image.extract_patches(
                inputs, [1, *layer.kernel_size, 1], [1, *strides, 1], [1] * 4, layer.padding.upper()
            ).numpy()
            patches = patches.reshape(-1, patches.shape[-1])
            sums[layer.name] += patches.T @ patches
    return sums
