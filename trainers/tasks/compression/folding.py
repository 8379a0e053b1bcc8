"""The twin as a phone runs it: no dropout, and batch normalisation folded into the kernels.

The converter folds each channel by its own factor, so weights that were clustered before folding
would no longer share their values in the file.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from nin_keras import Classifier
from nin_keras.models.graph import weighted_layers
from nin_keras.models.twin import build_twin
from trainers.tasks.compression.libraries import tf_keras


def folded_twin(classifier: Classifier) -> Any:
    """Gives the classifier's logits. Each layer with weights has a kernel and a bias."""
    twin = build_twin(classifier, tf_keras)
    names = {layer.name for layer in twin.layers}
    images = tf_keras.Input(twin.input_shape[1:])
    tensors = {twin.input.ref(): images}
    for layer in twin.layers[1:]:
        x = tf.nest.map_structure(lambda tensor: tensors[tensor.ref()], layer.input)
        config = layer.get_config()
        if f"{layer.name}_bn" in names:
            relu = f"{layer.name}_relu" in names
            config |= {"use_bias": True, "activation": "relu" if relu else None}
        absorbed = tf_keras.layers.BatchNormalization | tf_keras.layers.ReLU
        if not isinstance(layer, absorbed | tf_keras.layers.Dropout):
            x = type(layer).from_config(config)(x)
        tensors[layer.output.ref()] = x
    folded = tf_keras.Model(images, tensors[twin.output.ref()], name=twin.name)

    for layer, original, normalization in _counterparts(folded, classifier):
        weights = original.get_weights()
        if normalization:
            _, beta, mean, _ = normalization.get_weights()
            factor = _factor(normalization)
            weights = [weights[0] * factor, beta - mean * factor]
        layer.set_weights(weights)
    return folded


def copy_back(folded: Any, classifier: Classifier) -> None:
    """Gives `classifier` exactly the kernels of `folded`, and the same function.

    Its normalisation then only shifts, with statistics to match, so it can train further.
    """
    for layer, original, normalization in _counterparts(folded, classifier):
        kernel, bias = layer.get_weights()
        if not normalization:
            original.set_weights([kernel, bias])
            continue
        _, _, mean, variance = normalization.get_weights()
        factor = _factor(normalization)
        mean, epsilon = mean * factor, normalization.epsilon
        # The converter multiplies by gamma and by its reciprocal. Few bits keep that nearest to 1.
        fraction, exponent = np.frexp(np.sqrt(variance * factor**2 + epsilon))
        gamma = np.ldexp(np.ceil(fraction * 32) / 32, exponent)
        original.set_weights([kernel])
        normalization.set_weights([gamma, bias + mean, mean, gamma**2 - epsilon])


def _counterparts(folded: Any, classifier: Classifier) -> Iterator[tuple[Any, Any, Any]]:
    """Each layer with weights, the classifier's own, and the normalisation after that, or None."""
    originals = {layer.name: layer for layer in weighted_layers(classifier)}
    for layer in weighted_layers(folded):
        yield layer, originals[layer.name], originals.get(f"{layer.name}_bn")


def _factor(normalization: Any) -> np.ndarray:
    gamma, _, _, variance = normalization.get_weights()
    return gamma / np.sqrt(variance + normalization.epsilon)
