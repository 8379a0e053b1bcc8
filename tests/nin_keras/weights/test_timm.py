"""MobileNetV4's published weights: the file's format, the hub, and timm's own answers."""

import hashlib
import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

from nin_keras import GoogLeNet, InputError, MobileNetV4
from nin_keras.files import cache_folder
from nin_keras.models.backbones.mobilenet_v4 import TIMM

# What timm 1.0.32 gives for `pattern()`: its five likeliest classes and their probabilities.
TIMM_ANSWERS = {858: 0.302166, 854: 0.054661, 110: 0.054488, 646: 0.020589, 794: 0.017498}


def pattern():
    rows, columns, channels = np.mgrid[:224, :224, :3]
    waves = np.sin(rows / (5 + channels) + np.cos(columns / 11) * (2 + channels))
    return np.rint(127.5 + 127.5 * waves)[None].repeat(2, 0).astype("float32")


@pytest.mark.download
def test_the_downloaded_weights_give_timms_answers():
    model = MobileNetV4(weights="imagenet")
    probabilities = model(pattern())[0].numpy()
    np.testing.assert_allclose(probabilities[[*TIMM_ANSWERS]], [*TIMM_ANSWERS.values()], atol=1e-5)
    assert (model.labels.names[1], model.crop_fraction) == ("goldfish", 0.875)


def test_a_local_file_of_any_name_loads_cut(timm_arrays, timm_file, tmp_path):
    path = shutil.copy(timm_file, tmp_path / "model.bin")
    model = MobileNetV4(weights=path, last_module="4a", classes=2)
    start = next(p for p in model.get_layer("block_4a").parts if p.name == "block_4a_start")
    theirs = timm_arrays["blocks.2.0.dw_start.conv.weight"]
    assert start.kernel[1, 4, 7, 0] == theirs[7, 0, 1, 4]
    assert model.has_new_top


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"conv_stem.weight": None}, "conv_stem.weight"),
        ({"blocks.2.0.dw_mid.conv.weight": None}, "block_4a_middle"),
        ({"conv_stem.weight": np.zeros((16, 3, 3, 3), "float32")}, "'conv_stem' needs"),
        ({"conv_stem.weight": np.zeros(3, "float32")}, "another network's"),
    ],
)
def test_another_networks_file_is_refused(timm_arrays, tmp_path, change, message):
    arrays = {name: array for name, array in (timm_arrays | change).items() if array is not None}
    save_file(arrays, path := tmp_path / "other.safetensors")
    with pytest.raises(InputError, match=message):
        MobileNetV4(weights=path, last_module="4a", classes=2)


def test_a_file_that_is_cut_short_is_refused(timm_file, tmp_path):
    (path := tmp_path / "cut.safetensors").write_bytes(timm_file.read_bytes()[:-9])
    with pytest.raises(InputError, match="cannot be read"):
        MobileNetV4(weights=path)


def test_the_weights_are_for_one_network_only(timm_file):
    with pytest.raises(InputError, match="`arch=mobilenet_v4`"):
        GoogLeNet(weights=timm_file)
    with pytest.raises(InputError, match="batch_norm=True"):
        MobileNetV4(weights="imagenet", batch_norm=False)


def test_offline_the_error_says_what_to_fetch_and_doing_so_works(monkeypatch, tmp_path):
    monkeypatch.setenv("NIN_KERAS_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setitem(vars(TIMM.file), "sha256", hashlib.sha256(b"weights").hexdigest())
    path = cache_folder() / "weights/mobilenetv4_conv_small.e2400_r224_in1k.safetensors"
    with pytest.raises(InputError) as refusal:
        TIMM.path()
    assert f"/resolve/{TIMM.file.revision}/model.safetensors" in str(refusal.value)
    assert str(path) in str(refusal.value)
    path.parent.mkdir()
    path.write_bytes(b"weights")
    assert TIMM.path() == path
    path.write_bytes(b"other")
    with pytest.raises(InputError, match="damaged or is another file"):
        TIMM.path()
