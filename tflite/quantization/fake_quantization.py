"""The ranges and scales that quantisation-aware training left in a graph."""

from dataclasses import dataclass, field

import numpy as np

from tflite.graph import Graph
from tflite.quantization.ranges import Range


@dataclass(frozen=True)
class Learnt:
    """What quantisation-aware training settled on, by tensor."""

    ranges: dict[int, Range] = field(default_factory=dict)
    weight_scales: dict[int, np.ndarray] = field(default_factory=dict)


def remove_fake_quantization(graph: Graph, of_activations: bool) -> Learnt:
    """Takes out the QUANTIZE and DEQUANTIZE pairs that fake quantisation is converted to.

    Activations that stay in float must keep theirs, since the network has learnt to be clipped.
    """
    learnt = Learnt()
    sources: dict[int, int] = {}
    reshaped = {
        op.outputs[0]: op.inputs[0] for op in graph.operators if graph.kind(op) == "RESHAPE"
    }
    for operator in list(graph.operators):
        operator.inputs = [sources.get(tensor, tensor) for tensor in operator.inputs]
        kind = graph.kind(operator)
        if kind not in ("QUANTIZE", "DEQUANTIZE"):
            continue
        (source,), (result,) = operator.inputs, operator.outputs
        if not (of_activations or graph.is_constant(source)):
            continue
        graph.operators.remove(operator)
        sources[result] = source
        if kind == "DEQUANTIZE":
            continue
        grid = graph.tensors[result].quantization
        limits = np.iinfo(graph.dtype(result))
        low, high = np.subtract.outer([limits.min, limits.max], grid.zeroPoint)
        if not graph.is_constant(source):
            learnt.ranges[source] = float(low[0] * grid.scale[0]), float(high[0] * grid.scale[0])
            if source in reshaped:  # the converter moves a pair past a reshape
                learnt.ranges[reshaped[source]] = learnt.ranges[source]
            continue
        values = np.moveaxis(graph.values(source), grid.quantizedDimension, -1)
        rounded = np.rint(values / grid.scale).clip(low, high) * grid.scale
        rounded = np.moveaxis(rounded, -1, grid.quantizedDimension)
        sources[result] = graph.add_constant(rounded.astype(np.float32))
        if (low == -128).all():  # the specification's weights are symmetric
            learnt.weight_scales[sources[result]] = grid.scale
    graph.main.outputs = [sources.get(tensor, tensor) for tensor in graph.main.outputs]
    return learnt
