"""Picks out the variables of a Keras model that the loop trains or averages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf

from nin_keras.layers.dropout import ReplicaDropout
from nin_keras.models.sublayers import all_layers, own_state
from trainers.options.recipe import Recipe

# Far more than the gaps between seeds that people choose for their layers.
REPLICA_SEED_STRIDE = 1_000_003


def rate_multipliers(
    model: keras.Model, top: Iterable[keras.Variable], recipe: Recipe
) -> list[tuple[tf.Variable, float]]:
    """The model's variables above its frozen fraction, then any of `top` that lie outside it."""
    # Not `trainable_variables`, which hides the thawed layers of a frozen base. `fit` trains those.
    by_layer = ([v for v in layer.variables if v.trainable] for layer in model.layers)
    layers = list(filter(None, by_layer))
    thawed = layers[int(recipe.frozen_share * len(layers)) :]
    tops = {id(variable): variable for variable in top if variable.trainable}
    trained = {id(v): v for layer in thawed for v in layer} | tops
    return [
        (
            variable.value,
            (recipe.top_rate if key in tops else recipe.base_rate)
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


@contextmanager
def drawing_apart(model: keras.Model) -> Iterator[None]:
    """Has stock random layers draw other numbers on each replica, where Keras's draw the same.

    Afterwards their state is the same on all replicas again, so one checkpoint restores them all.
    """
    context = tf.distribute.get_replica_context()
    states = [
        variable
        for layer in all_layers(model)
        if context.num_replicas_in_sync > 1 and not isinstance(layer, ReplicaDropout)
        for variable in own_state(layer)
        if variable.name == "seed_generator_state"
    ]

    def shift(stride: int) -> None:
        for state in states:
            state.assign_add(tf.cast([stride * context.replica_id_in_sync_group, 0], state.dtype))

    shift(REPLICA_SEED_STRIDE)
    yield
    shift(-REPLICA_SEED_STRIDE)


def layers_of_kind(model: keras.Model, kind: type) -> list[Any]:
    return [layer for layer in all_layers(model) if isinstance(layer, kind)]
