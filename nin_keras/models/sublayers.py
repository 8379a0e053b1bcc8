"""Reaches the layers inside a model or a layer, at any depth."""

from collections.abc import Iterator
from typing import Any

import keras

from nin_keras.layers import SelfAttention


def all_layers(model: Any) -> list[keras.layers.Layer]:
    """Returns the model and every layer inside it, at any depth."""
    return model._flatten_layers()


def has_transformer(model: Any) -> bool:
    """Returns whether the model is one of our transformers, or has one inside it."""
    return any(isinstance(layer, SelfAttention) for layer in all_layers(model))


def weighted_layers(model: Any) -> Iterator[keras.layers.Layer]:
    """Yields the innermost layers with weights, from input to output, of either Keras's model."""
    # Only a model's `layers` are in the graph's order.
    parts = model._flatten_layers(include_self=False, recursive=False)
    inner = list(getattr(model, "layers", parts))
    if not inner and model.weights:
        yield model
    for layer in inner:
        yield from weighted_layers(layer)


def layers_by_name(model: Any) -> dict[str, keras.layers.Layer]:
    """Returns `weighted_layers` by their names, which are what weights travel by."""
    return {layer.name: layer for layer in weighted_layers(model)}


def own_state(layer: keras.layers.Layer) -> list[keras.Variable]:
    """Returns the statistics and random seeds of the layer itself, without its parts'."""
    return [*layer._non_trainable_variables, *(seeds.state for seeds in layer._seed_generators)]


def freeze_batch_norm(model: keras.layers.Layer, frozen: bool = True) -> None:
    """Freezes every batch normalisation in a model or a layer, at any depth.

    Each then uses its stored statistics in training too, and keeps its scale and offset. Call it
    before `compile`. With `frozen=False` it thaws them.
    """
    for layer in all_layers(model):
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.trainable = not frozen
