"""`weights=` with the files that Keras writes."""

import shutil
import zipfile

import h5py
import numpy as np
import pytest

from nin_keras import NIN, GoogLeNet, InputError, Labels, PlainCNN
from nin_keras.models import load_classifier
from nin_keras.models.sublayers import weighted_layers
from nin_keras.resizing import ResizeRule

TINY = {"width": 0.1, "batch_norm": True}
IMAGES = np.random.default_rng(0).uniform(0, 255, (2, 16, 16, 3))


def trained(model):
    rng = np.random.default_rng(1)
    model.set_weights([w + rng.uniform(0.01, 0.1, w.shape) for w in model.get_weights()])
    return model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("weights")


@pytest.fixture(scope="module")
def original(folder):
    labels = Labels(("n1", "n2"), ("a", "b"))
    model = trained(NIN(labels=labels, input_shape=(16, 16, 3), crop_fraction=0.9, **TINY))
    model.compile("adam", "sparse_categorical_crossentropy")
    model.optimizer.build(model.trainable_variables)
    model.save(folder / "nin.keras")
    model.save_weights(folder / "nin.weights.h5")
    return model


def changed_layers(model, original):
    before = {layer.name: layer.get_weights() for layer in weighted_layers(original)}
    return {
        layer.name
        for layer in weighted_layers(model)
        if not all(map(np.array_equal, layer.get_weights(), before[layer.name]))
    }


@pytest.mark.parametrize("name", ["nin.keras", "nin.weights.h5"])
def test_a_file_brings_its_classes_and_size(name, original, folder):
    model = NIN(weights=folder / name, **TINY)
    assert (model.labels.names, model.resize_rule) == (("a", "b"), ResizeRule(16, 16, 0.9))
    np.testing.assert_array_equal(model(IMAGES), original(IMAGES))


@pytest.mark.parametrize("name", ["model.bin", "MODEL.KERAS", "model.h5"])
def test_a_file_is_recognised_by_its_contents(name, original, folder, tmp_path):
    path = shutil.copy(folder / "nin.keras", tmp_path / name)
    models = [load_classifier(path), NIN(weights=path, **TINY)]
    models.append(NIN(weights=shutil.copy(folder / "nin.weights.h5", path), **TINY))
    for model in models:
        np.testing.assert_array_equal(model(IMAGES), original(IMAGES))


@pytest.mark.parametrize(
    ("arguments", "new"),
    [
        ({"include_top": False}, set()),
        ({"input_shape": (40, 30, 3), "labels": ["a", "b"]}, set()),
        ({"labels": ["n1", "n2"]}, set()),
        ({"classes": 5}, {"head_classifier"}),
        ({"labels": ["c", "d"]}, {"head_classifier"}),
    ],
)
def test_only_a_top_for_other_classes_is_reinitialised(arguments, new, original, folder):
    model = NIN(weights=folder / "nin.weights.h5", **TINY, **arguments)
    assert changed_layers(model, original) == new
    assert model.has_new_top == (bool(new) or "include_top" in arguments)


def test_a_cut_gets_a_new_top_even_where_the_old_one_would_fit(tmp_path):
    # At this width every branch has one channel.
    arguments = {"width": 0.001, "input_shape": (16, 16, 3), "classes": 2}
    whole = trained(GoogLeNet(last_module="3b", aux_heads="3a", **arguments))
    whole.save_weights(tmp_path / "net.weights.h5")
    cut = GoogLeNet(weights=tmp_path / "net.weights.h5", last_module="3a", **arguments)
    assert cut.top_variables[0].shape == whole.top_variables[0].shape
    assert changed_layers(cut, whole) == {"classifier"}


@pytest.mark.parametrize(
    ("builder", "arguments", "message"),
    [
        (PlainCNN, TINY, "holds a NIN, not a PlainCNN"),
        (NIN, {"width": 0.1}, "made with batch_norm=True"),
        (NIN, TINY | {"normalization": "gcn"}, "made with normalization=None"),
        (NIN, TINY | {"variant": "svhn"}, "the layer 'block1_conv' needs"),
        (NIN, TINY | {"head": "dense"}, "random answers"),
    ],
)
def test_another_networks_file_is_refused(builder, arguments, message, original, folder):
    with pytest.raises(InputError, match=message):
        builder(weights=folder / "nin.weights.h5", **arguments)


def test_a_missing_unknown_or_truncated_file_is_named(original, folder, tmp_path):
    half = (folder / "nin.weights.h5").read_bytes()[:20_000]
    with pytest.raises(InputError, match=r"gone\.keras.* not a file"):
        NIN(weights=tmp_path / "gone.keras")
    (tmp_path / "net.weights.h5").write_bytes(half)
    with zipfile.ZipFile(tmp_path / "net.pth", "w") as pytorchs:
        pytorchs.writestr("net/data.pkl", b"")
    for name, cause in (("net.pth", "unknown kind"), ("net.weights.h5", "cannot be read")):
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            NIN(weights=tmp_path / name)


def test_a_file_that_refers_to_another_is_refused(tmp_path):
    (tmp_path / "other").write_bytes(bytes(16))
    with h5py.File(tmp_path / "net.weights.h5", "w") as file:
        layer = file.create_group("vars")
        layer.attrs["name"] = "block1_conv"
        layer.create_dataset("0", (4,), "float32", external=[(str(tmp_path / "other"), 0, 16)])
    with pytest.raises(InputError, match="refers to other files"):
        NIN(weights=tmp_path / "net.weights.h5")


def test_weights_of_a_cut_network_name_the_cut(tmp_path):
    arguments = {"width": 0.1, "input_shape": (16, 16, 3), "classes": 2}
    GoogLeNet(last_module="3a", **arguments).save_weights(tmp_path / "cut.weights.h5")
    with pytest.raises(InputError, match="`last_module=3a`"):
        GoogLeNet(last_module="3b", weights=tmp_path / "cut.weights.h5", **arguments)
