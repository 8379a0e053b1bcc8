"""Explains why a file's answers change in FP16, in which a phone's GPU computes by default."""

import logging
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from tflite.graph import Graph
from tflite.graph.layer_errors import worst_layers
from tflite.interpreter import NoFP16Error

__all__ = ["half_precision_warnings", "if_supported"]

logger = logging.getLogger(__name__)

Runs = TypeVar("Runs")

LARGEST = float(np.finfo(np.float16).max)
REMEDY = (
    "In the app, turn off the GPU delegate's loss of precision, or use the CPU. To fix the model, "
    f"keep that layer's values, and any squares or sums of them, below {LARGEST:,.0f}."
)


def if_supported(open_in_fp16: Callable[[], Runs]) -> Runs | None:
    try:
        return open_in_fp16()
    except NoFP16Error as error:
        logger.debug("LiteRT says: %s", error)
        return None


def half_precision_warnings(
    content: bytes, agreement: float | None, dropped: bool, images: Iterable[np.ndarray]
) -> list[str]:
    """`agreement` is None if it could not be measured. `images` are read only after a drop."""
    if dropped:
        culprits = worst_layers(content, content, images, count=1, fp16=True)
        where = f"The layer {culprits[0].layer}" if culprits else "The output layer"
        return [
            "The file's answers change in FP16, in which a phone's GPU computes by default: they "
            f"agree with normal arithmetic's for {agreement:.1%}. {where} adds the most error. "
            + REMEDY
        ]
    if layer := _too_large(Graph(content)):
        return [
            f"The layer {layer} gives values that overflow FP16, in which a phone's GPU computes "
            f"even an integer file by default. {REMEDY}"
        ]
    if agreement is None:
        return [
            "LiteRT cannot run the file in FP16 on this CPU, so it was not checked as a phone's "
            "GPU would run it. Export it on a CPU with AVX2 or Armv8.2 for that."
        ]
    return []


def _too_large(graph: Graph) -> str | None:
    """XNNPACK keeps integer operators in integers, so running the file would not show this."""
    for tensor in graph.activations():
        if graph.dtype(tensor) == "int8" and graph.name(tensor):
            grid = graph.tensors[tensor].quantization
            steps = np.abs(np.subtract([-128, 127], grid.zeroPoint[0])).max() if grid else 0
            if steps and steps * grid.scale[0] > LARGEST:
                return graph.layer(tensor)
    return None
