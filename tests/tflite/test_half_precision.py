"""Files in LiteRT's real FP16 arithmetic."""

import os
import sys
from pathlib import Path
from queue import SimpleQueue

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

from nin_keras import Classifier, GoogLeNet, layers
from nin_keras.data import load_dataset
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.detection.networks import TwoStageDetector
from nin_keras.resizing import ResizeRule
from tests.converting import convert_function
from tflite import fp16_process
from tflite.converter import convert
from tflite.detection.exporting import DetectorExport
from tflite.detection.graph_suppression import suppress
from tflite.exporting import export, export_task
from tflite.graph import Graph
from tflite.interpreter import Runner
from tflite.lowering import to_file
from tflite.probe import Probe
from tflite.runtime import TFLitePredictor
from tflite.task import NO_LABELS

STORED = Path(__file__).parents[1] / "contract/stored"


def in_fp16(function, images):
    interface = DetectorExport.interface  # which has room for several outputs
    content = to_file(function, interface, NO_LABELS, ResizeRule(*images.shape[1:3]), "none", None)
    return map(Runner(content, fp16=True), images)


def hard_images(side):
    random, shape = np.random.default_rng(0), (side, side, 3)
    dot = np.zeros(shape)
    dot[3, 3] = 255
    noise, faint = random.integers(0, 256, shape), random.integers(200, 203, shape)
    return np.float32([noise, 255 * (noise > 127), faint, dot, np.full(shape, 200), 0 * dot])


def whitening():
    layer = layers.ZCAWhitening()
    layer.adapt(np.random.default_rng(0).uniform(0, 255, (400, 8, 8, 3)))
    return layer


@pytest.mark.parametrize(
    ("make", "side", "gain"),
    [
        (layers.LocalResponseNormalization, 8, 64),
        (lambda: layers.LocalResponseNormalization(2, 2.0, 1e-4), 8, 32),
        (lambda: layers.LocalResponseNormalization(2, 1.0, 1.0, 0.5), 8, 8),
        (layers.GlobalContrastNormalization, 224, 1),
        (layers.GlobalContrastNormalization, 8, 64),
        (layers.LocalContrastNormalization, 16, 16),
        (whitening, 8, 1),
    ],
)
def test_a_normalisation_gives_its_float32_values(make, side, gain):
    layer, images = make(), hard_images(side) * gain
    for image, (found,) in zip(images, in_fp16(layer, images), strict=True):
        expected = np.asarray(layer(image[None]))
        np.testing.assert_allclose(found, expected, rtol=0, atol=0.02 * np.abs(expected).max())


def test_suppression_keeps_the_same_boxes_in_the_last_of_many_classes():
    # Twelve small boxes in a row, of which each second one is all but the first again.
    lefts = np.arange(12) // 2 / 16 + np.arange(12) % 2 / 256
    boxes = np.float32([[left, 0.25, left + 1 / 16, 0.3125] for left in lefts])
    scores = np.zeros((12, 200), np.float32)
    scores[:, -1] = 1 - np.arange(12) / 16

    def function(image):
        one = image[0, 0, 0, 0]
        kept, classes, _, count = suppress(boxes * one, scores * one)
        return kept, classes, tf.cast(count, tf.float32)[None]

    ((kept, classes, count),) = in_fp16(function, np.ones((1, 2, 2, 3)))
    assert (count, classes[0]) == (6, 199)
    np.testing.assert_array_equal(kept[:6], boxes[::2])


def overflowing(self, x):
    """LRN as its formula reads."""
    band = np.abs(np.subtract.outer(*[np.arange(x.shape[-1])] * 2)) <= self.depth_radius
    kernel = ops.convert_to_tensor(np.float32(self.alpha * band)[None, None])
    root = ops.rsqrt(ops.conv(x * x, kernel) + self.bias)
    return x * root * ops.sqrt(root)


def loud_model(labels):
    """Names the strongest colour, through activations as large as pretrained GoogLeNet's."""
    images = keras.Input((16, 20, 3))
    first, last = (keras.layers.Conv2D(3, 1, name=name) for name in ("first", "last"))
    x = last(layers.LocalResponseNormalization(name="norm")(first(images)))
    first.set_weights([8 * np.eye(3)[None, None], np.zeros(3)])
    last.set_weights([np.eye(3)[None, None] / 16, np.zeros(3)])
    logits = keras.layers.GlobalAveragePooling2D()(x)
    return Classifier(images, keras.layers.Softmax()(logits), labels=labels)


@pytest.mark.parametrize(("mode", "has_data"), [("int8", True), ("float16", False)])
def test_the_export_reports_fp16_and_names_a_layer_that_overflows(
    colour_model, colour_data, tmp_path, monkeypatch, mode, has_data
):
    def exported():
        model, data = loud_model(colour_model().labels), colour_data if has_data else None
        result = export(model, tmp_path / "m.tflite", data, quantization=mode)
        return result, [warning for warning in result.warnings if "FP16" in warning]

    result, warnings = exported()
    assert (result.to_json()["fp16_agreement"], warnings) == (1, [])
    assert "In FP16" in result.summary()
    monkeypatch.setattr(layers.LocalResponseNormalization, "normalize", overflowing)
    result, (warning,) = exported()
    assert result.verification.fp16_agreement < 0.7
    assert "The layer norm" in warning
    assert result.passed


