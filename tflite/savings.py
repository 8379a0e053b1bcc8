"""Rewrites of a float graph that compute the same values in less of a microcontroller's RAM."""

import math

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tflite.graph import Graph, Operator
from tflite.quantization.selection import has_weights

CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")


def fold_scaling(graph: Graph) -> None:
    """Moves the factor of a normalisation, `x * factor + offset`, into the next kernel.

    The offset must stay, since the convolution pads with zeros after it.
    """
    for product in list(graph.operators):
        addition = _only_reader(graph, product)
        if not (addition and _applies_constant(graph, product, "MUL")):
            continue
        reader = _only_reader(graph, addition)
        if reader and graph.kind(reader) == "PAD":
            reader = _only_reader(graph, reader)
        if not (_applies_constant(graph, addition, "ADD") and _is_convolution(graph, reader)):
            continue
        factors, offsets = (graph.values(each.inputs[1]) for each in (product, addition))
        if factors.size == 1 and (factor := np.float32(factors.item())):
            addition.inputs = [product.inputs[0], graph.add_constant(offsets / factor)]
            reader.inputs[1] = graph.add_constant(graph.values(reader.inputs[1]) * factor)
            graph.operators.remove(product)


def fold_padding(graph: Graph) -> None:
    """Has a convolution pad its own input, which spares a second copy of that.

    TFLite's "same" puts an odd zero last. To pad as much in front, a kernel may need one more row
    and column, of zeros. Those cost time, so they are added only where the copy sets the peak.
    """

    def footprint(operator: Operator) -> int:
        tensors = [*graph.float_inputs(operator), *operator.outputs]
        return sum(math.prod(graph.shape(t)) for t in tensors if not graph.is_constant(t))

    pads = [operator for operator in graph.operators if graph.kind(operator) == "PAD"]
    peak = max((footprint(op) for op in graph.operators if op not in pads), default=0)
    for pad in pads:
        reader = _only_reader(graph, pad)
        if not (_is_convolution(graph, reader) and graph.is_constant(pad.inputs[1])):
            continue
        growth = _growth_for_same(graph, pad, reader)
        if growth is not None and (growth == [0, 0] or footprint(pad) > peak):
            zeros = [(0, 0), *((0, count) for count in growth), (0, 0)]
            kernel = np.pad(graph.values(reader.inputs[1]), zeros)
            reader.inputs[:2] = [pad.inputs[0], graph.add_constant(kernel)]
            reader.builtinOptions.padding = schema.Padding.SAME
            graph.operators.remove(pad)


def _growth_for_same(graph: Graph, pad: Operator, reader: Operator) -> list[int] | None:
    """Returns the rows and columns that the kernel needs for "same" to do the work of `pad`."""
    options, padding = reader.builtinOptions, graph.values(pad.inputs[1])
    is_plain = options.dilationHFactor == options.dilationWFactor == 1
    if options.padding != schema.Padding.VALID or not is_plain or padding[[0, 3]].any():
        return None
    growth = []
    for axis, stride in ((1, options.strideH), (2, options.strideW)):
        tensors = pad.inputs[0], reader.inputs[1], reader.outputs[0]
        size, kernel, count = (graph.shape(tensor)[axis] for tensor in tensors)
        overhang = (count - 1) * stride + kernel - size
        suitable = [more for more in (0, 1) if max(overhang + more, 0) // 2 == padding[axis, 0]]
        if count != math.ceil(size / stride) or not suitable:
            return None
        growth.append(suitable[0])
    return growth


def _only_reader(graph: Graph, operator: Operator) -> Operator:
    """Returns the one operator that uses the result, or None."""
    readers = graph.readers(operator.outputs[0])
    is_alone = len(readers) == 1 and operator.outputs[0] not in graph.main.outputs
    return readers[0] if is_alone and readers[0].inputs[0] == operator.outputs[0] else None


def _applies_constant(graph: Graph, operator: Operator, kind: str) -> bool:
    return (
        graph.kind(operator) == kind
        and graph.is_constant(operator.inputs[1])
        and not operator.builtinOptions.fusedActivationFunction
    )


def _is_convolution(graph: Graph, operator: Operator) -> bool:
    return bool(operator) and graph.kind(operator) in CONVOLUTIONS and has_weights(graph, operator)
