"""Undoes `training=True` in a model's calls, which outranks the `training=False` of inference."""

from typing import Any

import keras
import numpy as np

from nin_keras.errors import InputError
from nin_keras.models.foreign import graph
from nin_keras.models.sublayers import all_layers, own_state

# A flip can fall the same way twice.
REPEATS = 3


def in_inference_mode(model: Any, _made: dict[int, Any] | None = None) -> Any:
    """Returns `model`, or a model of the same layers if it fixes the training mode of any."""
    made = {} if _made is None else _made
    if id(model) not in made:

        def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
            if _fixes_mode(kwargs):
                del kwargs["training"]
            return in_inference_mode(operation, made)(*args, **kwargs)

        made[id(model)] = graph.rewired(model, call) if _needs_rewiring(model) else model
    return made[id(model)]


def run_for_inference(model: keras.Model, images: np.ndarray, origin: str) -> np.ndarray:
    """Returns the model's scores, with none of its state changed.

    Raises:
        InputError: A layer trains even so.
    """

    def run() -> np.ndarray:
        scores = keras.tree.flatten(model(images, training=False))[0]
        return keras.ops.convert_to_numpy(keras.ops.cast(scores, "float32"))

    with keras.StatelessScope() as scope:
        scores = run()
        active = [
            layer
            for layer in all_layers(model)
            if any(scope.get_current_value(v) is not None for v in own_state(layer))
        ]
        culprits = [layer for layer in active if isinstance(layer, keras.layers.BatchNormalization)]
        # Some of Keras's augmentations draw numbers at inference, and do not use them.
        repeats = (run() for _ in range(REPEATS if active and not culprits else 0))
        if not all(np.allclose(again, scores, atol=0, equal_nan=True) for again in repeats):
            culprits = active
    if culprits:
        raise InputError(
            f"{origin} runs the layer '{culprits[-1].name}' in training mode even at inference, so "
            "its answers would vary. In the `call` method that says training=True, pass on that "
            "method's own `training` argument."
        )
    return scores


def _needs_rewiring(operation: Any) -> bool:
    return graph.is_functional(operation) and any(
        _fixes_mode(node.arguments.kwargs) or _needs_rewiring(node.operation)
        for node in graph.nodes(operation)
    )


def _fixes_mode(arguments: dict[str, Any]) -> bool:
    # None counts too: it stands for a layer's default, and an augmentation's default is True.
    return arguments.get("training", False) is not False
