"""Measures a float graph's tensors on typical photos."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

import numpy as np

from nin_keras.errors import InputError
from nin_keras.progress import progress
from tflite.graph import Graph
from tflite.probe import Probe
from tflite.quantization.compensation import Moments
from tflite.quantization.ranges import Histogram, Range
from tflite.quantization.selection import has_weights

PIXELS_COUNTED = 256


@dataclass(frozen=True)
class Statistics:
    """What calibration saw, by tensor."""

    extremes: dict[int, Range]
    channel_means: dict[int, np.ndarray]
    histograms: dict[int, Histogram]
    """A tensor without one spans its extremes."""
    moments: dict[int, np.ndarray]
    """Of an operator's input, by its output. Without them, its weights go to the nearest step."""


def calibrate(
    graph: Graph, images: Iterable[np.ndarray], held_out: Container[int] | None = None
) -> Statistics:
    """`held_out` numbers the images that the histograms and moments must not see. None is all."""
    tensors = [tensor for tensor in graph.activations() if graph.dtype(tensor) == "float32"]
    probe = Probe(graph, tensors)
    distributions = _Distributions(graph, [] if held_out is None else tensors)
    extremes, sums = [], dict.fromkeys(tensors, np.zeros(()))
    for index, image in enumerate(progress(images, "Calibrating")):
        seen = dict(zip(tensors, probe(image), strict=True))
        extremes.append([(values.min(), values.max()) for values in seen.values()])
        for (tensor, values), ends in zip(seen.items(), extremes[-1], strict=True):
            if not np.isfinite(ends).all():
                raise InputError(
                    f"The model computes infinity or NaN at {graph.layer(tensor)}, so it cannot be "
                    "quantised. If its training diverged, train it again."
                )
            pixels = _pixels(values)
            sums[tensor] = sums[tensor] + np.einsum("pc->c", pixels) / len(pixels)
        if held_out is not None and index not in held_out:
            distributions.add(seen)
    if not extremes:
        raise InputError(
            "There are no images to calibrate on. Give `calibration` some typical photos."
        )

    # Phone libraries hand over raw pixels, however dark or pale the calibration images were.
    ranges = {graph.main.inputs[0]: (0.0, 255.0)}
    for tensor, own in zip(tensors, np.swapaxes(extremes, 0, 1), strict=True):
        ranges[tensor] = float(own.min()), float(own.max())
    means = {tensor: total / len(extremes) for tensor, total in sums.items()}
    return Statistics(ranges, means, distributions.histograms, distributions.moments())


class _Distributions:
    def __init__(self, graph: Graph, tensors: list[int]) -> None:
        self.histograms = {tensor: Histogram() for tensor in tensors}
        self._sensitivities = _sensitivities(graph) if tensors else {}
        self._random = np.random.default_rng(0)
        readers = (operator for tensor in tensors for operator in graph.readers(tensor))
        self._moments = {op: Moments(graph, op) for op in readers if Moments.suits(graph, op)}

    def add(self, seen: dict[int, np.ndarray]) -> None:
        """Counts one image's values of each tensor."""
        for operator, moments in self._moments.items():
            moments.add(seen[operator.inputs[0]])
        for tensor, values in seen.items():
            pixels = _pixels(values)
            weights = self._sensitivities.get(tensor, np.ones(1))
            if len(pixels) > PIXELS_COUNTED:
                weights = weights * (len(pixels) / PIXELS_COUNTED)
                pixels = pixels[self._random.integers(len(pixels), size=PIXELS_COUNTED)]
            self.histograms[tensor].add(pixels, weights)

    def moments(self) -> dict[int, np.ndarray]:
        totals = {op.outputs[0]: moments.total() for op, moments in self._moments.items()}
        return {output: total for output, total in totals.items() if total is not None}


def _pixels(values: np.ndarray) -> np.ndarray:
    return values.reshape(-1, values.shape[-1] if values.ndim else 1)


def _sensitivities(graph: Graph) -> dict[int, np.ndarray]:
    """For each channel, the squared error that a unit of its own causes after the next weights.

    A network's largest values are often in channels that the next layer all but ignores.
    """

    def channels(tensor: int) -> int:
        return (graph.shape(tensor) or [1])[-1]

    found: dict[int, np.ndarray] = {}
    for operator in reversed(graph.operators):
        passed_back, start = found.get(operator.outputs[0], np.ones(1)), 0
        inputs = [t for t in graph.float_inputs(operator) if not graph.is_constant(t)]
        side_by_side = len(inputs) > 1 and sum(map(channels, inputs)) == len(passed_back)
        for tensor in inputs:
            own = passed_back
            if has_weights(graph, operator):
                own = _pixels(np.square(graph.values(operator.inputs[1]), dtype=np.float64)).sum(0)
            elif side_by_side:
                own = passed_back[start : start + channels(tensor)]
                start += channels(tensor)
            if len(own) != channels(tensor):
                own = np.full(channels(tensor), own.mean())
            found[tensor] = found.get(tensor, 0) + own
    return found
