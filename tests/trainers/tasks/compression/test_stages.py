import numpy as np
import pytest
import tensorflow as tf

from nin_keras import NIN, GoogLeNet, MaxoutNetwork, MobileNetV4
from nin_keras.layers.unknown_class import UnknownClass
from nin_keras.models.parts import preprocessing
from nin_keras.models.sublayers import weighted_layers
from tests.converting import convert_function
from tflite.converter import convert
from tflite.graph import Graph
from tflite.quantization.compensation import DAMPING, round_kernel
from tflite.runtime import TFLitePredictor
from trainers.tasks.compression.clustering import clustering, nearest, refine
from trainers.tasks.compression.folding import copy_back, folded_twin
from trainers.tasks.compression.libraries import tf_keras
from trainers.tasks.compression.pruning import pruning
from trainers.tasks.compression.quantization import quantization
from trainers.tasks.compression.stage import Selection
from trainers.tasks.compression.twin_predictor import TwinPredictor, carry_over

SHAPE = (16, 16, 3)
IMAGES = np.random.default_rng(0).integers(0, 256, (8, *SHAPE), np.uint8)
ONLY = frozenset(["only"])
NETWORKS = {
    "nin_bn": lambda: NIN(variant="small", width=0.25, input_shape=SHAPE, batch_norm=True),
    "googlenet_lrn": lambda: GoogLeNet(classes=4, width=0.1, input_shape=SHAPE, last_module="3a"),
    "maxout_bn": lambda: MaxoutNetwork(width=0.05, input_shape=SHAPE, batch_norm=True),
}


def dense(seed=0):
    tf_keras.utils.set_random_seed(seed)
    inputs = tf_keras.Input((40,))
    return tf_keras.Model(inputs, tf_keras.layers.Dense(25, name="only")(inputs))


def test_the_first_and_the_smallest_layers_are_spared():
    x = inputs = tf_keras.Input((10,))
    for name, units in [("first", 10), ("wide", 500), ("narrow", 20), ("top", 2)]:
        x = tf_keras.layers.Dense(units, name=name)(x)
    found = Selection.of(tf_keras.Model(inputs, x), 0.025)
    assert found == Selection({"first"}, {"wide", "narrow"})


def convolution(side=12):
    """A layer and smooth images, in which neighbouring pixels can stand in for each other."""
    tf_keras.utils.set_random_seed(0)
    inputs = tf_keras.Input((side, side, 9))
    layer = tf_keras.layers.Conv2D(10, 3, padding="same", name="only")
    coarse = np.random.default_rng(0).random((40, 3, 3, 9))
    return tf_keras.Model(inputs, layer(inputs)), *tf.split(
        tf.image.resize(coarse, (side, side)), 2
    )


def test_pruning_a_dense_layer_removes_its_smallest_weights():
    twin = dense()
    before = twin.get_weights()[0]
    stage = pruning(twin, ONLY, 0.6, [])
    stage.model(tf.ones((2, 40)), training=True)
    expected = np.where(np.abs(before) > np.quantile(np.abs(before), 0.6), before, 0)
    np.testing.assert_array_equal(stage.strip(stage.model).get_weights()[0], expected)


@pytest.mark.parametrize("sparsity", [0.1, 0.5, 0.9])
def test_a_pruned_convolution_keeps_its_exact_share_of_zeros_in_training(sparsity):
    twin, images, _ = convolution()
    stage = pruning(twin, ONLY, sparsity, [images])
    kernel = twin.get_layer("only").kernel
    for _ in range(2):
        stage.model(images, training=True)
        kernel.assign_add(tf.ones_like(kernel))
    assert np.mean(stage.strip(stage.model).get_weights()[0] == 0) == pytest.approx(sparsity)


@pytest.mark.parametrize("name", ["prune", "cluster"])
def test_compensation_beats_plain_rounding_on_other_images(name):
    twin, calibration, other = convolution()
    exact, (kernel, bias) = twin(other), twin.get_weights()
    if name == "prune":
        stage = pruning(twin, ONLY, 0.4, [calibration])
        plain = kernel * (np.abs(kernel) > np.quantile(np.abs(kernel), 0.4))
    else:
        stage = clustering(twin, ONLY, 6, [calibration])
        values = stage.shared[0].numpy()
        plain = values[np.abs(kernel[..., None] - values).argmin(-1)]
    compensated = stage.model(other, training=True)
    rounded = tf.nn.conv2d(other, plain, 1, "SAME") + bias
    assert np.square(compensated - exact).mean() < 0.5 * np.square(rounded - exact).mean()


