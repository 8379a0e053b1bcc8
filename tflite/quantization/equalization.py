"""Rescales the channels of residual sums, so that a few huge ones leave levels for the rest.

The convolutions that write to a sum multiply each channel by a gain, and those that read from it
divide by the same. The float graph computes what it did.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tflite.graph import Graph, Operator
from tflite.probe import Probe
from tflite.quantization.selection import has_weights
from tflite.quantization.weights import channel_axis, is_clustered

# A channel that the calibration photos hardly excite may be strong in others.
LARGEST_GAIN = 32
# These commute with a positive gain.
LINEAR_KINDS = ("ADD", "MEAN", "PAD")
LINEAR_ACTIVATIONS = (schema.ActivationFunctionType.NONE, schema.ActivationFunctionType.RELU)


class _Stream(NamedTuple):
    """Tensors that must share their channels' gains, and the operators at their edge."""

    tensors: frozenset[int]
    writers: list[Operator]
    readers: list[Operator]


def equalize_residuals(graph: Graph, images: Sequence[np.ndarray]) -> None:
    streams = _streams(graph)
    tensors = [tensor for stream in streams for tensor in stream.tensors]
    if not tensors:
        return
    probe, peaks = Probe(graph, tensors), dict.fromkeys(tensors, np.zeros(1))
    for image in images:
        for tensor, values in zip(tensors, probe(image), strict=True):
            own = np.abs(values).reshape(-1, values.shape[-1]).max(0)
            peaks[tensor] = np.maximum(peaks[tensor], own)
    for stream in streams:
        peak = np.max([peaks[tensor] for tensor in stream.tensors], axis=0)
        if 0 < peak.max() < np.inf:
            # Half way, since the readers' weights become as uneven as the channels become even.
            gains = np.sqrt(peak.max() / np.maximum(peak, peak.max() / LARGEST_GAIN**2))
            _rescale(graph, stream, gains.astype(np.float32))


def _rescale(graph: Graph, stream: _Stream, gains: np.ndarray) -> None:
    for writer in stream.writers:
        kernel, *biases = map(graph.values, graph.float_inputs(writer)[1:])
        axis = channel_axis(graph, writer)
        kernel = np.moveaxis(np.moveaxis(kernel, axis, -1) * gains, -1, axis)
        scaled = [kernel, *(bias * gains for bias in biases)]
        writer.inputs[1 : 1 + len(scaled)] = list(map(graph.add_constant, scaled))
    for reader in stream.readers:
        reader.inputs[1] = graph.add_constant(graph.values(reader.inputs[1]) / gains)


def _streams(graph: Graph) -> list[_Stream]:
    """Those that several operators add to, and that only weights write and read."""
    inner = [operator for operator in graph.operators if _keeps_gains(graph, operator)]
    groups: dict[int, frozenset[int]] = {}
    for operator in inner:
        ends = [*graph.float_inputs(operator), *operator.outputs]
        group = frozenset(ends).union(*(groups.get(tensor, ()) for tensor in ends))
        groups |= dict.fromkeys(group, group)

    streams = []
    outer = [operator for operator in graph.operators if operator not in inner]
    for group in dict.fromkeys(groups.values()):
        writers = [operator for operator in outer if not group.isdisjoint(operator.outputs)]
        readers = [operator for operator in outer if not group.isdisjoint(operator.inputs)]
        channels = graph.shape(min(group))[-1]
        if (
            len(writers) > 1
            and group.isdisjoint([*graph.main.inputs, *graph.main.outputs])
            and all(_can_rescale(graph, operator) for operator in writers + readers)
            and all(map(_is_linear, writers))
            and all(graph.shape(reader.inputs[1])[-1] == channels for reader in readers)
        ):
            streams.append(_Stream(group, writers, readers))
    return streams


def _keeps_gains(graph: Graph, operator: Operator) -> bool:
    inputs, channels = graph.float_inputs(operator), graph.shape(operator.outputs[0])[-1:]
    if graph.kind(operator) not in LINEAR_KINDS or not _is_linear(operator):
        return False
    if not inputs or not channels:  # integers, or a scalar
        return False
    if graph.kind(operator) == "MEAN":
        axes, rank = operator.inputs[1], len(graph.shape(inputs[0]))
        if not graph.is_constant(axes) or rank - 1 in graph.values(axes).ravel() % rank:
            return False
    return all(not graph.is_constant(t) and graph.shape(t)[-1:] == channels for t in inputs)


def _is_linear(operator: Operator) -> bool:
    return getattr(operator.builtinOptions, "fusedActivationFunction", 0) in LINEAR_ACTIVATIONS


def _can_rescale(graph: Graph, operator: Operator) -> bool:
    return has_weights(graph, operator) and not is_clustered(graph.values(operator.inputs[1]))
