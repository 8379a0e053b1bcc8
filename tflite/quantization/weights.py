"""Rounds kernels and biases."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tflite.graph import Graph, Operator
from tflite.quantization.compensation import round_kernel
from tflite.quantization.fake_quantization import Learnt
from tflite.quantization.selection import WEIGHTED, has_weights

MOST_CLUSTERS = 64
# Some CPUs only approximate the square root by which the converter folds in batch normalisation.
FOLDING_ERROR = 1e-6
# With int16, LiteRT takes a 32-bit bias too, but MediaPipe then gives wrong answers.
BIAS_TYPES = {"int8": np.int32, "int16": np.int64}
# Leaves half of the 32-bit accumulator for the sum of products.
LARGEST_BIAS = 2**30
SMALLEST_SCALE = 1e-12
FEWEST_DYNAMIC_WEIGHTS = 1024
DYNAMIC_VERSIONS = {"CONV_2D": 5, "FULLY_CONNECTED": 9}
# A dense layer's rows are evened out if the largest is more than this many times the median.
UNEVEN_ROWS = 1.5
# No row grows by more, which leaves its outputs room in float16.
LARGEST_GROWTH = 64


def quantize_kernel_and_bias(
    graph: Graph,
    operator: Operator,
    dtype: str,
    input_scale: float,
    input_means: np.ndarray | None,
    input_moments: np.ndarray | None,
    learnt: Learnt,
) -> None:
    """For an operator whose input will be `dtype`, in steps of `input_scale`."""
    _, kernel, *biases = graph.float_inputs(operator)
    weights = _by_channel(graph, operator)
    bias = graph.values(biases[0]) if biases else np.zeros(len(weights))
    # Batch normalisation can leave a channel with a bias and next to no weights.
    floor = np.abs(bias) / (input_scale * LARGEST_BIAS)
    known = learnt.weight_scales.get(kernel)
    scales, errors = _round_kernel(graph, operator, known, floor, input_moments)
    if input_means is not None:
        # Inputs are mostly positive, so rounding errors would shift each channel's mean.
        bias = bias - _mean_response(graph, operator, errors, input_means)
    steps = np.float64(input_scale) * scales
    rounded = graph.add_constant(np.rint(bias / steps).astype(BIAS_TYPES[dtype]))
    graph.set_scale(rounded, steps)
    operator.inputs[2:] = [rounded]


def quantize_weights_only(graph: Graph, learnt: Learnt) -> None:
    """Dynamic-range quantisation: the runtime rounds each layer's input as it comes."""
    for operator in list(graph.operators):
        kind = graph.kind(operator)
        if kind not in DYNAMIC_VERSIONS or not has_weights(graph, operator):
            continue
        kernel = operator.inputs[1]
        grouped = kind == "CONV_2D" and graph.shape(operator.inputs[0])[3] > graph.shape(kernel)[3]
        if grouped or graph.values(kernel).size < FEWEST_DYNAMIC_WEIGHTS:
            continue
        if kind == "FULLY_CONNECTED" and kernel not in learnt.weight_scales:
            _even_out_rows(graph, operator)
        _round_kernel(graph, operator, learnt.weight_scales.get(kernel))
        graph.require_version(operator, DYNAMIC_VERSIONS[kind])
        if kind == "FULLY_CONNECTED":
            operator.builtinOptions.asymmetricQuantizeInputs = True


def _even_out_rows(graph: Graph, operator: Operator) -> None:
    """Stretches each row of a dense kernel to the largest's range, and multiplies the outputs back.

    The layer has only one scale, under which small rows would get few steps. That ruins DINOv2.
    """
    weights, (output,) = _by_channel(graph, operator), operator.outputs
    ranges = np.abs(weights).max(axis=1)
    is_linear = not operator.builtinOptions.fusedActivationFunction
    if not is_linear or ranges.max() <= UNEVEN_ROWS * np.median(ranges) or is_clustered(weights):
        return
    shares = np.maximum(ranges / ranges.max(), 1 / LARGEST_GROWTH)
    for place, tensor in enumerate(graph.float_inputs(operator)[1:], 1):
        operator.inputs[place] = graph.add_constant((graph.values(tensor).T / shares).T)
    operator.outputs = [graph.add_tensor(graph.name(output), graph.shape(output))]
    reader = next(iter(graph.readers(output)), None)
    undo = graph.insert(reader, "MUL", [*operator.outputs, graph.add_constant(shares)], output)
    undo.builtinOptionsType = schema.BuiltinOptions.MulOptions
    undo.builtinOptions = schema.MulOptionsT()