@pytest.mark.parametrize(("compress", "amount"), [(pruning, 0.6), (clustering, 4)])
def test_a_centred_layer_keeps_its_mean_output(compress, amount):
    twin, images, _ = convolution(side=8)  # so few patches that all are measured
    exact = twin(images)
    errors = compress(twin, ONLY, amount, [images], centred=True).model(images, True) - exact
    assert np.abs(np.mean(errors, (0, 1, 2))).max() < 0.01 * np.std(errors)


def test_each_rounding_leaves_the_other_weights_at_their_least_squares_best():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(300, 70)) @ random.random((70, 70))
    kernel, moments = random.normal(size=(70, 3)), inputs.T @ inputs
    damped = moments + DAMPING * moments.diagonal().mean() * np.eye(70)
    expected, order = kernel.copy(), np.argsort(-moments.diagonal())
    for count in range(1, 71):
        done, free = order[:count], order[count:]
        expected[done] = np.rint(expected[done])
        pull = damped[np.ix_(free, done)] @ (kernel - expected)[done]
        expected[free] = kernel[free] + np.linalg.solve(damped[np.ix_(free, free)], pull)
    np.testing.assert_array_equal(
        round_kernel(kernel, moments, lambda row, _: np.rint(row)), expected
    )


def test_a_layer_whose_inputs_are_all_zero_is_simply_rounded():
    kernel = np.random.default_rng(0).normal(size=(1, 1, 4, 3))
    rounded = round_kernel(kernel, np.zeros((4, 4)), lambda row, _: np.rint(row))
    np.testing.assert_array_equal(rounded, np.rint(kernel))


@pytest.mark.parametrize("seed", range(5))
def test_centroids_move_closer_and_each_weight_finds_the_nearest(seed):
    random = np.random.default_rng(seed)
    kernel = random.laplace(size=(30, 20)).astype(np.float32)
    start = np.linspace(-1, 1, 2 * seed + 3, dtype=np.float32) * np.abs(kernel).max()
    centroids = random.permutation(refine(start, kernel))
    distances = np.abs(kernel[..., None] - centroids)
    assert distances.min(-1).mean() < np.abs(kernel[..., None] - start).min(-1).mean()
    assert 0 in centroids
    np.testing.assert_array_equal(nearest(tf.Variable(centroids), kernel), distances.argmin(-1))


@pytest.mark.parametrize("clusters", [3, 64])
def test_clustering_keeps_every_zero_and_adds_none(clusters):
    twin = dense()
    kernel, bias = twin.get_weights()
    kernel[np.abs(kernel) < 0.15] = 0
    twin.set_weights([kernel, bias])
    stage = clustering(twin, ONLY, clusters, [])
    after = stage.strip(stage.model).get_weights()[0]
    np.testing.assert_array_equal(after == 0, kernel == 0)
    assert clusters - 3 <= len(np.unique(after)) <= clusters


def test_values_stay_shared_when_the_converter_folds_batch_normalization(int8_kernels, as_trained):
    model = as_trained(NETWORKS["nin_bn"])
    twin = folded_twin(model)
    names = frozenset(layer.name for layer in weighted_layers(twin))
    stage = clustering(twin, names, 64, [preprocessing(model)(IMAGES)])
    copy_back(stage.strip(stage.model), model)
    largest = max(int8_kernels(convert(model, "int8", IMAGES)), key=lambda k: k.values.size)
    assert largest.distinct <= 64
    assert len(set(largest.scales)) == 1


