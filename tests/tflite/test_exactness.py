"""What makes int8 exact: ranges, equalised residual sums, compensated rounding and their trial."""

import numpy as np
import pytest
import tensorflow as tf

from nin_keras.labels import numbered_labels
from nin_keras.resizing import ResizeRule
from tests.converting import convert_function
from tflite.graph import Graph
from tflite.probe import Probe
from tflite.quantization import trials
from tflite.quantization.calibration import calibrate
from tflite.quantization.equalization import equalize_residuals
from tflite.quantization.ranges import CLIPPING_WEIGHT, Histogram, least_squares_range
from tflite.runtime import TFLitePredictor

CALIBRATION, OTHERS = np.random.default_rng(0).integers(0, 256, (2, 40, 8, 8, 3), np.uint8)


def converted(function, mode="int8"):
    labels = numbered_labels(function(np.float32(OTHERS[:1])).shape[-1])
    return convert_function(function, labels, ResizeRule(8, 8), mode, CALIBRATION)


def error(content, function):
    expected = np.asarray(function(np.float32(OTHERS)))
    return np.std(TFLitePredictor(content)(OTHERS) - expected) / expected.std(0).mean()


def plainly(function):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trials, "IMAGES_KEPT", 0)
        return converted(function)


def kernel(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, np.prod(shape[:-1]) ** -0.5, shape).astype("f4")


def convolve(x, weights, padding="SAME"):
    return tf.nn.conv2d(x, np.float32(weights), 1, padding)


def rows(x):
    return tf.reshape(x, (-1, np.prod(x.shape[1:])))


@pytest.mark.parametrize("seed", range(6))
def test_the_range_is_as_good_as_the_best_of_a_search(seed):
    random = np.random.default_rng(seed)
    values = np.float32(random.standard_t(5, 50_000) * 10 ** random.uniform(-4, 4))
    values = values.clip(min=0) if seed % 2 else values

    def cost(low, high):
        step = (high - low) / 255
        errors = np.rint(values.clip(low, high) / step) * step - values
        return np.sum(errors**2 * np.where((values < low) | (values > high), CLIPPING_WEIGHT, 1))

    (histogram := Histogram()).add(values[:, None], np.ones(1))
    found = least_squares_range([histogram], (values.min(), values.max()))
    shares = np.linspace(0.3, 1, 12)
    best = min(cost(values.min() * a, values.max() * b) for a in shares for b in shares)
    assert cost(*found) < 1.05 * best


def test_a_huge_channel_that_the_next_layer_ignores_does_not_set_the_range():
    gains = np.float32([100, *[1] * 7])

    def function(images):
        x = tf.nn.relu(convolve(images - 128, kernel(3, 3, 3, 8) * gains))
        return rows(convolve(x, kernel(1, 1, 8, 4) * (gains == 1)[:, None]))

    content, plain = converted(function), plainly(function)
    assert error(content, function) < 0.05 < 0.25 < error(plain, function)
    assert len(content) == len(plain)


def residual(images, activation=tf.nn.relu):
    gains = np.geomspace(1, 200, 8)
    x = convolve(images / 64 - 2, kernel(3, 3, 3, 8) * gains)
    for seed in (1, 2):
        branch = tf.nn.relu(convolve(x, kernel(1, 1, 8, 12, seed=seed) / gains[:, None]))
        x = activation(x + convolve(branch, kernel(3, 3, 12, 8, seed=seed) * gains))
    padded = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
    depthwise = np.float32(kernel(3, 3, 8, 1) / gains[:, None])
    return rows(tf.nn.depthwise_conv2d(padded, depthwise, [1] * 4, "VALID"))


@pytest.mark.parametrize(("activation", "rescaled"), [(tf.nn.relu, True), (tf.nn.relu6, False)])
def test_equalisation_changes_no_answer(activation, rescaled):
    graph = Graph(converted(lambda images: residual(images, activation), "none"))
    before = graph.serialize()
    expected = Probe(graph, graph.main.outputs)(OTHERS[0])[0]
    equalize_residuals(graph, CALIBRATION)
    assert (graph.serialize() != before) == rescaled
    np.testing.assert_allclose(Probe(graph, graph.main.outputs)(OTHERS[0])[0], expected, atol=1e-4)


@pytest.mark.parametrize(
    "pool",
    [
        lambda x: tf.reduce_mean(tf.reshape(x, (-1, 64, 8)), 1),
        lambda x: rows(x) + (tf.reduce_max(x) + tf.reduce_min(x)),
    ],
    ids=["a mean over one axis", "a sum of scalars"],
)
def test_equalisation_passes_over_other_shapes(pool):
    def function(images):
        return pool(convolve(images - 128, kernel(3, 3, 3, 8)))

    expected = np.concatenate([function(np.float32(image[None])) for image in OTHERS])
    found = TFLitePredictor(converted(function))(OTHERS)
    assert np.std(found - expected) < 0.1 * expected.std()


def test_a_residual_sum_with_uneven_channels_survives():
    assert error(converted(residual), residual) < error(plainly(residual), residual) / 3


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_the_moments_are_those_of_the_kernels_patches(padding):
    def function(images):
        return rows(convolve(tf.abs(images), kernel(3, 5, 3, 2), padding))

    graph = Graph(converted(function, "none"))
    (found,) = calibrate(graph, CALIBRATION, held_out=[0, 1]).moments.values()
    patches = tf.image.extract_patches(CALIBRATION[2:], [1, 3, 5, 1], [1] * 4, [1] * 4, padding)
    patches = np.float64(patches).reshape(-1, 45)
    np.testing.assert_allclose(found, patches.T @ patches, rtol=1e-4)


def test_compensation_makes_up_for_coarse_weights_and_keeps_zeros():
    # One huge weight on a dead input leaves the others a few steps, and they read copies.
    spread = np.pad(np.tile(np.eye(3), 8), [(0, 0), (0, 1)])[None, None]
    weights = kernel(1, 1, 25, 16) * (kernel(1, 1, 25, 16, seed=1) > -0.1)
    weights[0, 0, -1] = 20

    def function(images):
        return rows(convolve(tf.nn.relu(convolve(images, spread)), weights))

    content = converted(function)
    assert error(content, function) < error(plainly(function), function) / 2
    graph = Graph(content)
    *_, last = (op for op in graph.operators if graph.kind(op) == "CONV_2D")
    assert not graph.values(last.inputs[1]).transpose(1, 2, 3, 0)[weights == 0].any()


def test_ranges_that_measure_worse_are_not_used(monkeypatch):
    def function(images):
        x = tf.nn.relu(convolve(images - 128, kernel(3, 3, 3, 8)))
        return rows(convolve(x, kernel(1, 1, 8, 4)))

    ruinous = "tflite.quantization.activations.least_squares_range"
    monkeypatch.setattr(ruinous, lambda _, extremes: np.divide(extremes, 10))
    assert error(converted(function), function) < 0.05
