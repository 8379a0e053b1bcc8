"""Finds the parts of a classifier's head, by walking back from its output."""

from typing import Any

import keras

from nin_keras.errors import InputError
from nin_keras.layers import GlobalAveragePoolingHead, MLPConv
from nin_keras.layers.two_classes import TwoClasses
from nin_keras.layers.unknown_class import UnknownClass
from nin_keras.models.foreign import graph
from nin_keras.models.foreign.output_activation import (
    activation_of,
    before_activation,
    is_idle,
    output_activation,
)
from nin_keras.models.heads import Head


def find_logits(model: keras.Model) -> Any:
    """Returns the logits, without `unknown`'s. A sigmoid must be a layer of its own."""
    scores = model.outputs[0]
    activation, logits = output_activation(scores), before_activation(scores)
    if logits is scores and activation == "softmax":
        # The softmax is inside a layer. Logarithms differ from its logits only by a constant.
        return keras.ops.log(keras.ops.maximum(scores, 2.0**-14))
    layer, inputs = graph.source(logits)
    return inputs[0] if isinstance(layer, UnknownClass) else logits


def find_features(model: keras.Model, kernel: keras.Variable) -> Any:
    """Returns the input of the layer that has `kernel`."""
    top = next(
        node
        for node in graph.nodes(model)
        if any(kernel is weight for weight in getattr(node.operation, "weights", []))
    )
    features = top.input_tensors[0]
    if graph.is_functional(top.operation) or len(features.shape) not in (2, 4):
        raise InputError(
            f"`unknown` goes by the input of a model's last layer, and '{model.name}' keeps that "
            f"inside '{top.operation.name}'. End the model with a Dense layer of its own."
        )
    return features


def find_pooled_head(model: keras.Model) -> Head | None:
    """Returns the head, if it is global average pooling and at most one linear layer."""
    scores = skipping_idle(model.outputs[0])
    if isinstance(graph.source(scores)[0], TwoClasses):
        scores = skipping_idle(_step_back(scores)[1])
    logits = before_activation(scores)
    layer, x = _step_back(logits)
    if isinstance(layer, UnknownClass):
        layer, x = _step_back(logits := x)
    if isinstance(layer, GlobalAveragePoolingHead) and layer.classes:
        return Head(logits, layer.name, x, x)
    head = Head(logits, None, x)
    if isinstance(layer, keras.layers.Dense):
        gives_scores = logits is scores and activation_of(layer)
        if layer.activation is not keras.activations.linear and not gives_scores:
            return None
        head = head._replace(top=layer.name)
        layer, x = _step_back(x)
        is_one_layer = isinstance(layer, MLPConv) and len(layer.filters) == 1
        if is_one_layer and layer.activation is keras.activations.relu and x.shape[1:3] == (1, 1):
            head = head._replace(hidden=layer.name)
            layer, x = _step_back(x)
    pools = isinstance(layer, GlobalAveragePoolingHead | keras.layers.GlobalAveragePooling2D)
    return head._replace(maps=x) if pools and not layer.weights else None


def skipping_idle(x: Any) -> Any:
    """Returns the earliest tensor that has the same values as `x` at inference."""
    layer, inputs = graph.source(x)
    return skipping_idle(inputs[0]) if is_idle(layer) else x


def _step_back(x: Any) -> tuple[Any, Any]:
    """Returns the nearest layer before `x` that changes the values at inference, and its input."""
    layer, inputs = graph.source(skipping_idle(x))
    return layer, inputs[0] if inputs else None
