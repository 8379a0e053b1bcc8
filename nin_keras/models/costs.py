"""What each layer of a model costs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras

from nin_keras.errors import InputError
from nin_keras.layers import AuxiliaryHead, SelfAttention, ZCAWhitening
from nin_keras.layers.composite import Composite
from nin_keras.models.foreign import graph
from nin_keras.models.model_file import load_model
from nin_keras.models.sublayers import all_layers

KERNEL_NAMES = ("kernel", "depthwise_kernel", "pointwise_kernel")


@dataclass(frozen=True)
class LayerCost:
    name: str
    kind: str
    output_shape: tuple[int, ...]
    parameters: int
    multiply_adds: int


@dataclass(frozen=True, repr=False)
class CostTable:
    """One row for each layer, from input to output. `print` shows it."""

    rows: tuple[LayerCost, ...]

    @property
    def parameters(self) -> int:
        return sum(row.parameters for row in self.rows)

    @property
    def multiply_adds(self) -> int:
        return sum(row.multiply_adds for row in self.rows)

    def __repr__(self) -> str:
        total = LayerCost("Total", "", (), self.parameters, self.multiply_adds)
        lines = [("Layer", "Kind", "Output", "Parameters", "Multiply-adds")]
        for row in (*self.rows, total):
            shape = "×".join(map(str, row.output_shape))
            lines.append(
                (row.name, row.kind, shape, f"{row.parameters:,}", f"{row.multiply_adds:,}")
            )
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        layout = "  ".join(f"{{:{side}{n}}}" for side, n in zip("<<>>>", widths, strict=True))
        return "\n".join(layout.format(*line) for line in lines)


def cost_table(model: keras.Model | str | Path) -> CostTable:
    """Counts the parameters and one image's multiply-adds, of a functional model or its file.

    Multiply-adds are those of convolutions, dense layers, attention and ZCA whitening, as papers
    count them. Auxiliary heads have parameters and no multiply-adds, since inference skips them.

    Raises:
        InputError: The input size is not fixed, or a layer hides convolutions inside its `call`.
    """
    if not isinstance(model, keras.Model):
        model = load_model(Path(model).expanduser())
    if not getattr(model, "inputs", None) or any(None in x.shape[1:] for x in model.inputs):
        raise InputError(
            f"The cost of '{model.name}' depends on its input. Build it on a keras.Input of a "
            "fixed size."
        )
    return CostTable(tuple(_rows(model, [x.shape for x in model.inputs], set())))


def _rows(model: keras.Model, shapes: list[Any], counted: set[int]) -> Iterator[LayerCost]:
    """Follows the shapes through the graph, since a nested model may be built for any size."""
    known = {
        id(x): keras.KerasTensor(s, x.dtype) for x, s in zip(model.inputs, shapes, strict=True)
    }
    for node in graph.nodes(model):
        layer = node.operation
        if isinstance(layer, keras.layers.InputLayer):
            continue
        args, kwargs = node.arguments.fill_in(known)
        results = keras.tree.flatten(layer.compute_output_spec(*args, **kwargs))
        known |= {id(x): result for x, result in zip(node.output_tensors, results, strict=True)}
        if not isinstance(layer, keras.layers.Layer):
            continue
        inputs = keras.tree.flatten(args or kwargs)
        if graph.is_functional(layer):
            yield from _rows(layer, [x.shape for x in inputs[: len(layer.inputs)]], counted)
            continue
        # A shared layer's parameters count once, and its work each time.
        parameters = sum(math.prod(w.shape) for w in layer.weights if id(w) not in counted)
        counted.update(map(id, layer.weights))
        work = _multiply_adds(layer, inputs[0], results[0])
        yield LayerCost(layer.name, type(layer).__name__, results[0].shape[1:], parameters, work)


def _multiply_adds(layer: keras.layers.Layer, x: Any, output: Any) -> int:
    if isinstance(layer, AuxiliaryHead):
        return 0
    if isinstance(layer, Composite):
        inputs = keras.Input(batch_shape=x.shape)
        parts = _rows(keras.Model(inputs, layer.call(inputs)), [x.shape], set())
        return sum(part.multiply_adds for part in parts)
    if isinstance(layer, ZCAWhitening):
        return math.prod(layer.matrix.shape)
    if isinstance(layer, SelfAttention):
        return 2 * x.shape[1] ** 2 * x.shape[2]
    kernels = sum(math.prod(w.shape) for w in layer.weights if w.name in KERNEL_NAMES)
    if kernels and len(all_layers(layer)) > 1:
        raise InputError(
            f"Cannot see how the layer '{layer.name}' uses the layers inside it. Write it as a "
            "functional model to have it counted."
        )
    positions = x if isinstance(layer, keras.layers.Conv2DTranspose) else output
    return kernels and kernels * math.prod(positions.shape[1:-1])
