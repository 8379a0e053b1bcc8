"""Each layer against its formula in NumPy, on seeded random sizes."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view

from nin_keras import Classifier, InputError, layers
from nin_keras.layers.auxiliary_head import collecting_logits


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def images(rng, count=2):
    shape = (count, *rng.integers(5, 12, 2), rng.integers(1, 7))
    return rng.normal(0, 2, shape).astype("float32")


def patches(x, size, fill=0.0):
    """[batch, row, column, channel, size, size], padded as "same" pads."""
    sides = ((size - 1) // 2, size // 2)
    padded = np.pad(x, [(0, 0), sides, sides, (0, 0)], constant_values=fill)
    return sliding_window_view(padded, (size, size), axis=(1, 2))


def convolve(x, kernel, bias):
    return np.einsum("nhwcij,ijco->nhwo", patches(x, len(kernel)), kernel) + bias


def relu(x):
    return np.maximum(x, 0)


@pytest.fixture
def activation(rng):
    """A layer's arguments and the same function in NumPy. Each seed has another."""
    cases = [({}, relu), ({"activation": "tanh"}, np.tanh), ({"activation": None}, np.positive)]
    return cases[rng.bit_generator.seed_seq.entropy]


def max_pool(x):
    return patches(x, 3, -np.inf).max((-1, -2))


def randomize(layer, x, rng):
    """Gives the layer's new (kernel, bias) pairs."""
    layer(x)
    weights = [rng.normal(0, 0.5, weight.shape) for weight in layer.weights]
    layer.set_weights(weights)
    return list(zip(weights[::2], weights[1::2], strict=True))


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5 * np.abs(expected).max())


def test_mlpconv_is_a_perceptron_on_each_patch(rng, activation):
    options, activate = activation
    x, size = images(rng), int(rng.integers(1, 6))
    widths = list(rng.integers(3, 8, rng.integers(1, 5)))
    layer = layers.MLPConv(widths, size, **options)
    weights = randomize(layer, x, rng)
    hidden = patches(x, size).transpose(0, 1, 2, 4, 5, 3).reshape(*x.shape[:3], -1)
    for width, (kernel, bias) in zip(widths, weights, strict=True):
        hidden = activate(hidden @ kernel.reshape(-1, width) + bias)
    assert_close(layer(x), hidden)
    assert_close(layer(x, training=True), hidden)  # by the fast convolutions


def test_an_activation_comes_after_the_normalization(rng):
    x, layer = images(rng), layers.MLPConv((3,), activation=keras.ops.sin, batch_norm=True)
    layer(x)
    kernel, gamma, beta, mean, variance = (rng.uniform(0.1, 0.5, w.shape) for w in layer.weights)
    layer.set_weights([kernel, gamma, beta, mean, variance])
    normalized = convolve(x, kernel, -mean) / np.sqrt(variance + 1e-3)
    assert_close(layer(x), np.sin(gamma * normalized + beta))


@pytest.mark.parametrize(("start", "middle", "stride"), [(3, 5, 2), (None, 3, 1), (3, None, 2)])
def test_universal_inverted_bottleneck(rng, start, middle, stride):
    x = images(rng)
    layer = layers.UniversalInvertedBottleneck(
        x.shape[-1], 2, start, middle, stride, batch_norm=False
    )
    weights = iter(randomize(layer, x, rng))

    def depthwise(x, size, stride):
        kernel, bias = next(weights)
        windows = patches(x, size)[:, ::stride, ::stride]
        return np.einsum("nhwcij,ijc->nhwc", windows, kernel[..., 0]) + bias

    y = depthwise(x, start, 1 if middle else stride) if start else x
    y = relu(convolve(y, *next(weights)))
    y = relu(depthwise(y, middle, stride)) if middle else y
    y = convolve(y, *next(weights))
    assert_close(layer(x), y if stride > 1 else x + y)


def test_maxout(rng):
    x, pieces = images(rng), int(rng.integers(2, 5))
    layer = layers.MaxoutConv(3, int(rng.integers(1, 5)), pieces)
    maps = [convolve(x, *piece) for piece in randomize(layer, x, rng)]
    assert len(maps) == pieces
    assert_close(layer(x), np.max(maps, 0))


def test_inception(rng, activation):
    options, activate = activation
    x, layer = images(rng), layers.Inception(1, (2, 3), (4, 5), 6, **options)
    one, reduce3, three, reduce5, five, projection = randomize(layer, x, rng)
    assert [len(kernel) for kernel, _ in (one, three, five, projection)] == [1, 3, 5, 1]
    branches = [
        convolve(x, *one),
        convolve(activate(convolve(x, *reduce3)), *three),
        convolve(activate(convolve(x, *reduce5)), *five),
        convolve(max_pool(x), *projection),
    ]
    assert_close(layer(x), activate(np.concatenate(branches, -1)))


def test_naive_inception(rng, activation):
    options, activate = activation
    x, layer = images(rng), layers.NaiveInception(1, 2, 3, **options)
    weights = randomize(layer, x, rng)
    assert [len(kernel) for kernel, _ in weights] == [1, 3, 5]
    branches = [activate(convolve(x, *branch)) for branch in weights]
    assert_close(layer(x), np.concatenate([*branches, max_pool(x)], -1))


