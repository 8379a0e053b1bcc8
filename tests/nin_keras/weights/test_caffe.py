from itertools import pairwise

import keras
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from nin_keras import NIN, GoogLeNet, InputError
from nin_keras.layers.auxiliary_head import collecting_logits
from nin_keras.models.sublayers import weighted_layers
from nin_keras.weights.caffe import read_caffemodel

BGR_MEAN = (104, 117, 123)
CAFFE_LAYERS = {
    "pool1_3x3_s2": "pool1",
    "pool1_norm1": "norm1",
    "conv2_norm2": "norm2",
    "pool2_3x3_s2": "pool2",
    "pool3_3x3_s2": "pool3",
    "pool4_3x3_s2": "pool4",
    "pool5_7x7_s1": "pool5",
    "loss3_classifier": "classifier",
    "prob": "probabilities",
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.caffemodel"


def test_every_activation_matches_caffes(reference_data):
    """Prints the errors under `pytest -s`."""
    caffe = dict(np.load(reference_data / "bvlc_googlenet_activations.npz"))
    image = (caffe.pop("input_bgr_minus_mean") + BGR_MEAN)[..., ::-1]
    model = GoogLeNet(weights=reference_data / "bvlc_googlenet.caffemodel", input_shape=image.shape)
    layers = {key: CAFFE_LAYERS.get(key, key.removesuffix("_output")) for key in caffe}
    outputs = {key: model.get_layer(name).output for key, name in layers.items()}
    ours = keras.Model(model.input, outputs)(np.stack([image, image]))
    errors = {key: np.abs(ours[key].numpy()[0] - caffe[key]).max() for key in caffe}
    shares = [error / np.abs(caffe[key]).max() for key, error in errors.items()]
    print(f"{len(shares)} activations: {max(shares):.1e}; probabilities: {errors['prob']:.1e}")
    assert len(shares) == 18
    assert max(shares) < 1e-4
    assert errors["prob"] < 1e-5
    assert model.labels.names[np.argmax(ours["prob"][0])] == "espresso"


@pytest.mark.parametrize("layout", ["v1", "current"])
def test_a_file_with_heads_computes_as_caffe_would(layout, blobs, encode, path):
    path.write_bytes(encode(blobs, layout))
    model = GoogLeNet(weights=str(path), aux_heads=True)
    rng = np.random.default_rng(0)

    images = rng.uniform(0, 255, (2, 224, 224, 3))
    stem = keras.Model(model.input, model.get_layer("conv1").output)
    corner = np.pad(images[0, :4, :4, ::-1] - BGR_MEAN, [(3, 0), (3, 0), (0, 0)])
    kernel, bias = blobs["conv1/7x7_s2"]
    expected = np.maximum(np.einsum("ocij,ijc->o", kernel, corner) + bias, 0)
    np.testing.assert_allclose(stem(images)[0, 0, 0], expected, atol=1e-3)

    for theirs, ours in (("loss1", "aux_4a"), ("loss2", "aux_4d")):
        head = model.get_layer(ours)
        [dropout] = [part for part in head.parts if isinstance(part, keras.layers.Dropout)]
        dropout.rate = 0.0
        maps = rng.normal(size=(2, *head.input.shape[1:])).astype("float32")
        with collecting_logits() as collected:
            head(maps, training=True)
        np.testing.assert_allclose(collected[0][1][0], caffe_head(maps[0], blobs, theirs), 0, 1e-4)

    kernel, bias = model.get_layer("classifier").get_weights()
    np.testing.assert_array_equal(kernel.T, blobs["loss3/classifier"][0])
    np.testing.assert_array_equal(bias, blobs["loss3/classifier"][1])


def caffe_head(maps, blobs, loss):
    conv, hidden, top = (blobs[f"{loss}/{part}"] for part in ("conv", "fc", "classifier"))
    pooled = sliding_window_view(maps, (5, 5), axis=(0, 1))[::3, ::3].mean((-1, -2))
    channels_first = np.einsum("oc,hwc->ohw", conv[0][:, :, 0, 0], pooled) + conv[1][:, None, None]
    features = np.maximum(hidden[0] @ np.maximum(channels_first, 0).ravel() + hidden[1], 0)
    return top[0] @ features + top[1]


@pytest.mark.parametrize(
    ("layout", "arguments", "new"),
    [
        ("v1", {"include_top": False, "input_shape": (None, None, 3)}, set()),
        ("current", {"input_shape": (96, 130, 3), "classes": 5}, {"classifier"}),
        # 4e and 5a are equally wide, and 5b's top fits neither.
        ("v1", {"last_module": "4e"}, {"classifier"}),
        (
            "current",
            {"last_module": "4b", "aux_heads": True, "classes": 2},
            {"classifier", "aux_4a_conv", "aux_4a_fc", "aux_4a_classifier"},
        ),
    ],
)
def test_a_file_without_heads_fills_any_cut_and_size(
    layout, arguments, new, headless_blobs, encode, path
):
    (path := path.with_suffix(".bin")).write_bytes(encode(headless_blobs, layout))
    model = GoogLeNet(weights=path, **arguments)
    layers = {layer.name: layer.get_weights() for layer in weighted_layers(model)}
    assert {name for name, (_, bias) in layers.items() if not bias.any()} == new
    modules = [name for name in layers if name.startswith("inception")]
    assert f"inception_{arguments.get('last_module', '5b')}_pool_proj" == max(modules)
    for name in modules:
        kernel, bias = headless_blobs[f"{name[:12]}/{name[13:]}"]
        np.testing.assert_array_equal(layers[name][0], kernel.transpose(2, 3, 1, 0))
        np.testing.assert_array_equal(layers[name][1], bias)
    assert "tench" not in model.labels.names


@pytest.mark.parametrize("layout", ["v1", "current"])
def test_a_file_cut_anywhere_names_the_layer_where_it_ends(layout, blobs, encode, path):
    names = list(blobs)[:6]
    whole = encode({name: blobs[name] for name in names}, layout)
    ends = [len(encode({name: blobs[name] for name in names[:n]}, layout)) for n in range(1, 7)]
    for index, (start, end) in enumerate(pairwise(ends)):
        path.write_bytes(whole[: (start + end) // 2])
        with pytest.raises(InputError, match=f"after the layer '{names[index]}.*cut short"):
            GoogLeNet(weights=path)
        path.write_bytes(whole[:start])
        with pytest.raises(InputError, match=f"no weights for the layer '{names[index + 1]}'"):
            GoogLeNet(weights=path)


def test_another_network_is_refused_by_its_first_odd_layer(headless_blobs, encode, path):
    alexnet = {"conv1": [np.ones((96, 3, 11, 11), "float32"), np.ones(96, "float32")]}
    path.write_bytes(encode(alexnet))
    with pytest.raises(InputError, match=r"'conv1/7x7_s2'.*another network's"):
        GoogLeNet(weights=path)

    kernel, bias = headless_blobs["inception_3a/5x5"]
    path.write_bytes(encode(headless_blobs | {"inception_3a/5x5": [kernel[..., :3, :3], bias]}))
    with pytest.raises(InputError, match=r"'inception_3a/5x5' needs.*\(5, 5, 16, 32\)"):
        GoogLeNet(weights=path, last_module="3a")

    path.write_bytes(encode({"conv1/7x7_s2": headless_blobs["conv1/7x7_s2"][:1]}))
    with pytest.raises(InputError, match=r"another network's: its layer 'conv1/7x7_s2'"):
        GoogLeNet(weights=path)


def test_a_layer_that_diverged_is_named(encode, path):
    path.write_bytes(encode({"fc6": [np.array([1, np.nan], "float32")]}))
    with pytest.raises(InputError, match=r"'fc6'.*finite"):
        read_caffemodel(path)


@pytest.mark.parametrize(
    "content",
    [b"", b"<!DOCTYPE html><title>404</title>", b"version https://git-lfs", b'name: "GoogleNet"'],
)
def test_what_a_failed_download_leaves_is_refused(content, path):
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"net\.caffemodel.*layer.*cut short"):
        GoogLeNet(weights=path)


@pytest.mark.parametrize(
    ("builder", "arguments", "message"),
    [
        (GoogLeNet, {"batch_norm": True}, "batch_norm=False"),
        (GoogLeNet, {"width": 0.5}, "width=1"),
        (GoogLeNet, {"normalization": "gcn"}, "normalization=None"),
        (GoogLeNet, {"input_shape": (224, 224, 1)}, "RGB"),
        (NIN, {}, "GoogLeNet's, not NIN's"),
    ],
)
def test_options_that_would_spoil_the_weights_are_refused(builder, arguments, message, path):
    path.touch()
    with pytest.raises(InputError, match=message):
        builder(weights=path, **arguments)
