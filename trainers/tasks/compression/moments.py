"""What error-compensated rounding needs to know of a twin's activations."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tflite.quantization.compensation import PATCHES_PER_SIDE
from trainers.tasks.compression.libraries import tf_keras


class Moments(NamedTuple):
    """Of a layer's input patches."""

    products: np.ndarray | None = None
    """The sum of their outer products, about `mean` if there is one."""
    mean: np.ndarray | None = None

    def replace_kernel(self, kernel: tf.Variable, bias: tf.Variable, values: np.ndarray) -> None:
        """Assigns the values, and has the bias make up for the change on the mean patch."""
        if self.mean is not None:
            bias.assign_add(self.mean @ (kernel.numpy() - values).reshape(len(self.mean), -1))
        kernel.assign(values)


def input_moments(
    twin: Any, names: frozenset[str], batches: Iterable[tf.Tensor], centred: bool
) -> dict[str, Moments]:
    """Measures each convolution among `names`. A dense layer sees too few inputs.

    Args:
        batches: A few of the twin's input.
        centred: Whether the biases make up for the mean error, and the weights only for the rest.
    """
    layers = [twin.get_layer(name) for name in sorted(names)]
    layers = [layer for layer in layers if isinstance(layer, tf_keras.layers.Conv2D)]
    if not layers:
        return {}
    probe = tf.function(
        tf_keras.Model(twin.input, [layer.input for layer in layers]), autograph=False
    )
    sums: dict[str, Any] = {layer.name: 0 for layer in layers}
    totals, counts = dict(sums), dict(sums)
    for images in batches:
        for layer, inputs in zip(layers, tf.nest.flatten(probe(images)), strict=True):
            strides = [math.ceil(side / PATCHES_PER_SIDE) for side in inputs.shape[1:3]]
            patches = tf.image.extract_patches(
                inputs, [1, *layer.kernel_size, 1], [1, *strides, 1], [1] * 4, layer.padding.upper()
            ).numpy()
            patches = patches.reshape(-1, patches.shape[-1])
            sums[layer.name] += patches.T @ patches
            totals[layer.name] += patches.sum(0)
            counts[layer.name] += len(patches)
    found = {name: Moments(products) for name, products in sums.items()}
    for name in (layer.name for layer in layers if centred and layer.use_bias):
        mean = totals[name] / counts[name]
        found[name] = Moments(sums[name] - np.outer(totals[name], mean), mean)
    return found
