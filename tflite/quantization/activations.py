"""Moves a graph's arithmetic to integers, and converts wherever it meets a part left in float."""

import numpy as np

from tflite.graph import Graph, Operator
from tflite.quantization.calibration import Statistics
from tflite.quantization.fake_quantization import Learnt
from tflite.quantization.full_integer import is_bounded, reshaped
from tflite.quantization.ranges import Range, least_squares_range
from tflite.quantization.selection import (
    FIXED_SCALE,
    SAME_SCALE,
    VERSIONS,
    WEIGHTED,
    integer_operators,
    normalizes,
)
from tflite.quantization.weights import quantize_kernel_and_bias

SCORE_RANGE = (0.0, 255 / 256)  # fixed by the specification
# Beyond these logits, a sigmoid's eight bits no longer change.
SIGMOID_LOGITS = (-7.0, 7.0)
# Other photos go beyond the calibration's extremes, and sixteen bits have two to spare.
HEADROOM = {"int8": 1, "int16": 4}


def quantize_activations(
    graph: Graph, dtype: str, statistics: Statistics, learnt: Learnt, whole: bool = False
) -> None:
    """Weights become int8 and activations `dtype`. With int8, the input becomes uint8.

    Args:
        whole: Whether every operator is converted, and the outputs are uint8 too.
    """
    chosen = integer_operators(graph, dtype)
    if whole:
        chosen = set(filter(graph.float_inputs, graph.operators))
    grids = _grids(graph, chosen, dtype, statistics, learnt)
    plan = [(operator, graph.float_inputs(operator)) for operator in graph.operators]
    # Before any tensor changes its type, which is how kernels and biases are told from the rest.
    for operator, inputs in plan:
        if operator in chosen and graph.kind(operator) in WEIGHTED:
            means = None if learnt.ranges else statistics.channel_means.get(inputs[0])
            moments = statistics.moments.get(operator.outputs[0])
            scale = grids[inputs[0]][0]
            quantize_kernel_and_bias(graph, operator, dtype, scale, means, moments, learnt)
            del inputs[1:]
    if dtype == "int8":
        graph.set_dtype(graph.main.inputs[0], "uint8")
        graph.set_scale(graph.main.inputs[0], 1.0)

    copies: dict[tuple[int, str], int] = {}

    def as_type(tensor: int, wanted: str, reader: Operator | None) -> int:
        if graph.dtype(tensor) != wanted and (tensor, wanted) not in copies:
            grid = None if wanted == "float32" else grids[tensor]
            if grid and wanted == "uint8":
                grid = grid[0], grid[1] + 128
            copies[tensor, wanted] = _convert(graph, tensor, wanted, grid, reader)
        return copies.get((tensor, wanted), tensor)

    for operator, inputs in plan:
        wanted = dtype if operator in chosen else "float32"
        operator.inputs = [
            as_type(tensor, wanted, operator) if tensor in inputs else tensor
            for tensor in operator.inputs
        ]
        if operator in chosen:
            graph.require_version(operator, VERSIONS[graph.kind(operator)][dtype])
            if dtype == "int16" and graph.kind(operator) in ("ADD", "SUB"):
                # Or scales that happen to be powers of two select a kernel that refuses them.
                operator.builtinOptions.potScaleInt16 = False
            for tensor in operator.outputs:
                graph.set_dtype(tensor, dtype)
                graph.set_scale(tensor, *grids[tensor])
    # Of the integer types, phone libraries and LiteRT.js read only uint8.
    last = "uint8" if whole else "float32"
    graph.main.outputs = [as_type(tensor, last, None) for tensor in graph.main.outputs]


