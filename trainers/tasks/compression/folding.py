"""The twin: a flat `tf_keras` copy of a classifier, since tfmot takes no Keras 3 or nested layer.

It is the network as a phone runs it, with no dropout and with batch normalisation folded into
the kernels. The converter folds each channel by its own factor, so weights that were clustered
before folding would no longer share their values in the file.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import keras
import numpy as np

import nin_keras.layers
from nin_keras import Classifier
from nin_keras.layers import LocalResponseNormalization
from nin_keras.layers.composite import ConvolutionBlock, LayerSet
from nin_keras.models.parts import blueprint_of
from nin_keras.models.sublayers import layers_by_name
from trainers.tasks.compression.libraries import tf_keras
from trainers.tasks.compression.structure import WITH_KERNEL, by_output, kernels


def folded_twin(classifier: Classifier) -> Any:
    """Returns the network from `preprocessing(classifier)`'s output to its logits, in float32.

    It has neither auxiliary heads nor the class `unknown`. A normalisation that is not part of a
    `ConvolutionBlock` stays a layer, which does not train.
    """
    blueprint = blueprint_of(classifier)
    images = tf_keras.Input(blueprint.input_shape)
    logits = blueprint.wire(LayerSet(_flat_layer), images).output
    twin, own = tf_keras.Model(images, logits, name=classifier.name), counterparts(classifier)
    for name, layer in layers_by_name(twin).items():
        layer.set_weights(_folded_weights(*own[name]))
        layer.trainable = isinstance(layer, WITH_KERNEL)
    return twin


def copy_back(folded: Any, classifier: Classifier) -> None:
    """Gives `classifier` exactly the kernels of `folded`, and the same function.

    Its normalisation then only shifts, with statistics to match, so it can train further.
    """
    own = counterparts(classifier)
    for name in kernels(folded):
        (layer, normalization), (kernel, *bias) = own[name], folded.get_layer(name).get_weights()
        if not normalization:
            layer.set_weights([kernel, *bias])
            continue
        _, _, mean, variance = normalization.get_weights()
        factor, epsilon = _factor(normalization), normalization.epsilon
        # The converter multiplies by gamma and by its reciprocal. Few bits keep that nearest to 1.
        fraction, exponent = np.frexp(np.sqrt(variance * factor**2 + epsilon))
        gamma, mean = np.ldexp(np.ceil(fraction * 32) / 32, exponent), mean * factor
        layer.set_weights([kernel])
        normalization.set_weights([gamma, bias[0] + mean, mean, gamma**2 - epsilon])


def counterparts(classifier: Classifier) -> dict[str, tuple[Any, Any]]:
    """Returns its layers by name, each with the normalisation that is folded into it, or None."""
    blocks = [layer for layer in classifier.layers if isinstance(layer, ConvolutionBlock)]
    following = {
        layer.name: after
        for block in blocks
        for layer, after in pairwise(block.parts)
        if isinstance(after, keras.layers.BatchNormalization)
    }
    layers = layers_by_name(classifier)
    return {name: (layer, following.get(name)) for name, layer in layers.items()}


def _flat_layer(kind: str, *args: Any, **kwargs: Any) -> Callable[[Any], Any]:
    if kind in ("AuxiliaryHead", "Dropout"):
        return lambda x: x
    if kind == "LocalResponseNormalization":
        return TwinLRN(*args, **kwargs)
    if composite := getattr(nin_keras.layers, kind, None):
        if issubclass(composite, ConvolutionBlock):
            kwargs["batch_norm"] = False  # so each convolution has its own bias and activation
        return partial(composite(*args, **kwargs).wire, LayerSet(_flat_layer))
    # The weights are copied in, and the two Keras versions serialise these differently.
    kwargs = {k: v for k, v in kwargs.items() if not k.endswith(("_initializer", "_regularizer"))}
    return getattr(tf_keras.layers, kind)(*args, **kwargs)


# Registered, because tfmot clones a model through its config.
@tf_keras.utils.register_keras_serializable("nin_keras")
class TwinLRN(tf_keras.layers.Layer):
    normalize = LocalResponseNormalization().normalize

    def call(self, inputs: Any) -> Any:
        with keras.name_scope(LocalResponseNormalization.scope):
            return self.normalize(inputs)


def _folded_weights(layer: Any, normalization: Any) -> list[np.ndarray]:
    if not normalization:
        return layer.get_weights()
    [kernel], (_, beta, mean, _) = layer.get_weights(), normalization.get_weights()
    factor = _factor(normalization)
    return [kernel * by_output(factor, kernel), beta - mean * factor]


def _factor(normalization: Any) -> np.ndarray:
    gamma, _, _, variance = normalization.get_weights()
    return gamma / np.sqrt(variance + normalization.epsilon)
