from typing import Any

import keras
from keras import ops

from nin_keras.errors import InputError
from nin_keras.layers import GlobalAveragePoolingHead, MLPConv
from nin_keras.layers.two_classes import TwoClasses
from nin_keras.layers.unknown_class import UnknownClass
from nin_keras.models.foreign import graph
from nin_keras.models.foreign.output_activation import activation_of, before_activation, is_idle


def with_class_maps(classifier: keras.Model) -> keras.Model:
    """A model that gives `[probabilities, maps]`, with maps of `[batch, height, width, classes]`.

    The mean of a class's map is its logit. A linear layer after average pooling, as in GoogLeNet,
    commutes with the pooling, so it is applied at each position. So is MobileNetV4's hidden layer,
    with the units that are active for the whole image. The maps use a copy of the top layer's
    weights as they are now. Of two classes from one output, the first has the negative of the
    second's map. The map of an added `unknown` class is flat.

    Raises:
        InputError: The network does not end in global average pooling and at most one linear layer.
    """
    scores = _skipping_idle(classifier.outputs[0])
    two_classes = isinstance(graph.source(scores)[0], TwoClasses)
    if two_classes:
        scores = _skipping_idle(_step_back(scores)[1])
    logits = before_activation(scores)
    layer, x = _step_back(logits)
    unknown = logits[:, -1:] if isinstance(layer, UnknownClass) else None
    if unknown is not None:
        layer, x = _step_back(x)
    top = hidden = None
    if isinstance(layer, keras.layers.Dense):
        top, pooled_units = layer, x
        layer, x = _step_back(x)
        if isinstance(layer, MLPConv) and len(layer.filters) == 1 and x.shape[1:3] == (1, 1):
            hidden = layer
            layer, x = _step_back(x)
    pools = isinstance(layer, GlobalAveragePoolingHead | keras.layers.GlobalAveragePooling2D)
    head_has_top = isinstance(layer, GlobalAveragePoolingHead) and layer.classes
    linear = top is None or top.activation is keras.activations.linear
    linear = linear or (logits is scores and activation_of(top) is not None)
    if not pools or not linear or (top and head_has_top):
        raise InputError(
            f"The model '{classifier.name}' has no class maps: they need a network that ends in "
            "global average pooling and at most one linear layer, not in a dense head."
        )
    if hidden:
        x = _without_relu(hidden, x) * _everywhere(ops.cast(pooled_units > 0, "float32"))
    if head_has_top:
        maps = _at_each_position(layer.parts[0], x, "relu" if layer.relu else None)
    elif top:
        maps = _at_each_position(top, x, None)
    else:
        maps = keras.layers.Identity(dtype="float32", name="class_maps")(x)
    both = keras.layers.Concatenate(dtype="float32", name="all_class_maps")
    if two_classes:
        maps = both([keras.layers.Rescaling(-1, dtype="float32", name="first_map")(maps), maps])
    elif unknown is not None:
        maps = both([maps, ops.zeros_like(maps[..., :1]) + _everywhere(unknown)])
    return keras.Model(classifier.inputs[0], [classifier.outputs[0], maps], name=classifier.name)


def _everywhere(vectors: Any) -> Any:
    return ops.reshape(vectors, (-1, 1, 1, vectors.shape[-1]))


def _without_relu(block: MLPConv, x: Any) -> Any:
    """The block's one convolution, with any normalisation, as a copy that is linear."""
    for part in block.parts:
        if part.weights:
            config = part.get_config() | {"name": f"{part.name}_maps", "dtype": "float32"}
            linear = {"activation": None} if "activation" in config else {}
            copy = type(part).from_config(config | linear | {"trainable": False})
            x = copy(x)
            copy.set_weights(part.get_weights())
    return x


def _skipping_idle(x: Any) -> Any:
    layer, inputs = graph.source(x)
    return _skipping_idle(inputs[0]) if is_idle(layer) else x


def _step_back(x: Any) -> tuple[Any, Any]:
    """The nearest layer before `x` that changes the values at inference, and its input."""
    layer, inputs = graph.source(_skipping_idle(x))
    return layer, inputs[0] if inputs else None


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
