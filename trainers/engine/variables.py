"""Picks out the variables of a Keras model that the loop trains or averages."""

from collections.abc import Iterable
from typing import Any

import keras
import tensorflow as tf

from nin_keras.models.graph import all_layers
from trainers.recipes.recipe import Recipe


def rate_multipliers(
    model: keras.Model, top: Iterable[keras.Variable], recipe: Recipe
) -> list[tuple[tf.Variable, float]]:
    """The model's variables above its frozen fraction, then any of `top` that lie outside it."""
    layers = [layer for layer in model.layers if layer.trainable_variables]
    thawed = layers[int(recipe.frozen_share * len(layers)) :]
    tops = {id(variable): variable for variable in top if variable.trainable}
    trained = {id(v): v for layer in thawed for v in layer.trainable_variables} | tops
    return [
        (
            variable.value,
            (recipe.top_rate if key in tops else 1.0)
            * (recipe.bias_rate if variable.name == "bias" else 1.0),
        )
        for key, variable in trained.items()
    ]


def moving_statistics(model: keras.Model) -> list[tf.Variable]:
    return [
        variable.value
        for layer in layers_of_kind(model, keras.layers.BatchNormalization)
        if layer.trainable
        for variable in (layer.moving_mean, layer.moving_variance)
    ]


def layers_of_kind(model: keras.Model, kind: type) -> list[Any]:
    return [layer for layer in all_layers(model) if isinstance(layer, kind)]