@pytest.mark.parametrize("rectified", [False, True])
def test_average_pooling_head(rng, rectified):
    x, layer = images(rng), layers.GlobalAveragePoolingHead(4, relu=rectified)
    maps = convolve(x, *randomize(layer, x, rng)[0])
    assert_close(layer(x), (relu(maps) if rectified else maps).mean((1, 2)))


def test_average_pooling_head_without_classes_has_no_weights(rng):
    x, layer = images(rng), layers.GlobalAveragePoolingHead()
    assert_close(layer(x), x.mean((1, 2)))
    assert not layer.weights


def test_auxiliary_head(rng):
    x, layer = images(rng), layers.AuxiliaryHead(3, filters=4, units=8, dropout=0.0)
    conv, hidden, top = randomize(layer, x, rng)
    pooled = sliding_window_view(x, (5, 5), axis=(1, 2))[:, ::3, ::3].mean((-1, -2))
    features = relu(convolve(pooled, *conv)).reshape(len(x), -1)
    with collecting_logits() as collected:
        np.testing.assert_array_equal(layer(x, training=True), x)
        layer(x, training=False)
    [(weight, logits)] = collected
    assert weight == 0.3
    assert_close(logits, relu(features @ hidden[0] + hidden[1]) @ top[0] + top[1])


@pytest.mark.parametrize("beta", [0.75, 0.4])
def test_local_response_normalization(rng, beta):
    x, radius = images(rng), int(rng.integers(0, 4))
    sums = [(x[..., max(0, c - radius) : c + radius + 1] ** 2).sum(-1) for c in range(x.shape[-1])]
    actual = layers.LocalResponseNormalization(radius, 2.0, 0.3, beta)(x)
    assert_close(actual, x / (2 + 0.3 * np.stack(sums, -1)) ** beta)
    assert_close(actual, tf.nn.local_response_normalization(x, radius, 2.0, 0.3, beta))


def test_global_contrast_normalization(rng):
    x = images(rng) + 100
    centred = [image - image.mean(dtype="float64") for image in x]
    expected = [55 * image / np.linalg.norm(image) for image in centred]
    assert_close(layers.GlobalContrastNormalization()(x), expected)


@pytest.mark.parametrize("grey", [0, 0.1, 201.7])
def test_a_blank_image_stays_blank(grey):
    blank = np.full((1, 33, 31, 3), grey, "float32")
    np.testing.assert_array_equal(layers.GlobalContrastNormalization()(blank), 0)


def test_local_contrast_normalization(rng):
    x = images(rng)
    rows, columns = np.mgrid[-3:4, -3:4]
    window = np.exp(-(rows**2 + columns**2) / (2 * 2.0**2))
    window /= window.sum()
    centred = x - (patches(x, 7) * window).sum((-1, -2))
    deviation = np.sqrt((patches(centred**2, 7) * window).sum((-1, -2)))
    expected = centred / np.maximum(deviation, deviation.mean((1, 2), keepdims=True))
    assert_close(layers.LocalContrastNormalization()(x), expected)
    np.testing.assert_array_equal(layers.LocalContrastNormalization()(0 * x), 0)


def test_zca_whitening_in_any_batches(rng):
    rows = rng.normal(5, 1, (1500, 12)) @ rng.normal(size=(12, 12))
    x = rows.reshape(-1, 2, 2, 3).astype("float32")
    centred = rows - rows.mean(0)
    _, singular, axes = np.linalg.svd(centred / np.sqrt(len(rows)), full_matrices=False)
    expected = centred @ axes.T @ np.diag((singular**2 + 0.1) ** -0.5) @ axes
    for data in (x, iter(np.split(x, np.sort(rng.integers(1, 1500, 4))))):
        layer = layers.ZCAWhitening()
        layer.adapt(data)
        assert_close(layer(x), expected.reshape(x.shape))


def test_zca_whitening_refuses_large_images_and_too_few():
    with pytest.raises(InputError, match=r"6,912.*`input_shape`"):
        layers.ZCAWhitening()(keras.Input((49, 48, 3)))
    with pytest.raises(InputError, match="at least 2 images"):
        layers.ZCAWhitening().adapt([])


def test_normalizations_convert_to_built_in_operators_under_their_own_names():
    from ai_edge_litert.interpreter import Interpreter

    x = np.random.default_rng(0).uniform(0, 255, (300, 6, 6, 3)).astype("float32")
    inputs = keras.Input((6, 6, 3), batch_size=1)
    y = layers.GlobalContrastNormalization(10.0)(inputs)
    y = layers.LocalContrastNormalization()(layers.ZCAWhitening(name="white")(y))
    model = Classifier(inputs, layers.LocalResponseNormalization(alpha=0.1)(y))
    model.adapt(np.split(x, len(x)))
    interpreter = Interpreter(
        model_content=tf.lite.TFLiteConverter.from_keras_model(model).convert()
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x[:1])
    interpreter.invoke()
    assert_close(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]), model(x[:1]))
    operators = {operator["op_name"] for operator in interpreter._get_ops_details()}
    assert "CONV_2D" in operators
    assert "LOCAL_RESPONSE_NORMALIZATION" not in operators
    names = " ".join(tensor["name"] for tensor in interpreter.get_tensor_details())
    assert all(f"/{scope}/" in names for scope in ("gcn", "zca", "lcn", "lrn"))
