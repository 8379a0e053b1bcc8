"""Finds the layers in which a file parts from its float twin, or from itself in FP16."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tflite.graph import Graph
from tflite.probe import Probe


@dataclass(frozen=True)
class LayerError:
    layer: str
    error: float
    """The error that the layer adds to what it receives, as a fraction of the signal."""


def worst_layers(
    content: bytes,
    exact_content: bytes,
    images: Iterable[np.ndarray],
    count: int = 5,
    fp16: bool = False,
) -> list[LayerError]:
    """The layers that add the most error, worst first. `images` have the input's size."""
    quantized, exact = Graph(content), Graph(exact_content)
    errors = _tensor_errors(quantized, exact, images, fp16)
    added: dict[str, float] = {}
    for operator in quantized.operators:
        received = max((errors.get(tensor, 0.0) for tensor in operator.inputs), default=0.0)
        for tensor in operator.outputs:
            # What only the quantised file has, such as a QUANTIZE, passes its input's error on.
            error = errors.setdefault(tensor, received)
            if error > received and tensor not in quantized.main.outputs:
                layer = quantized.layer(tensor)
                added[layer] = max(added.get(layer, 0.0), error - received)
    ranking = sorted(added, key=added.__getitem__, reverse=True)
    return [LayerError(layer, added[layer]) for layer in ranking[:count]]


def _tensor_errors(
    quantized: Graph, exact: Graph, images: Iterable[np.ndarray], fp16: bool
) -> dict:
    """Each tensor's relative error, averaged over channels so that a huge one hides no others."""

    def identity(graph: Graph, tensor: int) -> tuple:
        return graph.name(tensor), *graph.tensors[tensor].shape

    known = {identity(exact, tensor): tensor for tensor in _in_fixed_order(exact)}
    twins = {
        tensor: known[identity(quantized, tensor)]
        for tensor in quantized.activations()
        if identity(quantized, tensor) in known and len(quantized.tensors[tensor].shape) > 1
    }
    probes = Probe(quantized, list(twins), fp16), Probe(exact, list(twins.values()))
    sums = dict.fromkeys(twins, np.zeros((3, 1)))
    for image in images:
        for tensor, found, expected in zip(twins, *(probe(image) for probe in probes), strict=True):
            found, expected = found.astype(np.float64), expected.astype(np.float64)
            with np.errstate(invalid="ignore"):
                products = np.array([found * expected, found**2, expected**2])
                sums[tensor] = sums[tensor] + products.reshape(3, -1, found.shape[-1]).sum(1)
    return {
        tensor: float(_sines(*own[:, live]).mean())
        for tensor, own in sums.items()
        if (live := own[2] > 0).any()
    }


def _sines(product: np.ndarray, found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Of the angle between two channels. It ignores a gain, such as equalisation gives."""
    with np.errstate(all="ignore"):
        cosines = np.nan_to_num(product / np.sqrt(found * expected), nan=0, posinf=0, neginf=0)
    return np.sqrt(1 - cosines.clip(0, 1) ** 2)


def _in_fixed_order(graph: Graph) -> list[int]:
    """The named activations before any sorting, after which a swap would look like an error."""
    sorted_ones: set[int] = set()
    for operator in graph.operators:
        if graph.kind(operator) == "TOPK_V2" or not sorted_ones.isdisjoint(operator.inputs):
            sorted_ones.update(operator.outputs)
    return [t for t in graph.activations() if graph.name(t) and t not in sorted_ones]
