"""The twin as a phone runs it: no dropout, and batch normalisation folded into the kernels.

The converter folds each channel by its own factor, so weights that were clustered before folding
would no longer share their values in the file.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from nin_keras import Classifier
from nin_keras.models.sublayers import weighted_layers
from nin_keras.models.twin import build_twin
from trainers.tasks.compression.libraries import tf_keras
from trainers.tasks.compression.structure import (
    WITH_KERNEL,
    by_output,
    is_plain_relu,
    kernels,
    readers,
    sole_reader,
)


def folded_twin(classifier: Classifier) -> Any:
    """Gives the classifier's logits.

    A normalisation or a ReLU that cannot be folded stays a layer, which does not train.
    """
    twin = build_twin(classifier, tf_keras)
    fused = _fusions(twin)
    absorbed = {layer.name for pair in fused.values() for layer in pair if layer}
    images = tf_keras.Input(twin.input_shape[1:])
    tensors = {twin.input.ref(): images}
    for layer in twin.layers[1:]:
        x = tf.nest.map_structure(lambda tensor: tensors[tensor.ref()], layer.input)
        if not (layer.name in absorbed or isinstance(layer, tf_keras.layers.Dropout)):
            x = _fold(layer, *fused.get(layer.name, (None, None)), x)
        tensors[layer.output.ref()] = x
    return tf_keras.Model(images, tensors[twin.output.ref()], name=twin.name)


def copy_back(folded: Any, classifier: Classifier) -> None:
    """Gives `classifier` exactly the kernels of `folded`, and the same function.

    Its normalisation then only shifts, with statistics to match, so it can train further.
    """
    for name, (layer, normalization) in counterparts(classifier).items():
        kernel, *bias = folded.get_layer(name).get_weights()
        if not normalization:
            layer.set_weights([kernel, *bias])
            continue
        _, _, mean, variance = normalization.get_weights()
        factor, own_bias = _factor(normalization), layer.get_weights()[1:]
        mean, epsilon = (mean - sum(own_bias)) * factor, normalization.epsilon
        # The converter multiplies by gamma and by its reciprocal. Few bits keep that nearest to 1.
        fraction, exponent = np.frexp(np.sqrt(variance * factor**2 + epsilon))
        gamma = np.ldexp(np.ceil(fraction * 32) / 32, exponent)
        layer.set_weights([kernel, *map(np.zeros_like, own_bias)])
        normalization.set_weights([gamma, bias[0] + mean, mean, gamma**2 - epsilon])


def counterparts(classifier: Classifier) -> dict[str, tuple[Any, Any]]:
    """By name, its layers with kernels, each with the normalisation folded into it, or None."""
    own = {layer.name: layer for layer in weighted_layers(classifier)}
    return {
        name: (own[name], normalization and own[normalization.name])
        for name, (normalization, _) in _fusions(build_twin(classifier, tf_keras)).items()
    }


def _fusions(twin: Any) -> dict[str, tuple[Any, Any]]:
    """For each layer with a kernel, the normalisation and the ReLU that it can absorb, or None."""
    after, found = readers(twin), {}
    for name in kernels(twin):
        normalization = relu = None
        if twin.get_layer(name).activation is tf_keras.activations.linear:
            normalization = sole_reader(after[name], tf_keras.layers.BatchNormalization)
            relu = sole_reader(
                after[normalization.name if normalization else name], tf_keras.layers.ReLU
            )
        found[name] = normalization, relu if relu and is_plain_relu(relu) else None
    return found


def _fold(layer: Any, normalization: Any, relu: Any, x: Any) -> Any:
    """Applies a copy of `layer` that does the work of all three."""
    config, weights = layer.get_config(), layer.get_weights()
    if relu:
        config["activation"] = "relu"
    if normalization:
        config["use_bias"] = True
        kernel, *bias = weights
        _, beta, mean, _ = normalization.get_weights()
        factor = _factor(normalization)
        weights = [kernel * by_output(factor, kernel), beta - (mean - sum(bias)) * factor]
    copy = type(layer).from_config(config | {"trainable": isinstance(layer, WITH_KERNEL)})
    x = copy(x)
    copy.set_weights(weights)
    return x


def _factor(normalization: Any) -> np.ndarray:
    gamma, _, _, variance = normalization.get_weights()
    return gamma / np.sqrt(variance + normalization.epsilon)
