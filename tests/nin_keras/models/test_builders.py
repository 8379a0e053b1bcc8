"""The networks' shapes and sizes, against the papers and the authors' configurations."""

import math

import keras
import numpy as np
import pytest

import nin_keras
from nin_keras import NIN, GoogLeNet, InputError, MaxoutNetwork, PlainCNN, layers
from nin_keras.layers.composite import LayerSet, keras_class
from nin_keras.models.backbones.blueprint import halve
from nin_keras.models.foreign import graph
from nin_keras.models.sublayers import all_layers


def images(*shape):
    return np.random.default_rng(0).uniform(0, 255, (2, *shape)).astype("float32")


def of_kind(model, kind):
    return [layer for layer in all_layers(model) if isinstance(layer, kind)]


def dropout_rates(model):
    return {layer.name: layer.rate for layer in of_kind(model, keras.layers.Dropout)}


@pytest.mark.parametrize(
    ("arguments", "parameters", "last_maps", "dropouts"),
    [
        ({}, 966_986, (8, 8, 192), ["dropout1", "dropout2"]),
        ({"variant": "cifar100"}, 984_356, (8, 8, 192), ["dropout1", "dropout2"]),
        ({"variant": "mnist"}, 349_674, (7, 7, 96), ["dropout1", "dropout2"]),
        ({"variant": "svhn"}, 1_986_026, (8, 8, 256), ["dropout1", "dropout2"]),
        ({"variant": "imagenet"}, 7_595_176, (6, 6, 1024), ["dropout3"]),
    ],
)
def test_nin_is_the_authors_network(arguments, parameters, last_maps, dropouts):
    model = NIN(**arguments)
    head = model.get_layer("head")
    assert model.count_params() == parameters
    assert head.input.shape[1:] == last_maps
    assert head.relu
    assert dropout_rates(model) == dict.fromkeys(dropouts, 0.5)


def test_mnist_variant_on_colour_images():
    assert NIN(variant="mnist", input_shape=(28, 28, 3)).count_params() == 354_474


def test_googlenet_is_the_papers_network():
    model = GoogLeNet(aux_heads=True)
    heads = [model.get_layer("aux_4a"), model.get_layer("aux_4d")]
    assert model.count_params() == 13_378_280
    assert model.count_params() - sum(head.count_params() for head in heads) == 6_998_552
    assert model.output_shape == (None, 1000)
    assert [model.get_layer(f"inception_{n}").output.shape[1:] for n in ("3b", "4e", "5b")] == [
        (28, 28, 480),
        (14, 14, 832),
        (7, 7, 1024),
    ]
    assert [graph.source(head.input)[0].name for head in heads] == ["inception_4a", "inception_4d"]
    assert dropout_rates(model) == {"aux_4a_dropout": 0.7, "aux_4d_dropout": 0.7, "dropout": 0.4}
    assert len(of_kind(model, layers.LocalResponseNormalization)) == 2


def test_googlenet_options():
    model = GoogLeNet(
        width=0.1, last_module="3b", aux_heads="3a", naive=True, batch_norm=True, classes=2
    )
    assert {head.name for head in of_kind(model, layers.AuxiliaryHead)} == {"aux_3a"}
    assert len(of_kind(model, layers.NaiveInception)) == 2
    assert not of_kind(model, layers.Inception | layers.LocalResponseNormalization)
    normalizations = of_kind(model, keras.layers.BatchNormalization)
    assert len(normalizations) == len(of_kind(model, keras.layers.Conv2D))


def test_maxout_network_is_goodfellows():
    model = MaxoutNetwork()
    convolutions = 2 * ((8 * 8 * 3 + 1) * 96 + (8 * 8 * 96 + 1) * 192 + (5 * 5 * 192 + 1) * 192)
    # The maps' sides: 32 → 33 → 15, 14 → 6, 8 → 4.
    dense = 5 * (4 * 4 * 192 + 1) * 500
    assert model.count_params() == convolutions + dense + 501 * 10


def test_plain_cnn_is_about_as_large_as_nin_and_has_no_perceptrons():
    model = PlainCNN()
    assert [len(block.filters) for block in of_kind(model, layers.MLPConv)] == [1, 1, 1]
    assert model.count_params() == pytest.approx(966_986, rel=0.25)


@pytest.mark.parametrize(
    ("builder", "arguments", "flattened"),
    [
        ("NIN", {}, 4 * 4 * 19),
        ("PlainCNN", {}, 4 * 4 * 22),
        ("MaxoutNetwork", {}, 50),
        ("GoogLeNet", {"last_module": "3a"}, 2 * 2 * 25),
    ],
)
@pytest.mark.parametrize("head", ["average", "dense", "dense_dropout"])
def test_every_network_takes_every_head(builder, arguments, flattened, head):
    arguments = arguments | {"input_shape": (16, 16, 3), "width": 0.1, "classes": 3, "head": head}
    model = getattr(nin_keras, builder)(**arguments)
    assert ("head_dropout" in dropout_rates(model)) == (head == "dense_dropout")
    assert bool(of_kind(model, keras.layers.GlobalAveragePooling2D)) == (head == "average")
    assert (model.top_variables[0].shape == (flattened, 3)) == (head != "average")
    np.testing.assert_allclose(np.sum(model(images(16, 16, 3)), -1), 1, 1e-5)


