"""Explains why a file's answers change in FP16, in which a phone's GPU computes by default."""

from collections.abc import Sequence

import numpy as np

from tflite.graph import Graph
from tflite.layer_errors import worst_layers
from tflite.probe import Probe

LARGEST = float(np.finfo(np.float16).max)
REMEDY = (
    "In the app, use the CPU, or turn off the loss of precision in LiteRT's GPU delegate, which "
    "MediaPipe cannot do. To fix the model, keep that layer's values, and any squares or sums of "
    f"them, below {LARGEST:,.0f}."
)


def half_precision_warnings(
    content: bytes, agreement: float | None, dropped: bool, images: Sequence[np.ndarray]
) -> list[str]:
    """Returns any warning. `agreement` is None if it is unknown. `images` are resized."""
    layer = _too_large(Graph(content), images)
    if dropped:
        if not layer and (worst := worst_layers(content, content, images, count=1, fp16=True)):
            layer = worst[0].layer
        where = f"The layer {layer}" if layer else "The output layer"
        return [
            "The file's answers change in FP16, in which a phone's GPU computes by default: they "
            f"agree with normal arithmetic's for {agreement:.1%}. {where} adds the most error. "
            + REMEDY
        ]
    if layer:
        return [
            f"The layer {layer} gives values that overflow FP16, in which a phone's GPU computes "
            f"by default, even for an integer file. {REMEDY}"
        ]
    if agreement is None:
        return [
            "LiteRT cannot run the file in FP16 on this CPU, so it was not checked as a phone's "
            "GPU would run it. Export it on a CPU with AVX2 or Armv8.2 for that."
        ]
    return []


def _too_large(graph: Graph, images: Sequence[np.ndarray]) -> str | None:
    """The first layer with values beyond FP16.

    Running the file would not show them all: XNNPACK keeps integers, sums and means out of FP16.
    """
    named = [tensor for tensor in graph.activations() if graph.name(tensor)]
    peaks = {t: 0.0 for t in named if graph.dtype(t) in ("float32", "int16")}
    probe = Probe(graph, list(peaks))
    for image in images:
        for tensor, values in zip(peaks, probe(image), strict=True):
            # Upwards only, since a mask is hugely negative on purpose.
            peaks[tensor] = values.max(initial=peaks[tensor])
    for tensor in named:
        grid = graph.tensors[tensor].quantization
        if graph.dtype(tensor) == "int8" and grid:
            steps = np.abs(np.subtract([-128, 127], grid.zeroPoint[0])).max()
            peaks[tensor] = steps * grid.scale[0]
        if peaks.get(tensor, 0) > LARGEST:
            return graph.layer(tensor)
    return None
