"""From a Keras model, or any TensorFlow function, to the bytes of a TFLite classifier."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from tensorflow.lite.python.convert_phase import ConverterError

import nin_keras.models
from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.resizing import ResizeRule
from tflite.graph import Graph
from tflite.graph.speedups import narrow_bands, widen_pixels
from tflite.quantization import ACTIVATION_TYPES, quantize, remove_fake_quantization
from tflite.quantization.selection import WEIGHTED
from tflite.quiet import without_notices
from tflite.task_metadata import with_metadata

__all__ = ["QUANTIZATIONS", "check_quantization", "convert", "convert_function", "inference"]

QUANTIZATIONS = ("int8", "dynamic", "float16", "int16x8", "none")
OUTPUTS = ("probabilities", "class_maps")

Function = Callable[[Any], Any]
"""Takes `[1, H, W, 3]` float32 RGB, 0–255. Gives probabilities, or (probabilities, class maps)."""


def convert(
    model: keras.Model,
    quantization: str = "int8",
    calibration: Iterable[np.ndarray] | None = None,
    *,
    class_maps: bool = False,
) -> bytes:
    """Converts a classifier to a TFLite file with built-in operators only, and its metadata.

    Args:
        model: One of ours, or what `load_classifier` makes of any other.
        quantization: One of `QUANTIZATIONS`.
        calibration: Typical uint8 RGB photos of any size. Only int8 and int16x8 need them.
        class_maps: Whether the file gives the class maps as a second output.
    """
    classifier = nin_keras.models.load_classifier(model)
    function = inference(classifier, class_maps)
    return convert_function(
        function, classifier.labels, classifier.resize_rule, quantization, calibration
    )


def inference(classifier: keras.Model, class_maps: bool = False) -> Function:
    """The classifier as a `Function`. The converter rejects mixed precision, so it is float32."""
    if keras.backend.backend() != "tensorflow":
        raise InputError(
            f"Conversion needs Keras's TensorFlow back end, not {keras.backend.backend()}. Save "
            "the model and give it to `python -m trainers.export`."
        )
    model = nin_keras.models.as_float32(classifier)
    if class_maps:
        model = nin_keras.models.with_class_maps(model)

    def function(images: Any) -> Any:
        # Some of Keras's augmentations advance their seed even at inference.
        with keras.StatelessScope():
            return model(images, training=False)

    return function


def convert_function(
    function: Function,
    labels: Labels,
    resize_rule: ResizeRule,
    quantization: str = "int8",
    calibration: Iterable[np.ndarray] | None = None,
) -> bytes:
    """Like `convert`, for a `Function`. In int8, ranges learnt by fake quantisation are kept."""
    graph = to_graph(function, resize_rule, quantization, calibration, OUTPUTS)
    return with_metadata(graph, labels, resize_rule)


def to_graph(
    function: Callable[[Any], Any],
    rule: ResizeRule,
    quantization: str,
    calibration: Iterable[np.ndarray] | None,
    outputs: Sequence[str],
    scores: int = 0,
) -> Graph:
    """The quantised graph of any function of one image, with its outputs so named.

    `scores` is the position of the output that int8 should keep as exact as it can.
    """
    check_quantization(quantization, calibration is not None)
    shape = (1, rule.height, rule.width, 3)
    # Keras's layers have no tensor-dependent control flow for AutoGraph to spend time on.
    traced = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(shape))
    graph = _lower(traced)
    # The converter calls them Identity, Identity_1, …, and lists them in any order.
    graph.main.outputs = sorted(graph.main.outputs, key=graph.name)
    _check_weights(graph)
    learnt = remove_fake_quantization(graph, of_activations=quantization in ACTIVATION_TYPES)
    narrow_bands(graph)
    if quantization == "int8":
        widen_pixels(graph)
    images = (_fit(image, rule) for image in (() if calibration is None else calibration))
    graph = quantize(graph, quantization, images, learnt, scores)
    graph.drop_unused()
    _name_tensors(graph, outputs)
    return graph


def check_quantization(quantization: str, has_images: bool, argument: str = "calibration") -> None:
    """`argument` is the one by which the caller gives images."""
    if quantization not in QUANTIZATIONS:
        raise InputError(f"Unknown quantization {quantization!r}. Choose from {QUANTIZATIONS}.")
    if quantization in ACTIVATION_TYPES and not has_images:
        raise InputError(
            f"`quantization={quantization}` needs typical photos to calibrate on. Give "
            f"`{argument}`, or choose a mode that needs none: `quantization=dynamic` is as small "
            "as int8."
        )


def _fit(image: np.ndarray, rule: ResizeRule) -> np.ndarray:
    if image.dtype != np.uint8 or image.shape[2:] != (3,):
        # The converter itself would calibrate on the wrong range without a word.
        raise InputError(
            "Calibration images must be uint8 RGB of shape [height, width, 3]. "
            f"Received {image.dtype} of shape {list(image.shape)}."
        )
    return rule.apply(image)


def _lower(traced: Any) -> Graph:
    # Given an object to track, the converter goes through tf.saved_model.save, which silently
    # loses Keras 3's weights. Without one it freezes them. The constructor does so with no warning.
    converter = tf.lite.TFLiteConverter([traced])
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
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
