"""Reads from a model's structure how its logits become its scores."""

from typing import Any

import keras

from nin_keras.layers.two_classes import TwoClasses
from nin_keras.models.foreign import graph

# By class name, which a layer shares with the operation of `keras.ops` that does the same.
ACTIVATIONS = {"Softmax": "softmax", "Sigmoid": "sigmoid", "HardSigmoid": "hard_sigmoid"}
IDLE = {"Cast", "Flatten", "Identity", "Reshape", "Squeeze"}
# What these make of probabilities is probabilities again.
COMBINING = {
    *("Average", "Concatenate", "Max", "Maximum", "Mean", "Minimum"),
    *("GlobalAveragePooling2D", "GlobalMaxPooling2D"),
}
STOCK = ("keras.src.layers.", "nin_keras.")
LOGITS, UNKNOWN = "logits", "unknown"


def output_activation(tensor: keras.KerasTensor) -> str:
    """Returns the one of `ACTIVATIONS` that `tensor` comes from, or else `LOGITS`.

    It is `UNKNOWN` where Python code or arithmetic could hide one.
    """
    operation, inputs = graph.source(tensor)
    if (inner := graph.inner_output(tensor)) is not None:
        return output_activation(inner)
    if isinstance(operation, TwoClasses):
        return "sigmoid"
    if activation := activation_of(operation):
        return activation
    kind = type(operation)
    stock = isinstance(operation, keras.layers.Layer) and kind.__module__.startswith(STOCK)
    keeps_activation = is_idle(operation) or kind.__name__ in COMBINING
    if not keeps_activation and (not stock or operation.weights):
        return LOGITS if stock else UNKNOWN
    found = set(map(output_activation, inputs))
    if keeps_activation and len(found) == 1:
        return found.pop()
    opaque = isinstance(operation, keras.layers.Lambda)
    return LOGITS if found == {LOGITS} and not opaque else UNKNOWN


def before_activation(tensor: keras.KerasTensor) -> keras.KerasTensor:
    """Returns the logits if the activation is a step of its own, and otherwise `tensor`."""
    operation, inputs = graph.source(tensor)
    alone = isinstance(operation, keras.layers.Activation) or not hasattr(operation, "activation")
    return inputs[0] if alone and activation_of(operation) else tensor


def activation_of(operation: Any) -> str | None:
    """Returns the one of `ACTIVATIONS` that an operation is, or that a layer ends in."""
    name = getattr(getattr(operation, "activation", None), "__name__", None)
    return name if name in ACTIVATIONS.values() else ACTIVATIONS.get(type(operation).__name__)


def is_idle(operation: Any) -> bool:
    """Returns whether it leaves the values as they are, at inference."""
    if isinstance(operation, keras.layers.Activation):
        return operation.activation is keras.activations.linear
    return isinstance(operation, keras.layers.Dropout) or type(operation).__name__ in IDLE
