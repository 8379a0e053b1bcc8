"""Reads a twin's graph."""

from collections import defaultdict
from typing import Any

import tensorflow as tf

from trainers.tasks.compression.libraries import tf_keras

DEPTHWISE = tf_keras.layers.DepthwiseConv2D
WITH_KERNEL = tf_keras.layers.Conv2D | tf_keras.layers.Dense | DEPTHWISE


def kernels(twin: Any) -> dict[str, tf.Variable]:
    """Returns the kernels by the name of their layer, from input to output."""
    return {layer.name: layer.weights[0] for layer in twin.layers if isinstance(layer, WITH_KERNEL)}


def readers(twin: Any) -> dict[str, list[Any]]:
    """Returns the layers that take each layer's output, by that layer's name."""
    found = defaultdict(list)
    for layer in twin.layers[1:]:
        for tensor in tf.nest.flatten(layer.input):
            found[tensor.ref()].append(layer)
    return {layer.name: found[layer.output.ref()] for layer in twin.layers}


def by_output(factors: Any, kernel: Any) -> Any:
    """Shapes one factor for each output channel to multiply `kernel`, which may be depthwise."""
    return factors.reshape(-1, kernel.shape[-1])