def store_as_float16(graph: Graph, fewest_values: int) -> None:
    """Halves the float kernels and biases that have at least so many values."""
    widened: dict[int, int] = {}
    for operator in list(graph.operators):
        if graph.kind(operator) not in WEIGHTED:
            continue
        for tensor in graph.float_inputs(operator):
            if tensor in widened or not graph.is_constant(tensor):
                continue
            values = graph.values(tensor)
            if values.size >= fewest_values and np.abs(values).max() <= np.finfo(np.float16).max:
                widened[tensor] = graph.add_tensor("", values.shape)
                stored = graph.add_constant(values.astype(np.float16))
                graph.insert(operator, "DEQUANTIZE", [stored], widened[tensor], version=3)
        operator.inputs = [widened.get(tensor, tensor) for tensor in operator.inputs]


def _round_kernel(
    graph: Graph,
    operator: Operator,
    scales: np.ndarray | None,
    floor: np.ndarray | float = 0.0,
    moments: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Replaces the kernel by an int8 one. Returns its scales, and each weight's error."""
    weights, axis = _by_channel(graph, operator), channel_axis(graph, operator)
    if scales is None:
        scales = np.abs(weights).reshape(len(weights), -1).max(axis=1) / 127
        if is_clustered(weights):
            # Under one scale, equal weights stay equal bytes, which is what gzip gains from.
            scales, moments = scales.max(), None
    scales = np.maximum(np.maximum(scales, floor), np.full(len(weights), SMALLEST_SCALE))
    if graph.kind(operator) == "FULLY_CONNECTED":
        # The older runtimes within phone libraries read only a dense layer's first scale.
        scales = scales.max(keepdims=True)
    steps = scales.astype(np.float32).reshape(-1, *[1] * (weights.ndim - 1))
    if moments is None:
        rounded = _nearest(weights / steps)
    else:
        # Zeros stay zeros, so that a pruned kernel's download stays small.
        rows = (weights / steps).reshape(len(weights), -1).T
        rounded = round_kernel(rows, moments, lambda row, i: _nearest(row) * (rows[i] != 0))
        rounded = rounded.T.reshape(weights.shape)
    operator.inputs[1] = graph.add_constant(np.moveaxis(rounded, 0, axis).astype(np.int8))
    graph.set_scale(operator.inputs[1], steps, axis=axis)
    return steps.ravel(), rounded * steps - weights


def _nearest(steps: np.ndarray) -> np.ndarray:
    return np.rint(steps).clip(-127, 127)


def is_clustered(weights: np.ndarray) -> bool:
    # A glance at the first values spares sorting an ordinary kernel.
    few = all(_count_values(part) <= MOST_CLUSTERS for part in (weights.flat[:1024], weights))
    return few and weights.size >= 4 * _count_values(weights)


def _count_values(weights: np.ndarray) -> int:
    ascending = np.unique(weights)
    return 1 + int(np.count_nonzero(np.diff(ascending) > FOLDING_ERROR * np.abs(ascending[1:])))


def _mean_response(
    graph: Graph, operator: Operator, kernel: np.ndarray, input_means: np.ndarray
) -> np.ndarray:
    """What each channel of `kernel` gives for the average input."""
    channels = 1 if graph.kind(operator) == "DEPTHWISE_CONV_2D" else kernel.shape[-1]
    taps = kernel.reshape(len(kernel), -1, channels)
    if len(input_means) % channels:  # a dense layer that flattens its own input
        input_means = np.resize(input_means, channels)
    groups = input_means.reshape(-1, channels)
    return (taps.sum(axis=1) * groups.repeat(len(kernel) // len(groups), axis=0)).sum(axis=1)


def channel_axis(graph: Graph, operator: Operator) -> int:
    return 3 if graph.kind(operator) == "DEPTHWISE_CONV_2D" else 0


def _by_channel(graph: Graph, operator: Operator) -> np.ndarray:
    """The kernel, with its output channels first."""
    return np.moveaxis(graph.values(operator.inputs[1]), channel_axis(graph, operator), 0)
