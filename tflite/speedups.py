"""Rewrites of a float graph that compute the same values in shapes that XNNPACK runs faster."""

import math

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tflite.graph import Graph, Operator
from tflite.quantization.selection import has_weights

# XNNPACK's int8 kernels read input channels eight at a time, and its float ones write sixteen.
CHANNELS_READ = 8
CHANNELS_WRITTEN = 16
WIDEST_RADIUS = 4


def widen_pixels(graph: Graph) -> None:
    """Has a convolution over RGB read each row of its window as one pixel with many channels.

    Three channels leave five of an int8 kernel's eight lanes idle.
    """
    for operator in _plain_convolutions(graph):
        image, kernel = operator.inputs[:2]
        filters, height, width, channels = graph.shape(kernel)
        if 2 * channels > CHANNELS_READ or width < 3 or not has_weights(graph, operator):
            continue
        if len(graph.readers(kernel)) > 1:
            continue
        options, count = operator.builtinOptions, graph.shape(operator.outputs[0])[2]
        image, vertical, left = _take_padding(graph, operator)
        if options.padding == schema.Padding.SAME:
            reach = (count - 1) * options.strideW + width
            left += max(reach - graph.shape(operator.inputs[0])[2], 0) // 2
        span = math.ceil(width / options.strideW) * options.strideW
        edit = _Edit(graph, operator)
        operator.inputs[0] = _windows(edit, image, vertical, left, span, options.strideW, count)
        options.strideW = 1
        weights = np.pad(graph.values(kernel), [(0, 0), (0, 0), (0, span - width), (0, 0)])
        graph.set_values(kernel, weights.reshape(filters, height, 1, -1))


def narrow_bands(graph: Graph) -> None:
    """Has LRN's banded 1×1 convolution slide along the channels, and so skip most of its zeros."""
    for operator in _plain_convolutions(graph):
        (source, kernel, bias), (result,) = operator.inputs, operator.outputs
        batch, rows, columns, channels = graph.shape(source)
        if has_weights(graph, operator) or graph.shape(result) != graph.shape(source):
            continue
        if channels % CHANNELS_WRITTEN or channels < 3 * CHANNELS_WRITTEN:
            continue
        weights, offsets = graph.values(kernel), graph.values(bias)
        weight, radius = weights.flat[0], int(np.count_nonzero(weights[0])) - 1
        is_band = np.array_equal(weights, weight * _band(channels, radius, margin=0)[:, None, None])
        if not is_band or radius > WIDEST_RADIUS or np.ptp(offsets):
            continue

        # Channels become columns of a few values, and the padding supplies one column at each end.
        edit, pixels = _Edit(graph, operator, graph.name(result)), rows * columns
        block = weight * _band(CHANNELS_WRITTEN, radius, margin=WIDEST_RADIUS)
        operator.inputs = [
            edit.reshape(source, [batch, pixels, channels // WIDEST_RADIUS, WIDEST_RADIUS]),
            graph.add_constant(block.reshape(CHANNELS_WRITTEN, 1, -1, WIDEST_RADIUS)),
            graph.add_constant(offsets[:CHANNELS_WRITTEN]),
        ]
        operator.builtinOptions.padding = schema.Padding.SAME
        operator.builtinOptions.strideW = CHANNELS_WRITTEN // WIDEST_RADIUS
        blocks = [batch, pixels, channels // CHANNELS_WRITTEN, CHANNELS_WRITTEN]
        operator.outputs = [graph.add_tensor(graph.name(result), blocks)]
        shape = graph.add_constant(np.array(graph.shape(result), np.int32))
        reader = next(iter(graph.readers(result)), None)
        graph.insert(reader, "RESHAPE", [*operator.outputs, shape], result)


def _band(channels: int, radius: int, margin: int) -> np.ndarray:
    inputs = np.arange(-margin, channels + margin)
    return np.abs(np.subtract.outer(np.arange(channels), inputs)) <= radius


class _Edit:
    """Adds operators that only move values about, to run before `reader`."""

    def __init__(self, graph: Graph, reader: Operator, name: str = "") -> None:
        self.graph, self.reader, self.name = graph, reader, name

    def add(self, kind: str, sources: list[int], shape: list[int], *arguments: list) -> int:
        result = self.graph.add_tensor(self.name, shape)
        constants = [self.graph.add_constant(np.array(values, np.int32)) for values in arguments]
        operator = self.graph.insert(self.reader, kind, [*sources, *constants], result)
        if kind == "CONCATENATION":
            operator.builtinOptionsType = schema.BuiltinOptions.ConcatenationOptions
            operator.builtinOptions = schema.ConcatenationOptionsT(axis=len(shape) - 1)
        return result

    def reshape(self, source: int, shape: list[int]) -> int:
        return self.add("RESHAPE", [source], shape, shape)

    def cut(self, source: int, start: list[int], shape: list[int]) -> int:
        if self.graph.shape(source) == shape:
            return source
        return self.add("SLICE", [source], shape, start, shape)


def _windows(
    edit: _Edit, image: int, vertical: list[int], left: int, span: int, stride: int, count: int
) -> int:
    """`[batch, rows, count, span × channels]`: windows of `span` pixels, `stride` apart.

    Windows overlap, but every few of them lie end to end. So each such phase is one slice of whole
    rows, which copies far faster than a pixel at a time.
    """
    batch, rows, columns, channels = edit.graph.shape(image)
    phases, window = span // stride, span * channels
    each = math.ceil(count / phases)
    right = max((phases - 1) * stride + each * span - left - columns, 0)
    lines = edit.reshape(image, [batch, 1, rows, columns * channels])
    rows, length = rows + sum(vertical), (left + columns + right) * channels
    padding = [[0, 0], [0, 0], vertical, [left * channels, right * channels]]
    lines = edit.add("PAD", [lines], [batch, 1, rows, length], padding)
    parts = []
    for phase in range(phases):
        start = [0, 0, 0, phase * stride * channels]
        part = edit.cut(lines, start, [batch, 1, rows, each * window])
        parts.append(edit.reshape(part, [batch, rows, each, window]))
    if phases > 1:
        parts = [edit.add("CONCATENATION", parts, [batch, rows, each, phases * window])]
    windows = edit.reshape(parts[0], [batch, rows, each * phases, window])
    return edit.cut(windows, [0, 0, 0, 0], [batch, rows, count, window])


def _take_padding(graph: Graph, reader: Operator) -> tuple[int, list[int], int]:
    """Removes a PAD that serves only `reader`. Returns the image, and its top, bottom and left."""
    image = reader.inputs[0]
    for operator in graph.operators:
        pads = image in operator.outputs and graph.kind(operator) == "PAD"
        if pads and graph.readers(image) == [reader] and graph.is_constant(operator.inputs[1]):
            batch, vertical, (left, _), channels = graph.values(operator.inputs[1]).tolist()
            if not any(batch + channels):
                graph.operators.remove(operator)
                return operator.inputs[0], vertical, left
    return image, [0, 0], 0


def _plain_convolutions(graph: Graph) -> list[Operator]:
    """Those with constant weights, one group and no gaps along their rows."""
    return [
        operator
        for operator in graph.operators
        if graph.kind(operator) == "CONV_2D"
        and all(map(graph.is_constant, operator.inputs[1:]))
        and graph.shape(operator.inputs[0])[3] == graph.shape(operator.inputs[1])[3]
        and operator.builtinOptions.dilationWFactor == 1
    ]