@pytest.mark.parametrize("name", ["googlenet_lrn", "maxout_bn"])
def test_ranges_start_from_the_data_and_the_file_rounds_as_training_does(
    name, int8_kernels, as_trained
):
    model = as_trained(NETWORKS[name])
    twin = folded_twin(model)
    first, *_, last = weighted_layers(twin)
    # Activations far outside tfmot's ±6, as under BVLC's weights, and a channel pruned away whole.
    first.kernel.assign(first.kernel * 50 * (np.arange(first.filters) > 0))
    last.kernel.assign(last.kernel / 50)
    exact = TwinPredictor(twin, model)(IMAGES)
    stage = quantization(twin, [preprocessing(model)(IMAGES)])
    simulated = TwinPredictor(stage.model, model)
    # Flat grey would calibrate far narrower ranges than the learnt ones.
    grey = [np.full(SHAPE, 120, np.uint8), IMAGES[0]]
    content = convert_function(
        simulated.probabilities, model.labels, model.resize_rule, "int8", grey
    )

    assert 0 < np.abs(simulated(IMAGES) - exact).max() < 0.02
    np.testing.assert_allclose(TFLitePredictor(content)(IMAGES), simulated(IMAGES), atol=0.02)
    *_, low, high = stage.model.layers[-1].non_trainable_weights
    kernels = int8_kernels(content)
    assert len(kernels) == len(list(weighted_layers(twin)))
    assert kernels[0].output_range > 50
    assert kernels[-1].output_range == pytest.approx(float(high - low), rel=1e-3)


@pytest.mark.slow
def test_depthwise_kernels_and_sums_reach_the_file_in_integers_as_trained(int8_kernels, as_trained):
    shape = (32, 32, 3)
    model = as_trained(
        lambda: MobileNetV4(classes=4, width=0.1, input_shape=shape, last_module="4b")
    )
    images = np.random.default_rng(0).integers(0, 256, (8, *shape), np.uint8)
    twin, inputs = folded_twin(model), preprocessing(model)(images)
    stage = quantization(twin, [inputs], clip=True)
    ranges = [variable.numpy() for variable in stage.statistics]
    with tf.GradientTape() as tape:
        logits = stage.model(3 * inputs, training=True)
    assert all(g.numpy().any() for g in tape.gradient(logits, stage.model.trainable_weights))
    # Only the logits' range follows the extremes.
    assert [variable.numpy() for variable in stage.statistics][:-2] == ranges[:-2]

    simulated = TwinPredictor(stage.model, model)
    content = convert_function(
        simulated.probabilities, model.labels, model.resize_rule, "int8", images[:2]
    )
    np.testing.assert_allclose(TFLitePredictor(content)(images), simulated(images), atol=0.02)
    graph, plain = Graph(content), Graph(convert(model, "int8", images[:2]))
    assert [*map(graph.kind, graph.operators)] == [*map(plain.kind, plain.operators)]
    floats = [graph.kind(op) for op in graph.operators if graph.dtype(op.outputs[0]) == "float32"]
    assert floats == ["DEQUANTIZE", "SOFTMAX"]
    *_, total = (op.outputs[0] for op in graph.operators if graph.kind(op) == "ADD")
    *_, low, high = stage.model.get_layer("quant_block_4b_add").non_trainable_weights
    span = 255 * graph.tensors[total].quantization.scale[0]
    assert span == pytest.approx(float(high - low), rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_threshold_carries_over_from_training_images_to_unseen_ones(seed):
    random = np.random.default_rng(seed)
    means, drift = random.normal(size=(3, 200)), random.normal(size=200)

    def features(count, noise):
        targets = np.arange(count) % 3
        clear = random.uniform(0.4, 1, (count, 1)) * means[targets]
        original = clear + random.normal(0, noise, clear.shape)
        compressed = 0.8 * original + drift / 4 + random.normal(0, 0.6, clear.shape)
        return original.astype(np.float32), compressed.astype(np.float32), targets

    # The model has learnt its training images, so they lie nearer to their classes.
    (before, after, targets), unseen = features(200, 0.9), features(4000, 1.0)
    layer = UnknownClass()
    layer.build([(None, 3), (None, 200)])
    layer.adapt(before, targets)
    layer.threshold.assign(np.quantile(layer.likeness(unseen[0]), 0.05))

    def rejected():
        return np.mean(layer.likeness(unseen[1]) < layer.threshold)

    assert rejected() > 0.15
    carry_over(layer, before, after)
    assert 0.02 < rejected() < 0.09
