"""Copies of a model keep its description, and what is frozen inside its composite layers."""

import keras
import numpy as np
import pytest

from nin_keras import NIN, Classifier, GoogLeNet, Labels
from nin_keras.detection.networks import RegionClassifier
from nin_keras.layers import AuxiliaryHead, MLPConv
from nin_keras.models import as_float32, freeze_batch_norm
from nin_keras.models.sublayers import weighted_layers
from nin_keras.resizing import ResizeRule

LABELS = Labels(("n1", "n2"), ("birch", "hazel"))
IMAGES = np.random.default_rng(0).uniform(0, 255, (4, 8, 8, 3)).astype("float32")
TINY = {"width": 0.05, "input_shape": (8, 8, 3), "labels": LABELS, "crop_fraction": 0.875}


@pytest.fixture(scope="module")
def nin():
    return NIN(variant="small", **TINY)


def with_config(layer, **changes):
    return type(layer).from_config(layer.get_config() | changes)


@pytest.mark.parametrize(
    ("options", "builder", "side"),
    [
        ({}, "NIN", 8),
        ({"clone_function": lambda layer: with_config(layer, trainable=False)}, "NIN", 8),
        ({"input_tensors": keras.Input((8, 8, 3))}, "NIN", 8),
        ({"input_tensors": keras.Input((9, 9, 3))}, None, 9),
        ({"clone_function": lambda layer: with_config(layer, name=f"my_{layer.name}")}, None, 8),
    ],
)
def test_a_clone_keeps_what_is_still_true_of_it(nin, options, builder, side):
    clone = keras.models.clone_model(nin, **options)
    assert (clone.labels, clone.resize_rule) == (LABELS, ResizeRule(side, side, 0.875))
    assert clone.builder == builder
    assert clone.builder_arguments == (nin.builder_arguments if builder else {})
    assert Classifier(clone.inputs, clone.outputs).labels.names == ("0", "1")


def test_a_clone_with_other_outputs_has_no_labels(nin):
    def wider(layer):
        return with_config(layer, **({"classes": 3} if layer.name == "head" else {}))

    assert keras.models.clone_model(nin, clone_function=wider).labels.names == ("0", "1", "2")


def test_a_clone_of_rcnns_network_keeps_its_objects():
    labels = RegionClassifier.with_background(LABELS)
    model = RegionClassifier.of(GoogLeNet(last_module="3a", **TINY | {"labels": labels}))
    clone = keras.models.clone_model(model)
    assert isinstance(clone, RegionClassifier)
    assert (clone.object_labels, clone.builder) == (LABELS, "GoogLeNet")


def own_network(dtype=None):
    images = keras.Input(IMAGES.shape[1:])
    x = MLPConv((3, 3), batch_norm=True, dtype=dtype, name="first")(images)
    x = AuxiliaryHead(2, filters=2, units=2, batch_norm=True, name="aux")(x)
    x = MLPConv((3, 2), batch_norm=True, name="second")(x)
    return Classifier(images, keras.layers.GlobalAveragePooling2D()(x))


def parts(model):
    return {layer.name: layer for layer in weighted_layers(model)}


def reloaded(model, folder):
    model.save(folder / "model.keras")
    return keras.models.load_model(folder / "model.keras")


def cloned(model, _):
    clone = keras.models.clone_model(model)
    clone.set_weights(model.get_weights())
    return clone


@pytest.mark.parametrize("copy_of", [reloaded, cloned, lambda model, _: as_float32(model)])
def test_frozen_and_thawed_parts_stay_so_in_a_copy(copy_of, tmp_path):
    model, random = own_network("mixed_bfloat16"), np.random.default_rng(0)
    model.set_weights([random.uniform(size=weight.shape) for weight in model.weights])
    model.get_layer("second").trainable = False
    for name in ("first_conv_bn", "first_mlp1", "aux_fc", "second_conv_bn"):
        parts(model)[name].trainable ^= True

    copy = copy_of(model, tmp_path)
    assert copy is not model
    assert {name for name, part in parts(copy).items() if not part.trainable} == {
        *("first_conv_bn", "first_mlp1", "aux_fc", "second_conv", "second_mlp1", "second_mlp1_bn")
    }
    assert [w.trainable for w in copy.weights] == [w.trainable for w in model.weights]
    np.testing.assert_equal(
        *({name: part.get_weights() for name, part in parts(m).items()} for m in (copy, model))
    )
    copy.trainable = False  # Keras skips an assignment that does not change the model's own flag.
    copy.trainable = True
    assert len(copy.trainable_weights) == len(own_network().trainable_weights)


def test_a_config_names_parts_only_while_they_differ_from_their_layer():
    layer = MLPConv((2,), batch_norm=True)
    before = layer.get_config()
    layer.build(IMAGES.shape)
    freeze_batch_norm(layer)
    renamed = with_config(with_config(layer), name="other")
    renamed.build(IMAGES.shape)
    assert [weight.name for weight in renamed.trainable_weights] == ["kernel"]
    freeze_batch_norm(layer, frozen=False)
    assert layer.get_config() == before


@pytest.mark.filterwarnings("ignore:Gradients do not exist")
def test_training_leaves_frozen_batch_norm_as_it_was(tmp_path):
    keras.utils.set_random_seed(0)
    freeze_batch_norm(model := own_network())
    loaded = reloaded(model, tmp_path)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    loaded.compile("sgd", loss, run_eagerly=True)
    loaded.train_on_batch(IMAGES, np.array([0, 1, 0, 1]))
    changed = {
        name
        for name, part in parts(loaded).items()
        if not all(map(np.array_equal, part.get_weights(), parts(model)[name].get_weights()))
    }
    assert "first_conv" in changed
    assert not any(name.endswith("_bn") for name in changed)
