"""From any TensorFlow function of one image to the bytes of a TFLite file."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from tensorflow.lite.python.convert_phase import ConverterError

from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.models import as_float32
from nin_keras.resizing import ResizeRule, checked_rgb
from tflite.graph import Graph
from tflite.quantization import ACTIVATION_TYPES, FULL_INTEGER, quantize, remove_fake_quantization
from tflite.quantization.selection import WEIGHTED
from tflite.quiet import without_notices
from tflite.savings import fold_padding, fold_scaling
from tflite.speedups import narrow_bands, widen_pixels
from tflite.task_metadata import Interface, with_metadata

QUANTIZATIONS = ("int8", FULL_INTEGER, "dynamic", "float16", "int16x8", "none")
UNCALIBRATED = ", or choose a mode that needs none: `quantization=dynamic` is as small as int8"

Function = Callable[[Any], Any]
"""Takes `[1, H, W, 3]` float32 RGB in 0–255, and gives the file's outputs."""


def inference(model: keras.Model, method: str = "__call__") -> Function:
    """Returns a model's method as a `Function`, in float32, which the converter needs."""
    if keras.backend.backend() != "tensorflow":
        raise InputError(
            f"Conversion needs Keras's TensorFlow back end, not {keras.backend.backend()}. Save "
            "the model and give it to `python -m trainers.export`."
        )
    model = as_float32(model)

    def function(images: Any) -> Any:
        # Some of Keras's augmentations advance their seed even at inference.
        with keras.StatelessScope():
            return getattr(model, method)(images, training=False)

    return function


def to_file(
    function: Function,
    interface: Interface,
    labels: Labels,
    rule: ResizeRule,
    quantization: str,
    calibration: Iterable[np.ndarray] | None,
) -> bytes:
    """Returns a function's finished file. In int8, ranges learnt by fake quantisation are kept."""
    check_quantization(quantization, calibration is not None)
    graph = lower(function, rule)
    # The converter calls them Identity, Identity_1, …, and lists them in any order.
    graph.main.outputs = sorted(graph.main.outputs, key=graph.name)
    _check_weights(graph)
    learnt = remove_fake_quantization(graph, of_activations=quantization in ACTIVATION_TYPES)
    narrow_bands(graph)
    if quantization == "int8":
        widen_pixels(graph)
    elif quantization == FULL_INTEGER:
        fold_scaling(graph)
        fold_padding(graph)
    images = map(rule.apply, map(checked_rgb, () if calibration is None else calibration))
    graph = quantize(graph, quantization, images, learnt, interface.main_output)
    graph.drop_unused()
    if quantization == FULL_INTEGER:
        graph.share_zero_points()
    _name_tensors(graph, list(interface.outputs))
    return with_metadata(graph, interface, labels, rule)


def check_quantization(quantization: str, has_images: bool, argument: str = "calibration") -> None:
    """Refuses a mode that cannot be used. `argument` is how the caller gives images."""
    if quantization not in QUANTIZATIONS:
        raise InputError(f"Unknown quantization {quantization!r}. Choose from {QUANTIZATIONS}.")
    if quantization in ACTIVATION_TYPES and not has_images:
        raise InputError(
            f"`quantization={quantization}` needs typical photos to calibrate on. Give "
            f"`{argument}`{'' if quantization == FULL_INTEGER else UNCALIBRATED}."
        )


def mode_name(quantization: str) -> str:
    return "float32" if quantization == "none" else quantization


def lower(function: Function, rule: ResizeRule) -> Graph:
    """Returns a function's float graph, as TensorFlow's converter gives it."""
    shape = (1, rule.height, rule.width, 3)
    # Keras's layers have no tensor-dependent control flow for AutoGraph to spend time on.
    traced = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(shape))
    # Given an object to track, the converter goes through tf.saved_model.save, which silently
    # loses Keras 3's weights. Without one it freezes them. The constructor does so with no warning.
    converter = tf.lite.TFLiteConverter([traced])
    try:
        with without_notices():
            return Graph(converter.convert())
    except ConverterError as error:
        missing = sorted(set(re.findall(r"'tf\.(\w+)' op is neither", str(error))))
        if not missing:
            raise
        raise InputError(
            f"The model uses {', '.join(missing)}, for which TFLite has no built-in operator. "
            "Replace or remove the layers that do."
        ) from error


def _check_weights(graph: Graph) -> None:
    """XNNPACK can clamp a NaN away, and the converter turns infinity into the largest float."""
    for operator in graph.operators:
        if graph.kind(operator) not in WEIGHTED:
            continue
        for tensor in filter(graph.is_constant, graph.float_inputs(operator)):
            if not np.abs(graph.values(tensor)).max() < np.finfo(np.float32).max:
                raise InputError(
                    f"The model has infinity or NaN at {graph.layer(operator.outputs[0])}. "
                    "Its training diverged: train it again, with a lower learning rate."
                )


def _name_tensors(graph: Graph, outputs: Sequence[str]) -> None:
    """Gives the file a fixed interface."""
    main = graph.main
    for index, tensor in enumerate(graph.tensors):
        # The names of everything fused into a tensor can outweigh a small model's weights.
        tensor.name = b"" if graph.is_constant(index) else tensor.name.partition(b";")[0]

    def expose(tensors: list[int], *names: str) -> list[Any]:
        for tensor, name in zip(tensors, names, strict=False):
            graph.tensors[tensor].name = name.encode()
        return [schema.TensorMapT(name=graph.name(index), tensorIndex=index) for index in tensors]

    graph.model.signatureDefs = [
        schema.SignatureDefT(
            signatureKey="serving_default",
            inputs=expose(main.inputs, "image"),
            outputs=expose(main.outputs, *outputs),
        )
    ]
