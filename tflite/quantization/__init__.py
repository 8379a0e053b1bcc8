"""Turns a float graph into a smaller one, by the TFLite quantisation specification.

TensorFlow's own quantiser cannot do this job. It can leave chosen layers in float only in int8,
gives int16 files that LiteRT refuses, and scatters the shared values of clustered weights.
"""

from collections.abc import Iterable

import numpy as np

from tflite.graph import Graph
from tflite.quantization.activations import quantize_activations
from tflite.quantization.calibration import calibrate
from tflite.quantization.fake_quantization import Learnt, remove_fake_quantization
from tflite.quantization.full_integer import free_fixed_scales, require_integers, skip_logarithms
from tflite.quantization.trials import best_int8
from tflite.quantization.weights import quantize_weights_only, store_as_float16

__all__ = [
    "ACTIVATION_TYPES",
    "FULL_INTEGER",
    "UINT8_MODES",
    "Learnt",
    "quantize",
    "remove_fake_quantization",
]

FULL_INTEGER = "full_integer"
ACTIVATION_TYPES = {"int8": "int8", FULL_INTEGER: "int8", "int16x8": "int16"}
"""The modes that need calibration."""
UINT8_MODES = ("int8", FULL_INTEGER)
"""The modes whose input is uint8. That of the others is float32."""


def quantize(
    graph: Graph, mode: str, images: Iterable[np.ndarray], learnt: Learnt, scores: int = 0
) -> Graph:
    """Uses `graph` up. `scores` is the position of the output by which exactness is judged."""
    if mode == "int8":
        graph = best_int8(graph, images, learnt, scores)
    elif mode == FULL_INTEGER:
        skip_logarithms(graph)
        require_integers(graph)
        free_fixed_scales(graph)
        graph = best_int8(graph, images, learnt, scores, whole=True)
    elif mode == "int16x8":
        quantize_activations(graph, ACTIVATION_TYPES[mode], calibrate(graph, images), learnt)
    elif mode == "dynamic":
        quantize_weights_only(graph, learnt)
    if mode != "none":
        # In the integer modes that leaves out all but ZCA's matrix, which can outweigh a network.
        store_as_float16(graph, fewest_values=1 if mode == "float16" else 2**18)
    return graph