class RootMeanSquare(keras.layers.Layer):
    def call(self, x):
        large = 16 * x
        return large / ops.sqrt(ops.mean(large * large, -1, keepdims=True) + 1)


def with_own_layer(labels):
    images = keras.Input((16, 20, 3))
    x = keras.layers.GlobalAveragePooling2D()(RootMeanSquare(name="own")(images))
    top = keras.layers.Dense(3, "softmax", kernel_initializer="identity")
    return Classifier(images, top(x), labels=labels)


@pytest.mark.parametrize("mode", ["int8", "int16x8", "float16"])
def test_a_mean_of_squares_that_xnnpack_sums_in_float32_is_named(
    colour_model, colour_data, tmp_path, mode
):
    model = with_own_layer(colour_model().labels)
    result = export(model, tmp_path / "m.tflite", colour_data, quantization=mode)
    assert "The layer own " in result.warnings[0]


def test_inner_tensors_are_read_in_fp16_whatever_their_names_and_types():
    images = hard_images(8)[:2].astype(np.uint8)
    kernel = np.float32(np.eye(3)[None, None] / 255)

    def function(image):
        return tf.tanh(tf.nn.conv2d(image, kernel, 1, "SAME"))

    graph = Graph(convert_function(function, NO_LABELS, ResizeRule(8, 8), "int16x8", images))
    tensors = graph.activations()
    for tensor in tensors:
        graph.tensors[tensor].name = b"same"
    found, expected = (Probe(graph, tensors, fp16)(images[0]) for fp16 in (True, False))
    np.testing.assert_allclose(found, expected, rtol=0.01, atol=0.01)


def test_the_detectors_export_names_a_layer_that_overflows(tmp_path, monkeypatch):
    model = keras.models.load_model(STORED / "v1-detector/model.keras")
    features = TwoStageDetector._features

    def squared_and_rooted(self, images):
        x = features(self, images)
        with keras.name_scope("fragile"):
            large = x * 1024
            return ops.sqrt(large * large) / 1024

    monkeypatch.setattr(TwoStageDetector, "_features", squared_and_rooted)
    data = load_detection_dataset(str(STORED / "shapes"), None)
    found = export_task(
        DetectorExport(model), tmp_path / "m.tflite", data, quantization="float16"
    ).to_json()
    assert found["fp16_map50"] < found["map50"] - 0.1
    assert found["fp16_map"] < found["map"] - 0.05
    assert "The layer fragile" in found["warnings"][0]


def test_integers_that_stand_for_more_than_fp16_holds_are_named(
    colour_model, colour_data, tmp_path
):
    model = colour_model(outlier=1e5)
    result = export(model, tmp_path / "m.tflite", colour_data, quantization="int8")
    assert "The layer fragile gives values that overflow FP16" in result.warnings[0]


@pytest.mark.parametrize(
    "child",
    ["raise RuntimeError('failed to force FP16 inference')", "print('?', flush=True); input()"],
)
def test_a_cpu_without_fp16_still_exports_and_says_so(
    colour_model, colour_data, tmp_path, monkeypatch, child
):
    monkeypatch.setattr(fp16_process, "COMMAND", [sys.executable, "-c", child])
    monkeypatch.setattr(fp16_process, "_idle", SimpleQueue())
    result = export(colour_model(), tmp_path / "m.tflite", colour_data, quantization="none")
    assert (result.passed, result.verification.fp16_agreement) == (True, None)
    assert "cannot run the file in FP16 on this CPU" in result.warnings[0]
    model = with_own_layer(colour_model().labels)
    result = export(model, tmp_path / "m.tflite", colour_data, quantization="none")
    assert "The layer own gives values that overflow" in result.warnings[0]


def test_fp16_needs_only_this_programs_path_and_is_spared_its_ctrl_c(colour_model, monkeypatch):
    # With -S, the child finds no installed package by itself.
    monkeypatch.setattr(fp16_process, "COMMAND", [sys.executable, "-SP", fp16_process.__file__])
    monkeypatch.setattr(fp16_process, "_idle", SimpleQueue())
    model, red = colour_model(), np.full((1, 16, 20, 3), (255, 0, 0), np.uint8)
    file = TFLitePredictor(convert(model, "none"), _fp16=True)
    np.testing.assert_allclose(file(red), model(np.float32(red)), atol=0.01)
    assert os.getpgid(file._runner._fp16._child.pid) != os.getpgrp()


def test_pretrained_googlenet_keeps_its_classes(reference_data):
    model = GoogLeNet(weights=reference_data / "bvlc_googlenet.caffemodel")
    photos = load_dataset(reference_data / "imagenet-sample", validation_fraction=None).validation
    images = np.stack([model.resize_rule.apply(photos.image(index)) for index in range(6)])
    content = convert(model, "float16")
    expected, found = (TFLitePredictor(content, _fp16=half)(images) for half in (False, True))
    np.testing.assert_allclose(found, expected, atol=0.03)
