from dataclasses import dataclass

import keras
import numpy as np
import pytest

from nin_keras import Classifier, InputError, Labels
from nin_keras.models.backbones import ARCHITECTURES, Architecture, Stage
from nin_keras.models.backbones.blueprint import Blueprint
from nin_keras.models.build import build_classifier
from nin_keras.models.parts import preprocessing, top_features
from tflite.converter import convert
from tflite.runtime import TFLitePredictor
from trainers.tasks.compression.balancing import balance_channels
from trainers.tasks.compression.folding import copy_back, folded_twin
from trainers.tasks.compression.libraries import tf_keras
from trainers.tasks.compression.pruning import pruning
from trainers.tasks.compression.structure import kernels
from trainers.tasks.compression.twin_predictor import TwinPredictor

LABELS = Labels.from_names("abc")
QUICK = [("nin_small", True, None), ("maxout", False, None), ("mobilenet_v4", True, "4b")]


def cases():
    for name, architecture in ARCHITECTURES.items():
        if architecture.is_transformer:
            continue
        early = architecture.stages[: 3 if architecture.takes("last_module") else 0]
        for cut in [None, *(stage.name for stage in early[-1:])]:
            for batch_norm in (True, False):
                case = name, batch_norm, cut
                yield pytest.param(*case, marks=() if case in QUICK else pytest.mark.slow)


def build(name, **arguments):
    side = min(ARCHITECTURES[name].image_size, 64 if name == "nin_imagenet" else 32)
    width = {"nin_mnist": 0.1, "nin_tiny": 0.25}.get(name, 0.05)  # or all its features are dead
    arguments = {"labels": LABELS, "width": width, "input_shape": (side, side, 3)} | arguments
    return build_classifier(
        ARCHITECTURES[name], **{k: v for k, v in arguments.items() if v is not None}
    )


def images_for(model):
    random = np.random.default_rng(0)
    colours = random.uniform(0, 255, (4, 1, 1, 3))
    return random.normal(colours, 60, (4, *model.input_shape[1:])).astype("float32")


def assert_close(found, expected):
    assert np.abs(expected).max() > 0
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


def check_folding(model):
    twin, images = folded_twin(model), images_for(model)
    # In training too, as neither dropout nor batch statistics are left.
    logits, features = TwinPredictor(twin, model).logits_and_features(images, training=True)
    assert_close(logits, model.logits(images)[0])
    assert_close(features, keras.Model(model.input, top_features(model))(images))

    random = np.random.default_rng(1)
    for weight in twin.trainable_weights:
        weight.assign_add(random.normal(0, 0.01, weight.shape))
    copy_back(twin, model)
    assert_close(model.logits(images)[0], twin(preprocessing(model)(images)))
    for name, again in kernels(folded_twin(model)).items():
        np.testing.assert_array_equal(kernels(twin)[name], again)
    return twin


@pytest.mark.parametrize(("name", "batch_norm", "cut"), list(cases()))
def test_folding_keeps_the_function_both_ways_and_the_kernels_exactly(
    name, batch_norm, cut, as_trained
):
    twin = check_folding(as_trained(lambda: build(name, batch_norm=batch_norm, last_module=cut)))
    gone = tf_keras.layers.BatchNormalization | tf_keras.layers.ReLU | tf_keras.layers.Dropout
    assert not [layer.name for layer in twin.layers if isinstance(layer, gone)]


def test_a_twin_has_lrn_that_survives_its_config_and_no_whitening_or_auxiliary_head():
    options = {"normalization": "gcn_zca", "input_shape": (12, 13, 3), "aux_heads": "3a"}
    twin = check_folding(model := build("googlenet", last_module="3a", **options))
    clone = tf_keras.Model.from_config(twin.get_config())
    clone.set_weights(twin.get_weights())
    np.testing.assert_array_equal(clone(images_for(model)), twin(images_for(model)))


def test_a_users_own_network_has_no_twin():
    images = keras.Input((4, 4, 3))
    with pytest.raises(InputError, match="no wiring"):
        folded_twin(Classifier(images, keras.layers.GlobalAveragePooling2D()(images)))


@dataclass(frozen=True, kw_only=True)
class Unfusable(Blueprint):
    builder = "Unfusable"

    def backbone(self, layers, x):
        x = layers.MLPConv((3,), 1, batch_norm=True, name="block")(x)
        x = layers.DepthwiseConv2D(3, depth_multiplier=2, name="doubling")(x)
        x = layers.BatchNormalization(name="after_a_bias")(x)
        x = layers.ReLU(max_value=1, name="capped")(x)
        shared = layers.Conv2D(6, 1, name="read_twice")(x)
        x = layers.Add(name="sum")([layers.ReLU(name="one_reader")(shared), shared])
        x = layers.Conv2D(6, 1, activation="relu", name="active")(layers.ReLU(name="after_sum")(x))
        yield 1, layers.BatchNormalization(name="after_a_relu")(x)


def test_what_cannot_be_folded_stays(monkeypatch, as_trained):
    entry = Architecture(Unfusable, 8, (Stage("all", "after_a_relu", stride=1),))
    monkeypatch.setitem(ARCHITECTURES, "unfusable", entry)
    model = as_trained(lambda: build("unfusable"))
    names = {layer.name for layer in check_folding(model).layers}
    assert names >= {"capped", "one_reader", "after_sum", "after_a_relu", "after_a_bias"}
    assert "block_conv_bn" not in names

    before = model.logits(images := images_for(model))[0]
    balance_channels(model)
    assert_close(model.logits(images)[0], before)


@dataclass(frozen=True, kw_only=True)
class Activated(Blueprint):
    builder = "Activated"

    def backbone(self, layers, x):
        # Keras 2 has no hard_silu, and another hard_sigmoid.
        x = layers.MLPConv((4, 4), activation="hard_silu", batch_norm=True, name="first")(x)
        yield 1, layers.NaiveInception(2, 2, 2, activation="hard_sigmoid", name="last")(x)


def test_other_activations_reach_the_twin_and_the_phones_file(monkeypatch, as_trained):
    entry = Architecture(Activated, 8, (Stage("all", "last", stride=1),))
    monkeypatch.setitem(ARCHITECTURES, "activated", entry)
    twin = check_folding(model := as_trained(lambda: build("activated")))
    expected = model(images := images_for(model).clip(0, 255).astype(np.uint8))
    balance_channels(model)
    found = TFLitePredictor(convert(model, "int8", images))(images)
    np.testing.assert_allclose(found, expected, atol=0.02)
    stage = pruning(twin, frozenset(["first_mlp1"]), 0.01, [preprocessing(model)(images)])
    found = TwinPredictor(stage.strip(stage.model), model)(images)
    np.testing.assert_allclose(found, expected, atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("batch_norm", [True, False])
def test_balancing_evens_out_the_kernels_and_keeps_the_answers(batch_norm, as_trained):
    arguments = {"width": 0.1, "batch_norm": batch_norm, "last_module": "5a"}
    model = as_trained(lambda: build("mobilenet_v4", **arguments))
    probe, images = keras.Model(model.input, top_features(model)), images_for(model)

    def spread(name):
        return np.log(np.square(kernels(twin)[name]).mean((0, 1, 2))).std()

    names, twin = ("block_4b_expand", "block_4b_project"), folded_twin(model)
    features, spreads = probe(images), [*map(spread, names)]
    balance_channels(model)
    twin = folded_twin(model)
    assert_close(probe(images), features)
    assert spread(names[0]) < 0.2 * spreads[0]
    assert spread(names[1]) != spreads[1]  # so the sums' channels were rescaled too