def _grids(
    graph: Graph, chosen: set[Operator], dtype: str, statistics: Statistics, learnt: Learnt
) -> dict[int, tuple[float, int]]:
    """The scale and zero point of each tensor that an integer operator reads or writes."""
    groups: dict[int, frozenset[int]] = {}
    fixed = dict(learnt.ranges)
    for operator in chosen:
        kind = graph.kind(operator)
        inputs = graph.float_inputs(operator)[: 1 if kind in WEIGHTED else None]
        own = [groups.setdefault(t, frozenset([t])) for t in [*inputs, *operator.outputs]]
        fixed |= _stated_ranges(graph, operator)
        if kind in SAME_SCALE:
            # So branches write straight into a concatenation, with no second rounding.
            group = frozenset().union(*own)
            groups |= dict.fromkeys(group, group)

    def measured(tensor: int) -> Range:
        if tensor in statistics.extremes:
            low, high = statistics.extremes[tensor]
            return low * HEADROOM[dtype], high * HEADROOM[dtype]
        return graph.values(tensor).min(), graph.values(tensor).max()

    # An answer's extremes, such as the best class's logit, are rare and are what matters.
    answers, computed_on, body = {*graph.main.outputs}, set(), integer_operators(graph, dtype)
    for operator in graph.operators:
        if is_bounded(graph, operator):
            answers.update(operator.outputs)
            computed_on.update(operator.inputs)
        elif operator not in body and not normalizes(graph, operator):
            answers.update(operator.inputs)
        elif operator not in body or graph.kind(operator) not in SAME_SCALE:
            computed_on.update(operator.inputs)

    def grid(group: frozenset[int]) -> tuple[float, int]:
        known = [fixed[tensor] for tensor in group if tensor in fixed]
        ends = [float(end) for ends in known or map(measured, group) for end in ends]
        if not known and group.isdisjoint(answers) and group.issubset(statistics.histograms):
            histograms = [statistics.histograms[tensor] for tensor in group & computed_on]
            ends = [*least_squares_range(histograms, (min(ends), max(ends)))]
        return _grid(ends, dtype)

    by_group = {group: grid(group) for group in set(groups.values())}
    return {tensor: by_group[group] for tensor, group in groups.items()}


def _stated_ranges(graph: Graph, operator: Operator) -> dict[int, Range]:
    """Returns the ranges that an integer operator itself sets, whatever calibration saw."""
    kind, source, result = graph.kind(operator), operator.inputs[0], operator.outputs[0]
    if kind in ("MAXIMUM", "MINIMUM") and is_bounded(graph, operator):
        bounds = filter(graph.is_constant, operator.inputs)
        return {bound: (graph.values(bound).min(), graph.values(bound).max()) for bound in bounds}
    ranges = {result: SCORE_RANGE} if kind in FIXED_SCALE else {}
    is_answer = kind == "LOGISTIC" and reshaped(graph, result) in graph.main.outputs
    if is_answer and len(graph.readers(source)) == 1:
        ranges[source] = SIGMOID_LOGITS
    return ranges


def _grid(values: list[float], dtype: str) -> tuple[float, int]:
    """The finest scale and zero point that span `values` and hold zero exactly."""
    low, high = min(0.0, *values), max(0.0, *values)
    if low == high:  # a dead layer
        high = 1.0
    if dtype == "int16":
        return float(np.float32(max(-low, high) / 32767)), 0
    scale = float(np.float32((high - low) / 255))
    return scale, -128 - round(low / scale)


def _convert(
    graph: Graph, tensor: int, dtype: str, grid: tuple[float, int] | None, reader: Operator | None
) -> int:
    """A copy of `tensor` in another type, ready before `reader` runs."""
    if grid and graph.is_constant(tensor):
        scale, zero_point = grid
        steps = np.rint(graph.values(tensor) / scale) + zero_point
        copy = graph.add_constant(
            steps.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
        )
    else:
        copy = graph.add_tensor("", graph.shape(tensor), dtype)
        kind = "QUANTIZE" if grid else "DEQUANTIZE"
        graph.insert(reader, kind, [tensor], copy, 3 if graph.dtype(tensor) == "int16" else 2)
    if grid:
        graph.set_scale(copy, *grid)
    return copy
