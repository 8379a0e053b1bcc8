import numpy as np
import pytest
import tensorflow as tf

from nin_keras.labels import Labels
from nin_keras.resizing import ResizeRule
from tests.converting import convert_function
from tflite.graph import Graph
from tflite.lowering import QUANTIZATIONS
from tflite.runtime import TFLitePredictor

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 8, 8, 3), np.uint8)


def converted(function, mode, classes, images=IMAGES):
    labels = Labels.from_names(map(str, range(classes)))
    return convert_function(function, labels, ResizeRule(*images.shape[1:3]), mode, images)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, np.prod(shape[:-1]) ** -0.5, shape).astype("f4")


def convolve(x, kernel):
    return tf.nn.conv2d(x, kernel, 1, "SAME")


def pool(x):
    return tf.reduce_mean(x, (1, 2))


def convolutions(graph):
    return [operator for operator in graph.operators if graph.kind(operator) == "CONV_2D"]


def quantisation_aware(images):
    """With the operators and options that tensorflow-model-optimization's twins use."""

    def activation(x, low, high):
        return tf.quantization.fake_quant_with_min_max_vars(x, low, high)

    def kernel(values):
        limits = np.abs(values).max(axis=(0, 1, 2)) * 1.25
        return tf.quantization.fake_quant_with_min_max_vars_per_channel(
            values, -limits, limits, narrow_range=True
        )

    x = activation(images / 64 - 2, -2, 127 / 64)
    x = activation(tf.nn.relu(convolve(x, kernel(normal(3, 3, 3, 16)))), 0, 1.5)
    branches = [tf.nn.relu(convolve(x, kernel(normal(1, 1, 16, 4, seed=n)))) for n in (1, 2)]
    x = activation(tf.concat(branches, -1), 0, 0.75)
    return tf.reshape(activation(convolve(x, kernel(normal(1, 1, 8, 2))), -1, 1), (-1, 128))


def test_learnt_ranges_are_kept_so_the_file_computes_what_training_did():
    content = converted(quantisation_aware, "int8", 128)
    graph = Graph(content)
    scales = [graph.tensors[op.outputs[0]].quantization.scale[0] for op in convolutions(graph)]
    np.testing.assert_allclose(scales, np.array([1.5, 0.75, 0.75, 2]) / 255, rtol=1e-5)
    assert [np.abs(graph.values(op.inputs[1])).max() for op in convolutions(graph)] == [102] * 4
    steps = np.abs(TFLitePredictor(content)(IMAGES) - quantisation_aware(np.float32(IMAGES)))
    assert (steps > 1e-5).mean() < 0.05


@pytest.mark.parametrize("mode", QUANTIZATIONS[1:])
def test_a_quantisation_aware_function_converts_in_the_other_modes(mode):
    found = TFLitePredictor(converted(quantisation_aware, mode, 128))(IMAGES)
    assert np.abs(found - quantisation_aware(np.float32(IMAGES))).mean() < 0.02


@pytest.mark.parametrize("mode", ["int8", "dynamic", "int16x8"])
def test_zeros_and_shared_values_survive(mode):
    random = np.random.default_rng(0)
    centroids = np.float32([0, -0.9, -0.4, -0.1, 0.07, 0.2, 0.6, 1])
    # The large ones are rare, so that channels have different ranges.
    choices = random.choice(8, (1, 1, 32, 64), p=[0.5, 0.01, 0.05, 0.15, 0.15, 0.1, 0.03, 0.01])
    # As folding batch normalisation leaves them on some CPUs.
    errors = np.float32(random.uniform(-8e-7, 8e-7, 64))
    kernel = centroids[choices] * (1 + errors)

    def function(images):
        x = tf.nn.relu(convolve(images, normal(1, 1, 3, 32)))
        return pool(convolve(x, kernel))

    graph = Graph(converted(function, mode, 64))
    stored = graph.values(convolutions(graph)[-1].inputs[1]).transpose(1, 2, 3, 0)
    np.testing.assert_array_equal(stored, np.rint(centroids * 127)[choices])


def test_a_dense_layers_small_rows_keep_their_precision_under_one_scale():
    sizes = np.geomspace(1, 1 / 50, 16, dtype="f4")
    kernel, bias = normal(192, 16) * sizes, sizes / 2

    def function(images):
        return tf.reshape(images / 255 - 0.5, (-1, 192)) @ kernel + bias

    content = converted(function, "dynamic", 16)
    errors = TFLitePredictor(content)(IMAGES) - function(np.float32(IMAGES))
    assert np.abs(errors / sizes).max() < 0.015
    graph = Graph(content)
    (dense,) = (each for each in graph.operators if graph.kind(each) == "FULLY_CONNECTED")
    assert len(graph.tensors[dense.inputs[1]].quantization.scale) == 1


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_a_channel_with_a_bias_and_next_to_no_weights_keeps_its_bias(mode):
    kernel = normal(1, 1, 3, 3) * np.float32([0.01, 1e-12, 0])

    def function(images):
        return pool(convolve(images, kernel) + np.float32([0, 2, -1]))

    found = TFLitePredictor(converted(function, mode, 3))(IMAGES)
    np.testing.assert_allclose(found, function(np.float32(IMAGES)), atol=0.02)


def test_rounding_the_weights_does_not_shift_a_channels_mean():
    # Each small weight is 0.4 of a step, so all of them round to zero.
    kernel = np.full((8, 8, 3, 2), 0.4 / 127, np.float32)
    kernel[0, 0, 0] = 1
    kernel += normal(8, 8, 3, 2) / 1000

    def function(images):
        return pool(tf.nn.conv2d(images, kernel, 1, "VALID"))

    errors = TFLitePredictor(converted(function, "int8", 2))(IMAGES) - function(np.float32(IMAGES))
    assert abs(np.mean(errors)) < 3  # uncorrected, it is 191 × 0.4 / 127 × 127.5 = 77


def test_a_large_whitening_matrix_is_stored_in_16_bits_and_not_rounded_to_8():
    matrix, images = np.eye(768, dtype="f4") + normal(768, 768) / 50, IMAGES.repeat(4, axis=1)

    def function(images):
        with tf.name_scope("model/zca"):
            whitened = tf.reshape(images, (-1, 768)) @ matrix
        return tf.abs(whitened)

    content = converted(function, "int8", 768, images)
    assert 2 < len(content) / matrix.size < 2.1
    expected = function(np.float32(images))
    np.testing.assert_allclose(TFLitePredictor(content)(images), expected, atol=0.2)


def test_int16_does_not_clip_photos_brighter_than_the_calibrations():
    def function(images):
        return pool(convolve(tf.nn.relu(convolve(images, normal(3, 3, 3, 8))), normal(1, 1, 8, 4)))

    found = TFLitePredictor(converted(function, "int16x8", 4, IMAGES // 3))(IMAGES)
    expected = function(np.float32(IMAGES))
    np.testing.assert_allclose(found, expected, atol=0.02 * np.ptp(expected))


def test_int16_sums_load_when_their_scales_are_powers_of_two():
    images = np.zeros((2, 8, 8, 3), np.uint8)
    images[0] = 255

    def function(images):
        x = convolve(images, np.eye(3, dtype="f4")[None, None] * 4 / 255)
        return pool(convolve(tf.nn.max_pool2d(x, 1, 2, "SAME") - 2, normal(3, 3, 3, 2)))

    found = TFLitePredictor(converted(function, "int16x8", 2, images))(images)
    np.testing.assert_allclose(found, function(np.float32(images)), atol=0.05)