def test_size_width_and_classes_are_free():
    model = NIN(input_shape=(21, 40, 2), width=0.125, classes=7)
    assert model(images(21, 40, 2)).shape == (2, 7)
    assert [model.get_layer(f"block{n}").filters[-1] for n in (1, 2, 3)] == [12, 24, 24]


def test_a_network_for_any_size_equals_one_for_each_size():
    arguments = {"width": 0.1, "classes": 3, "last_module": "3a"}
    free = GoogLeNet(input_shape=(None, None, 3), **arguments)
    for shape in [(32, 32, 3), (29, 29, 3), (27, 38, 3)]:
        fixed = GoogLeNet(input_shape=shape, **arguments)
        fixed.set_weights(free.get_weights())
        np.testing.assert_allclose(free(images(*shape)), fixed(images(*shape)), atol=1e-6)


@pytest.mark.parametrize("size", [(2, 2), (3, 3), (8, 6), (7, 9), (6, 7), (5, 2)])
def test_pools_round_up_as_caffes_do(size):
    x = images(*size, 2)
    rows, columns = (range(0, 2 * math.ceil((side - 3) / 2) + 1, 2) for side in size)
    expected = [[x[:, r : r + 3, c : c + 3].max((1, 2)) for c in columns] for r in rows]
    stock = LayerSet(lambda kind, *args, **kwargs: keras_class(kind)(*args, **kwargs))
    np.testing.assert_array_equal(halve(stock, x, "pool"), np.transpose(expected, (2, 0, 1, 3)))


@pytest.mark.parametrize(
    ("builder", "arguments", "smallest"),
    [
        ("NIN", {}, 4),
        ("NIN", {"variant": "imagenet"}, 39),
        ("GoogLeNet", {}, 31),
        ("GoogLeNet", {"last_module": "3a"}, 7),
        ("MaxoutNetwork", {}, 11),
    ],
)
def test_the_smallest_size_works_and_one_less_is_explained(builder, arguments, smallest):
    def build(side):
        shape = (64, side, 3)
        return getattr(nin_keras, builder)(input_shape=shape, width=0.05, classes=2, **arguments)

    assert np.isfinite(build(smallest)(images(64, smallest, 3))).all()
    with pytest.raises(InputError, match=f"too small.*{smallest}×{smallest}.*`input_shape`"):
        build(smallest - 1)


def test_without_a_top_there_are_features():
    maps, mean, peak = (
        NIN(variant="small", include_top=False, pooling=pooling) for pooling in (None, "avg", "max")
    )
    x = images(28, 28, 3)
    features = maps(x).numpy()
    assert features.shape == (2, 7, 7, 64)
    for model, expected in ((mean, features.mean((1, 2))), (peak, features.max((1, 2)))):
        model.set_weights(maps.get_weights())
        np.testing.assert_allclose(model(x), expected, 1e-5)


def test_the_papers_initializer_reaches_every_layer():
    keras.utils.set_random_seed(0)
    for weight in NIN(initializer=0.05).weights:
        # From a bias of 0, class maps die under their ReLU and the loss stays at ln(classes).
        bias = 1 if "head_classifier" in weight.path else 0
        expected = 0.05 if weight.name == "kernel" else bias
        assert np.sqrt(np.mean(weight.numpy() ** 2)) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(
    ("builder", "arguments", "message"),
    [
        (NIN, {"variant": "cifar"}, "`variant`.*'cifar10'"),
        (NIN, {"classes": 1}, "`classes`.*at least 2"),
        (NIN, {"classes": 3, "labels": ["a", "b"]}, "classes=3 and 2 labels"),
        (NIN, {"labels": "labels.txt"}, "list of class names"),
        (NIN, {"width": 0}, "`width`"),
        (NIN, {"dropout": 1.0}, "`dropout`"),
        (NIN, {"head": "fc"}, "`head`"),
        (NIN, {"normalization": "zca"}, "`normalization`"),
        (NIN, {"input_shape": (32, 32)}, "height, width, channels"),
        (NIN, {"input_shape": (3, 32, 32)}, "too small"),
        (NIN, {"input_shape": (None, None, 3), "head": "dense"}, "fixed input size"),
        (GoogLeNet, {"last_module": "6a"}, "`last_module`"),
        (GoogLeNet, {"aux_heads": ["4d"], "last_module": "4a"}, "`aux_heads`"),
        (GoogLeNet, {"aux_heads": True, "include_top": False}, "part of the top"),
    ],
)
def test_a_bad_argument_is_named(builder, arguments, message):
    with pytest.raises(InputError, match=message):
        builder(**arguments)
