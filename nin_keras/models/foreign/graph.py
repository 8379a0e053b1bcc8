"""Reads a Keras model's structure. Keras has no public way, so its private names are kept here."""

from collections.abc import Callable, Iterator
from typing import Any

import keras


def source(tensor: keras.KerasTensor) -> tuple[Any, list[keras.KerasTensor]]:
    """Returns the layer or operation that made `tensor`, and what it was called on."""
    operation, node, _ = tensor._keras_history
    return operation, operation._inbound_nodes[node].input_tensors


def nodes(model: keras.Model) -> Iterator[Any]:
    """Yields each call in a functional model, from input to output.

    A node has an `operation`, its `arguments`, `input_tensors` and `output_tensors`.
    """
    by_depth = keras.Function(model.inputs, model.outputs)._nodes_by_depth
    for depth in sorted(by_depth, reverse=True):
        yield from by_depth[depth]


def is_functional(operation: Any) -> bool:
    """Returns whether it is a functional model, or a sequential one that has been built."""
    return isinstance(operation, keras.Model) and bool(getattr(operation, "outputs", None))


def inner_output(tensor: keras.KerasTensor) -> keras.KerasTensor | None:
    """Returns the same output in the graph of the nested model that made `tensor`, if one did."""
    operation, _, index = tensor._keras_history
    return operation.outputs[index] if is_functional(operation) else None


def rewired(model: keras.Model, call: Callable[..., Any]) -> keras.Model:
    """Returns a model in which each of `model`'s calls is `call(operation, *args, **kwargs)`."""
    functional = getattr(model, "_functional", model)
    inputs = keras.tree.map_structure(
        lambda x: keras.Input(batch_shape=x.shape, dtype=x.dtype, name=x.name),
        functional._inputs_struct,
    )
    outputs = functional._run_through_graph(inputs, call_fn=call)
    return keras.Model(inputs, outputs, name=model.name)
