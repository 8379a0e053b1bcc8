"""Derives a map for each class from a classifier's head."""

from typing import Any

import keras
from keras import ops

from nin_keras.errors import InputError
from nin_keras.layers import GlobalAveragePoolingHead, MLPConv
from nin_keras.layers.two_classes import TwoClasses
from nin_keras.layers.unknown_class import UnknownClass
from nin_keras.models.foreign.find_head import find_pooled_head, skipping_idle
from nin_keras.models.foreign.output_activation import before_activation
from nin_keras.models.parts import known_head


def with_class_maps(classifier: keras.Model) -> keras.Model:
    """Returns a model that gives `[probabilities, maps]`, maps as `[N, rows, columns, classes]`.

    The mean of a class's map is its logit. A linear layer after average pooling, as in GoogLeNet,
    commutes with the pooling, so it is applied at each position. So is MobileNetV4's hidden layer,
    with the units that are active for the whole image. The maps use a copy of the top layer's
    weights as they are now. Of two classes from one output, the first has the negative of the
    second's map. The map of an added `unknown` class is flat.

    Raises:
        InputError: The network does not end in global average pooling and at most one linear layer.
    """
    head = known_head(classifier) or find_pooled_head(classifier)
    if head is None or head.maps is None:
        raise InputError(
            f"The model '{classifier.name}' has no class maps: they need a network that ends in "
            "global average pooling and at most one linear layer, not in a dense head or a class "
            "token."
        )
    x, top = head.maps, head.top and classifier.get_layer(head.top)
    if head.hidden:
        active = _everywhere(ops.cast(head.features > 0, "float32"))
        x = _without_relu(classifier.get_layer(head.hidden), x) * active
    if isinstance(top, GlobalAveragePoolingHead):
        maps = _at_each_position(top.parts[0], x, "relu" if top.relu else None)
    elif top:
        maps = _at_each_position(top, x, None)
    else:
        maps = keras.layers.Identity(dtype="float32", name="class_maps")(x)
    both = keras.layers.Concatenate(dtype="float32", name="all_class_maps")
    if any(isinstance(layer, TwoClasses) for layer in classifier.layers):
        maps = both([keras.layers.Rescaling(-1, dtype="float32", name="first_map")(maps), maps])
    elif any(isinstance(layer, UnknownClass) for layer in classifier.layers):
        unknown = before_activation(skipping_idle(classifier.outputs[0]))[:, -1:]
        maps = both([maps, ops.zeros_like(maps[..., :1]) + _everywhere(unknown)])
    return keras.Model(classifier.inputs[0], [classifier.outputs[0], maps], name=classifier.name)


def _everywhere(vectors: Any) -> Any:
    return ops.reshape(vectors, (-1, 1, 1, vectors.shape[-1]))


def _without_relu(block: MLPConv, x: Any) -> Any:
    """Applies a copy of the block that has no activation."""
    changes = {"name": f"{block.name}_maps", "activation": None, "dtype": "float32"}
    copy = MLPConv.from_config(block.get_config() | changes)
    x = copy(x)
    copy.set_weights(block.get_weights())
    copy.trainable = False
    return x


def _at_each_position(top: keras.layers.Layer, x: Any, activation: str | None) -> Any:
    kernel, *bias = top.get_weights()
    convolution = keras.layers.Conv2D(
        kernel.shape[-1],
        1,
        activation=activation,
        use_bias=bool(bias),
        dtype="float32",
        name="class_maps",
    )
    maps = convolution(x)
    convolution.set_weights([kernel.reshape(1, 1, *kernel.shape[-2:]), *bias])
    return maps
