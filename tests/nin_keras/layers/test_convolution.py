"""Each way of training a convolution, against Keras's direct one."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from nin_keras.layers import MLPConv, UniversalInvertedBottleneck, winograd
from nin_keras.layers.convolution import Conv2D, DepthwiseConv2D
from nin_keras.models import freeze_batch_norm

PROPERTY = settings(max_examples=40, derandomize=True, deadline=None, database=None)
PADDINGS = st.sampled_from(["same", "valid"])


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def results(layer, x, known_batch):
    rng = np.random.default_rng(1)
    layer.build(x.shape)
    layer.set_weights([rng.normal(size=weight.shape) for weight in layer.weights])
    upstream = rng.normal(size=layer.compute_output_shape(x.shape))

    def both_ways(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x, training=True)
        assert (y.shape, y.dtype) == (layer.compute_output_shape(x.shape), layer.compute_dtype)
        return [y, *tape.gradient(y, [x, *layer.weights], tf.cast(upstream, y.dtype))]

    if not known_batch:
        both_ways = tf.function(both_ways, [tf.TensorSpec((None, *x.shape[1:]))], autograph=False)
    return [np.asarray(each, "float32") for each in both_ways(tf.constant(x))]


def assert_trains_as_keras(kind, shape, known_batch=True, tolerance=1e-4, **options):
    x = np.random.default_rng(0).normal(size=shape).astype("float32")
    found = results(kind(**options), x, known_batch)
    expected = results(getattr(keras.layers, kind.__name__)(**options), x, known_batch=True)
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, 0, tolerance * np.abs(other).max(initial=0))


def operators(layer, shape, training=True):
    layer.build(shape)
    traced = tf.function(lambda x: layer(x, training=training), autograph=False)
    graph = traced.get_concrete_function(tf.TensorSpec(shape)).graph
    return {each.type for each in graph.get_operations()} & {"Conv2D", "MatMul", "BatchMatMulV2"}


@PROPERTY
@given(st.integers(1, 3), pairs(1, 21), pairs(2, 5), pairs(1, 9), PADDINGS, st.booleans())
def test_winograd_equals_the_direct_convolution(batch, size, kernel, widths, padding, known_batch):
    size = np.add(size, kernel) - 1 if padding == "valid" else size
    shape, options = (batch, *map(int, size), widths[0]), {"padding": padding}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "LEAST_GAIN", 0)
        assert "Conv2D" not in operators(Conv2D(widths[1], kernel, **options), shape)
        assert_trains_as_keras(
            Conv2D, shape, known_batch, filters=widths[1], kernel_size=kernel, **options
        )


@pytest.mark.parametrize(
    ("size", "kernel"), [((16, 16), 5), ((8, 12), 3), ((14, 7), 3), ((4, 4), 1)]
)
@pytest.mark.parametrize("batch", [0, 3])
def test_the_papers_layers_train_at_any_batch(size, kernel, batch):
    # A replica can be left with no images by the last batch of an epoch.
    options = {"filters": 192, "kernel_size": kernel, "padding": "same"}
    options["activation"] = "relu" if kernel == 1 else None
    assert "Conv2D" not in operators(Conv2D(**options), (None, *size, 192))
    assert_trains_as_keras(Conv2D, (batch, *size, 192), known_batch=False, **options)


@pytest.mark.parametrize(("size", "kernel", "error"), [(8, 3, 0.02), (7, 3, 0.02), (16, 5, 0.005)])
@pytest.mark.parametrize(("suits", "amx"), [(True, False), (True, True), (False, False)])
def test_bfloat16_is_near_float32_either_way(size, kernel, error, suits, amx, monkeypatch):
    is_emulated = not winograd.SUITS_BFLOAT16
    monkeypatch.setattr(winograd, "SUITS_BFLOAT16", suits)
    monkeypatch.setattr(winograd, "HAS_AMX", amx)
    monkeypatch.setattr(winograd, "LEAST_GAIN", 0)
    x = np.random.default_rng(0).normal(size=(2, size, size, 16)).astype(np.float32)
    options = {"filters": 16, "kernel_size": kernel, "padding": "same", "use_bias": False}
    ours, stock = Conv2D(**options, dtype="mixed_bfloat16"), keras.layers.Conv2D(**options)
    is_direct = "Conv2D" in operators(Conv2D.from_config(ours.get_config()), x.shape)
    assert is_direct == (not suits or (amx and size == 16))
    layers = ours, stock, keras.layers.Conv2D(**options, dtype="mixed_bfloat16")
    for found, expected, plain in zip(*(results(each, x, True) for each in layers), strict=True):
        # Without oneDNN's kernels, even Keras's own layer is off by up to 2%.
        emulation = is_emulated * np.linalg.norm(plain - expected)
        assert np.linalg.norm(found - expected) < error * np.linalg.norm(expected) + emulation


@pytest.mark.parametrize("kernel", [1, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_bias": False, "activation": "tanh"},
        {"activation": "relu"},
        {"activation": lambda maps: maps - keras.ops.mean(maps, (1, 2), keepdims=True) / 2},
        {"strides": 2},
        {"kernel_size": (1, 3)},
        {"kernel_size": 7, "padding": "same"},
        {"dilation_rate": 2},
        {"groups": 2},
        {"dtype": "mixed_bfloat16", "tolerance": 5e-2},
    ],
    ids=lambda options: "-".join(options),
)
def test_every_option_keeps_its_meaning(kernel, options, monkeypatch):
    monkeypatch.setattr(winograd, "LEAST_GAIN", 0)
    assert_trains_as_keras(Conv2D, (3, 6, 5, 6), **{"filters": 4, "kernel_size": kernel} | options)


@PROPERTY
@given(pairs(7, 12), pairs(3, 7), st.integers(1, 2), st.integers(1, 2), PADDINGS, st.booleans())
def test_a_depthwise_convolution_equals_keras(size, kernel, strides, depth, padding, known_batch):
    options = {"strides": strides, "depth_multiplier": depth, "padding": padding}
    assert_trains_as_keras(
        DepthwiseConv2D, (2, *size, 8), known_batch, kernel_size=kernel, **options
    )


@pytest.mark.parametrize(("kernel", "strides"), [(5, 1), (3, 2)])
def test_a_depthwise_convolution_in_bfloat16_is_near_float32(kernel, strides):
    x = np.random.default_rng(0).normal(size=(2, 9, 9, 8)).astype(np.float32)
    ours = DepthwiseConv2D(kernel, strides, dtype="mixed_bfloat16")
    stock = keras.layers.DepthwiseConv2D(kernel, strides)
    for found, expected in zip(results(ours, x, True), results(stock, x, True), strict=True):
        tolerance = 0.02 * np.abs(expected).max()
        np.testing.assert_allclose(np.asarray(found, np.float32), expected, atol=tolerance)


@pytest.mark.parametrize("value_cost", [32, 64])
@pytest.mark.parametrize(
    ("shape", "filters", "kernel", "is_direct"),
    [
        ((None, None, None, 3), 4, 1, False),
        ((64, 16, 16, 96), 192, 5, False),
        ((16, 14, 14, 160), 320, 3, False),
        ((64, 32, 32, 3), 192, 5, True),
        ((64, 1, 1, 256), 256, 3, True),
        ((2, 4, 4, 512), 512, 3, True),
        ((2, 1024, 1024, 64), 64, 3, True),
        ((64, None, None, 96), 192, 5, True),
    ],
)
def test_the_way_follows_from_the_shapes(
    shape, filters, kernel, is_direct, value_cost, monkeypatch
):
    monkeypatch.setattr(winograd, "VALUE_COST", value_cost)
    found = operators(Conv2D(filters, kernel, padding="same"), shape)
    assert ("Conv2D" in found) == is_direct


@pytest.mark.parametrize("kernel", [1, 5])
@pytest.mark.parametrize("listing", ["list_physical_devices", "list_logical_devices"])
def test_inference_and_gpus_convolve_directly(kernel, listing, monkeypatch):
    shape = (64, 16, 16, 96)
    assert operators(Conv2D(192, kernel), shape, training=False) == {"Conv2D"}
    gpu = tf.config.LogicalDevice("/job:worker/task:0/device:GPU:0", "GPU")
    monkeypatch.setattr(tf.config, listing, lambda *kind: [gpu])
    assert operators(Conv2D(192, kernel), shape) == {"Conv2D"}


def test_fit_with_an_uneven_last_batch_makes_the_updates_of_stock_layers():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(11, 9, 12, 96)), rng.normal(size=(11, 9, 12, 128))
    ours, stock = (
        keras.Sequential([keras.Input(x.shape[1:]), layer])
        for layer in (
            MLPConv([128], 5, activation="tanh"),
            keras.layers.Conv2D(128, 5, padding="same", activation="tanh"),
        )
    )
    assert "Conv2D" not in operators(ours.layers[0], (None, *x.shape[1:]))
    start = ours.get_weights()
    stock.set_weights(start)
    for model in (ours, stock):
        model.compile(keras.optimizers.SGD(0.1), "mse")
        model.fit(x, y, batch_size=4, shuffle=False, verbose=0)
    found, expected = (model.get_weights()[0] - start[0] for model in (ours, stock))
    assert np.linalg.norm(found - expected) < 1e-2 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda: MLPConv([40, 6], 3, batch_norm=True),
        lambda: MLPConv([5], 3, 2, "valid", batch_norm=True, activation="gelu"),
        lambda: UniversalInvertedBottleneck(40, 2, 5, 3),
        lambda: UniversalInvertedBottleneck(7, 2, 3, 5, strides=2),
    ],
)
def test_frozen_normalisation_is_folded_in_training_and_gives_what_inference_does(make):
    layer, rng = make(), np.random.default_rng(0)
    x = tf.constant(rng.normal(size=(2, 9, 8, 40)), "float32")
    layer.build(x.shape)
    freeze_batch_norm(layer)
    for weight in layer.non_trainable_weights:
        weight.assign(rng.uniform(0.05, 2, weight.shape))
    before, upstream = layer.get_weights(), rng.normal(size=layer(x).shape).astype("float32")

    def both_ways(x, training):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x, training=training)
        return [y, *tape.gradient(y, [x, *layer.trainable_weights], tf.constant(upstream))]

    traced = tf.function(both_ways, autograph=False).get_concrete_function(x, True)
    assert not [each for each in traced.graph.get_operations() if "BatchNorm" in each.type]
    for found, expected in zip(traced(x), both_ways(x, False), strict=True):
        np.testing.assert_allclose(found, expected, 0, 1e-4 * np.abs(expected).max())
    np.testing.assert_equal(layer.get_weights(), before)


def test_rematerialisation_keeps_the_gradients_through_frozen_normalisation():
    x, found = np.random.default_rng(0).normal(size=(2, 5, 5, 4)).astype("float32"), []
    for mode in (None, "full"):
        with keras.RematScope(mode):
            layer = MLPConv([6, 5], 3, batch_norm=True)
            layer.build(x.shape)
        rng = np.random.default_rng(1)
        layer.set_weights([rng.uniform(0.05, 2, weight.shape) for weight in layer.weights])
        freeze_batch_norm(layer)
        with tf.GradientTape() as tape:
            y = layer(x, training=True)
        found.append(tape.gradient(y, layer.trainable_weights))
    for plain, recomputed in zip(*found, strict=True):
        np.testing.assert_allclose(recomputed, plain, 0, 1e-4 * np.abs(plain).max())
