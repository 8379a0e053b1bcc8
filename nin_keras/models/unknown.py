"""Adds a classifier's last class, for photos unlike any in training, and takes it away again."""

from dataclasses import replace
from typing import Any

import keras

from nin_keras.errors import InputError
from nin_keras.layers.unknown_class import UnknownClass
from nin_keras.models.classifier import Classifier
from nin_keras.models.foreign import graph
from nin_keras.models.foreign.output_activation import before_activation, output_activation
from nin_keras.weights.stored import UNKNOWN_NAME


def with_unknown(model: Classifier) -> Classifier:
    """It shares the model's layers. `unknown_layer` of the result has yet to be adapted."""
    scores = model.outputs[0]
    logits, features = logits_of(model), top_features(model)
    layer = UnknownClass(dtype="float32", name=UNKNOWN_NAME)
    return _ending_in(layer([logits, features]), model, scores, model.labels.with_unknown())


def without_unknown(model: Classifier) -> Classifier:
    """It shares the model's layers, or is the model if that has no such class."""
    if not any(isinstance(layer, UnknownClass) for layer in model.layers):
        return model
    scores = model.outputs[0]
    logits = graph.source(before_activation(scores))[1][0]
    return _ending_in(logits, model, scores, model.labels.known())


def unknown_layer(model: Classifier) -> UnknownClass:
    return model.get_layer(UNKNOWN_NAME)


def top_features(model: Classifier) -> Any:
    """What the last layer with weights receives, as one vector for each image."""
    kernel = model.top_variables[0]
    top = next(n for n in graph.nodes(model) if any(kernel is w for w in _weights(n.operation)))
    features = top.input_tensors[0]
    if graph.is_functional(top.operation) or len(features.shape) not in (2, 4):
        raise InputError(
            f"`unknown` goes by the input of a model's last layer, and '{model.name}' keeps that "
            f"inside '{top.operation.name}'. End the model with a Dense layer of its own."
        )
    if len(features.shape) == 2:
        return features
    return keras.layers.GlobalAveragePooling2D(dtype="float32", name="top_features")(features)


def _weights(operation: Any) -> list[keras.Variable]:
    return getattr(operation, "weights", [])


def logits_of(model: Classifier) -> Any:
    scores = model.outputs[0]
    if output_activation(scores) not in ("softmax", "logits"):
        raise InputError(f"`unknown` needs a model that ends in a softmax, unlike '{model.name}'.")
    if (logits := before_activation(scores)) is not scores or output_activation(scores) == "logits":
        return logits
    # The softmax is inside a layer. Logarithms differ from its logits only by a constant.
    return keras.ops.log(keras.ops.maximum(scores, 2.0**-14))


def _ending_in(logits: Any, model: Classifier, like: Any, labels: Any) -> Classifier:
    if output_activation(like) == "softmax":
        # A user's own last layer stays in the graph, and may have the builders' name.
        name = "probabilities" if model.builder else f"{UNKNOWN_NAME}_softmax"
        logits = keras.layers.Activation("softmax", dtype="float32", name=name)(logits)
    result = Classifier(model.inputs[0], logits, name=model.name, labels=labels)
    result._description = replace(model._description, labels=labels)
    result.has_new_top = model.has_new_top
    return result
