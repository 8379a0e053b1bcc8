"""Gives the tensors inside a classifier: from its blueprint, or else by walking its graph."""

from typing import Any

import keras

from nin_keras.errors import InputError
from nin_keras.layers.composite import LayerSet
from nin_keras.models.backbones.blueprint import NORMALIZED, Blueprint, Wiring
from nin_keras.models.backbones.table import ARCHITECTURES, arch_of
from nin_keras.models.classifier import Classifier
from nin_keras.models.foreign.find_head import find_features, find_logits
from nin_keras.models.heads import Head


def blueprint_of(model: Classifier) -> Blueprint:
    """Returns the blueprint that one of our networks was built from."""
    if (arch := arch_of(model._description)) is None:
        raise InputError(
            f"The model '{model.name}' is not one of nin-keras's architectures, so there is no "
            f"wiring to copy. Give one of these: {', '.join(ARCHITECTURES)}."
        )
    return ARCHITECTURES[arch].blueprint(**model._description.arguments)


def wiring_of(model: Classifier) -> Wiring:
    """Returns the pyramid and the head of one of our networks, as tensors of its own graph."""
    # The wiring runs again, and each layer that it asks for answers with the output it has.
    existing = LayerSet(lambda *_, name, **__: lambda _: model.get_layer(name).output)
    return blueprint_of(model).wire(existing, model.get_layer(NORMALIZED).output)


def known_head(model: keras.Model) -> Head | None:
    """Returns the head of one of our networks, and None for any other model."""
    is_ours = isinstance(model, Classifier) and arch_of(model._description)
    # A clone can share its layers with the original, in whose graph their outputs are.
    return wiring_of(model).head if is_ours and model.layers[1].input is model.inputs[0] else None


def preprocessing(model: Classifier) -> keras.Model:
    """Returns the start of one of our networks, from RGB in 0–255 to the backbone's input."""
    return keras.Model(model.inputs[0], model.get_layer(NORMALIZED).output)


def logits_of(model: Classifier) -> Any:
    """Returns the logits of the model's classes, without one for `unknown`."""
    head = known_head(model)
    return head.logits if head else find_logits(model)


def top_features(model: Classifier) -> Any:
    """Returns what the last layer with weights receives, as one vector for each image."""
    head = known_head(model)
    features = head.features if head else find_features(model, model.top_variables[0])
    if len(features.shape) == 2:
        return features
    return keras.layers.GlobalAveragePooling2D(dtype="float32", name="top_features")(features)
