"""Builds a `Classifier` from an architecture's record, and gives it its weights."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import keras

import nin_keras.layers
from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.layers.composite import LayerSet, keras_class
from nin_keras.models.backbones.architecture import Architecture
from nin_keras.models.backbones.blueprint import SCORES, Blueprint
from nin_keras.models.classifier import Classifier, as_labels
from nin_keras.models.parts import blueprint_of
from nin_keras.models.restore import classes_in, is_cut, open_weights, restore
from nin_keras.models.sublayers import layers_by_name
from nin_keras.models.unknown import UNKNOWN_NAME, unknown_layer, with_unknown


def build_classifier(
    architecture: Architecture,
    *,
    weights: str | Path | None = None,
    input_shape: Sequence[int | None] | None = None,
    classes: int | None = None,
    labels: Labels | Sequence[str] | None = None,
    crop_fraction: float | None = None,
    stretch: bool | None = None,
    **arguments: Any,
) -> Classifier:
    """Builds the architecture. It takes the arguments of `nin_keras.NIN` and its siblings."""
    given = as_labels(labels)
    labels, has_unknown = given and given.known(), bool(given and given.has_unknown)
    if labels is not None:
        if classes not in (None, len(labels)):
            raise InputError(f"Received classes={classes} and {len(labels)} labels.")
        classes = len(labels)
    if labels is not None and labels.multi_label:
        arguments = _with_sigmoid(arguments)
    # This comes first so that a wrong argument is refused before any download.
    blueprint = architecture.draw_up(input_shape, classes, **arguments)
    if weights is None:
        crop_fraction = 1.0 if crop_fraction is None else crop_fraction
        model = _assemble(blueprint, labels, crop_fraction, bool(stretch))
        return with_unknown(model) if has_unknown and blueprint.include_top else model

    stored, known = open_weights(weights, architecture, blueprint)
    if labels is None and known.multi_label and classes in (None, classes_in(stored)):
        arguments = _with_sigmoid(arguments)
    input_shape = input_shape or known.arguments.get("input_shape")
    blueprint = architecture.draw_up(input_shape, classes or classes_in(stored), **arguments)
    if stretch is None:
        stretch = known.stretch and crop_fraction is None
    if crop_fraction is None:
        crop_fraction = 1.0 if stretch else known.crop_fraction
    model = _assemble(blueprint, labels, crop_fraction, stretch)
    theirs = known.labels and known.labels.known()
    other_labels = labels and theirs and labels.ids not in (theirs.ids, theirs.names)
    # A softmax's logits mean nothing to a sigmoid, and the other way round.
    activations = {blueprint.classifier_activation, known.arguments.get("classifier_activation")}
    other_labels = other_labels or activations == set(SCORES)
    same_classes = blueprint.classes == classes_in(stored) and not other_labels
    model.has_new_top = not restore(model, stored, bool(known.builder), same_classes)
    if not model.has_new_top:
        model._describe(labels=labels or theirs)
    elif blueprint.include_top and classes is None and not is_cut(model, stored):
        raise InputError(
            f"{stored.path} has no top that fits this network's, which would give random "
            "answers. Use the file's own `head` and input size, or give `classes` to train a "
            "new top."
        )
    fitted = None if model.has_new_top else stored.layers.get(UNKNOWN_NAME)
    if blueprint.include_top and (has_unknown or (fitted and classes is None)):
        model = with_unknown(model)
        if fitted:
            unknown_layer(model).set_weights(fitted)
    return model


def rebuilt(model: Classifier, **changes: Any) -> Classifier:
    """Returns a copy of one of our networks, made under the current strategy and precision.

    Args:
        changes: Arguments of its blueprint to replace. They must keep the weights' shapes.
    """
    labels, blueprint = model._description.labels, replace(blueprint_of(model), **changes)
    copy = _assemble(blueprint, labels and labels.known(), model.crop_fraction, model.stretch)
    copy = with_unknown(copy) if model.labels.has_unknown else copy
    sources = layers_by_name(model)
    for name, layer in layers_by_name(copy).items():
        layer.set_weights(sources[name].get_weights())
    copy.has_new_top, copy.task = model.has_new_top, model.task
    return copy


def _with_sigmoid(arguments: dict[str, Any]) -> dict[str, Any]:
    """Replaces the default softmax, which multi-label classes cannot have."""
    is_softmax = arguments.get("classifier_activation", "softmax") == "softmax"
    return arguments | {"classifier_activation": "sigmoid"} if is_softmax else arguments


def _assemble(
    blueprint: Blueprint, labels: Labels | None, crop_fraction: float, stretch: bool
) -> Classifier:
    layers = LayerSet(_make_layer)
    images = keras.Input(blueprint.input_shape, dtype="float32", name="image")
    x = blueprint.wire(layers, blueprint.normalize(layers, images)).output
    if blueprint.include_top and (activation := blueprint.classifier_activation) in SCORES:
        x = keras.layers.Activation(activation, dtype="float32", name="probabilities")(x)
    model = Classifier(
        images,
        x,
        name=blueprint.builder.lower(),
        labels=labels if blueprint.include_top else None,
        crop_fraction=crop_fraction,
        stretch=stretch,
    )
    model._describe(builder=blueprint.builder, arguments=asdict(blueprint))
    return model


def _make_layer(kind: str, *args: Any, **kwargs: Any) -> keras.layers.Layer:
    return (getattr(nin_keras.layers, kind, None) or keras_class(kind))(*args, **kwargs)
