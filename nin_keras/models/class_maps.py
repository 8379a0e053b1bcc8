from typing import Any

import keras

from nin_keras.errors import InputError
from nin_keras.layers import GlobalAveragePoolingHead
from nin_keras.models import graph
from nin_keras.models.output_activation import activation_of, before_activation, is_idle
from nin_keras.models.two_classes import TwoClasses


def with_class_maps(classifier: keras.Model) -> keras.Model:
    """A model that gives `[probabilities, maps]`, with maps of `[batch, height, width, classes]`.

    The mean of a class's map is its logit. A linear layer after average pooling, as in GoogLeNet,
    commutes with the pooling, so it is applied at each position. The maps use a copy of the top
    layer's weights as they are now. Of two classes from one output, the first has the negative
    of the second's map.

    Raises:
        InputError: The network does not end in global average pooling and at most one linear layer.
    """
    scores = _skipping_idle(classifier.outputs[0])
    two_classes = isinstance(graph.source(scores)[0], TwoClasses)
    if two_classes:
        scores = _skipping_idle(_step_back(scores)[1])
    logits = before_activation(scores)
    layer, x = _step_back(logits)
    top = None
    if isinstance(layer, keras.layers.Dense):
        top = layer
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
    if head_has_top:
        maps = _at_each_position(layer.parts[0], x, "relu" if layer.relu else None)
    elif top:
        maps = _at_each_position(top, x, None)
    else:
        maps = keras.layers.Identity(dtype="float32", name="class_maps")(x)
    if two_classes:
        both = keras.layers.Concatenate(dtype="float32", name="both_class_maps")
        maps = both([keras.layers.Rescaling(-1, dtype="float32", name="first_map")(maps), maps])
    return keras.Model(classifier.inputs[0], [classifier.outputs[0], maps], name=classifier.name)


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
