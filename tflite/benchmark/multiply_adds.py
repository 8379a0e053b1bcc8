"""Counts the arithmetic in a TFLite file."""

import math

from tflite.graph import Graph
from tflite.quantization.selection import WEIGHTED
from tflite.quantization.weights import channel_axis


def multiply_adds(content: bytes) -> int:
    """Returns those of the convolutions and dense layers, for one image."""
    graph, total = Graph(content), 0
    for operator in graph.operators:
        if graph.kind(operator) in WEIGHTED:
            kernel = graph.shape(operator.inputs[1])
            for_each_output = math.prod(kernel) // kernel[channel_axis(graph, operator)]
            total += int(for_each_output) * math.prod(map(int, graph.shape(operator.outputs[0])))
    return total
