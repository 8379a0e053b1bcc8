import numpy as np
import pytest
import tensorflow as tf

from nin_keras.labels import Labels
from nin_keras.layers import LocalResponseNormalization
from nin_keras.resizing import ResizeRule
from tests.converting import convert_function
from tflite.graph import Graph
from tflite.probe import Probe
from tflite.runtime import TFLitePredictor
from tflite.speedups import widen_pixels

LABELS = Labels.from_names("ab")


def kernel_shapes(graph):
    return [graph.shape(op.inputs[1]) for op in graph.operators if graph.kind(op) == "CONV_2D"]


@pytest.mark.parametrize("seed", range(24))
def test_widened_pixels_give_the_same_convolution(seed):
    random = np.random.default_rng(seed)
    rows, columns = random.integers(11, 30, 2).tolist()
    height, width = random.integers((1, 3), 12).tolist()
    strides, padding = random.integers(1, 5, 2).tolist(), ("SAME", "VALID")[seed % 2]
    border = [[0, 0], *(random.integers(0, 4, (2, 2)) * (seed % 3 > 0)).tolist(), [0, 0]]
    kernel = random.normal(size=(height, width, 3, 2)).astype(np.float32)
    image = random.integers(0, 256, (rows, columns, 3), np.uint8)

    def function(images):
        return tf.nn.conv2d(tf.pad(images, border), kernel, strides, padding)

    graph = Graph(convert_function(function, LABELS, ResizeRule(rows, columns), "none"))
    widen_pixels(graph)
    ((_, _, new_width, channels),) = kernel_shapes(graph)
    assert new_width == 1
    assert channels >= 3 * width
    (found,) = Probe(graph, graph.main.outputs)(image)
    np.testing.assert_allclose(found, function(np.float32([image] * 2))[:1], atol=0.02)


@pytest.mark.parametrize(
    ("channels", "radius", "narrowed"),
    [(64, 2, True), (192, 2, True), (48, 4, True), (64, 5, False), (72, 2, False)],
)
def test_lrn_matches_tensorflows_operator(channels, radius, narrowed):
    random = np.random.default_rng(0)
    kernel = random.normal(size=(1, 1, 3, channels)).astype(np.float32)
    images = random.integers(0, 256, (2, 3, 5, 3), np.uint8)

    def function(images, lrn=LocalResponseNormalization(radius)):  # noqa: B008
        return tf.reshape(lrn(tf.nn.conv2d(images, kernel, 1, "VALID")), (-1, 15 * channels))

    labels = Labels.from_names(map(str, range(15 * channels)))
    content = convert_function(function, labels, ResizeRule(3, 5), "none")
    assert (kernel_shapes(Graph(content))[1] != [channels, 1, 1, channels]) == narrowed
    expected = function(np.float32(images), lambda x: tf.nn.lrn(x, radius, 1.0, 2e-5, 0.75))
    np.testing.assert_allclose(TFLitePredictor(content)(images), expected, atol=1e-3)
