"""Adds a classifier's last class, for photos unlike any in training, and takes it away again."""

from dataclasses import replace
from typing import Any

import keras

from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.layers.unknown_class import UnknownClass
from nin_keras.models.classifier import Classifier
from nin_keras.models.foreign.output_activation import LOGITS
from nin_keras.models.parts import logits_of, top_features

UNKNOWN_NAME = "unknown_class"


def with_unknown(model: Classifier) -> Classifier:
    """Returns a model of the same layers and an `unknown_layer`, which has yet to be adapted."""
    if model.labels.multi_label:
        raise InputError(
            "`unknown` is for one class a photo. A multi-label model gives no label to a photo of "
            "something else: add such photos, with no labels, and drop `unknown`."
        )
    if model._activation not in ("softmax", LOGITS):
        raise InputError(f"`unknown` needs a model that ends in a softmax, unlike '{model.name}'.")
    inputs = [logits_of(model), top_features(model)]
    logits = UnknownClass(dtype="float32", name=UNKNOWN_NAME)(inputs)
    return _ending_in(logits, model, model.labels.with_unknown())


def without_unknown(model: Classifier) -> Classifier:
    """Returns a model of the other layers, or the model itself if it has no such class."""
    if not any(isinstance(layer, UnknownClass) for layer in model.layers):
        return model
    return _ending_in(logits_of(model), model, model.labels.known())


def unknown_layer(model: Classifier) -> UnknownClass:
    return model.get_layer(UNKNOWN_NAME)


def _ending_in(logits: Any, model: Classifier, labels: Labels) -> Classifier:
    if model._activation == "softmax":
        # A user's own last layer stays in the graph, and may have the builders' name.
        name = "probabilities" if model.builder else f"{UNKNOWN_NAME}_softmax"
        logits = keras.layers.Activation("softmax", dtype="float32", name=name)(logits)
    result = Classifier(model.inputs[0], logits, name=model.name, labels=labels)
    result._description = replace(model._description, labels=labels)
    result.has_new_top, result.task = model.has_new_top, model.task
    return result
