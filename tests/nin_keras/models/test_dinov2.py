"""DINOv2 against its formulas and a reference's answers. As a script, it checks a back end."""

import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.special import erf, softmax

from nin_keras import DINOv2, InputError, MobileNetV4
from nin_keras.layers import TokenNormalization
from nin_keras.layers.tokens import bicubic_weights
from nin_keras.models import as_float32, cost_table, with_class_maps
from nin_keras.models.parts import top_features, wiring_of
from nin_keras.models.restore import stored_network
from tests.nin_keras.weights.conftest import dinov2_arrays, dinov2_file, tiny_dinov2  # noqa: F401
from tests.nin_keras.weights.test_timm import pattern

SHAPE = (42, 70, 3)
IMAGES = np.random.default_rng(0).uniform(0, 255, (2, *SHAPE)).astype("float32")
# Every 96th of the pooled values that transformers 5.27.1 gives for `pattern()`'s top 168 rows.
REFERENCE = (-1.57654, 0.49023, 3.24793, -6.41939, -0.9023, 0.39347, 3.59379, -3.14662)
tiny = pytest.mark.usefixtures("tiny_dinov2")


def features(**options):
    return DINOv2(weights="lvd142m", include_top=False, **{"pooling": "token"} | options)


@pytest.mark.download
def test_the_downloaded_weights_give_the_reference_implementations_features():
    found = features(input_shape=(168, 224, 3))(pattern()[:, :168])
    np.testing.assert_allclose(found[0, ::96], REFERENCE, rtol=0, atol=1e-4)


def from_the_formulas(arrays, images):
    """Returns the last tokens, straight from the file's arrays and in float64."""
    torch = pytest.importorskip("torch")

    def linear(x, name):
        weight = arrays[f"{name}.weight"]
        return x @ weight.reshape(len(weight), -1).T + arrays[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * arrays[f"{name}.weight"] + arrays[f"{name}.bias"]

    count, rows, columns = len(images), images.shape[1] // 14, images.shape[2] // 14
    x = (images.astype(float) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    x = x.reshape(count, rows, 14, columns, 14, 3).transpose(0, 1, 3, 5, 2, 4)
    x = linear(x.reshape(count, rows * columns, -1), "embeddings.patch_embeddings.projection")
    first, *others = arrays["embeddings.position_embeddings"][0]
    grid = torch.tensor(np.transpose(others).reshape(1, -1, 37, 37))
    grid = torch.nn.functional.interpolate(grid, (rows, columns), mode="bicubic")
    x = x + grid.flatten(2).numpy().swapaxes(1, 2)
    x = np.concatenate([(arrays["embeddings.cls_token"] + first).repeat(count, 0), x], 1)
    for block in ("encoder.layer.0", "encoder.layer.1"):
        y = norm(x, f"{block}.norm1")
        parts = (linear(y, f"{block}.attention.attention.{n}") for n in ("query", "key", "value"))
        heads = zip(*(np.split(part, 2, -1) for part in parts), strict=True)
        y = np.concatenate([softmax(q @ k.swapaxes(1, 2) / 8, -1) @ v for q, k, v in heads], -1)
        y = linear(y, f"{block}.attention.output.dense")
        x = x + y * arrays[f"{block}.layer_scale1.lambda1"]
        y = linear(norm(x, f"{block}.norm2"), f"{block}.mlp.fc1")
        y = linear(y * (1 + erf(y / np.sqrt(2))) / 2, f"{block}.mlp.fc2")
        x = x + y * arrays[f"{block}.layer_scale2.lambda1"]
    return norm(x, "layernorm")


@tiny
def test_the_features_are_those_of_the_formulas(dinov2_arrays):  # noqa: F811
    tokens = from_the_formulas(dinov2_arrays, IMAGES)
    pooled = np.hstack([tokens[:, 0], tokens[:, 1:].mean(1)])
    np.testing.assert_allclose(features(input_shape=SHAPE)(IMAGES), pooled, atol=2e-5)
    maps = features(input_shape=SHAPE, pooling=None)(IMAGES)
    np.testing.assert_allclose(maps, tokens[:, 1:].reshape(2, 3, 5, -1), atol=2e-5)


def test_positions_are_resized_as_pytorch_does():
    torch = pytest.importorskip("torch")
    for source, target in [(37, 37), (37, 1), *np.random.default_rng(0).integers(1, 60, (30, 2))]:
        units = torch.eye(source)[None, :, None]
        resized = torch.nn.functional.interpolate(units, (1, target), mode="bicubic")[0, :, 0]
        np.testing.assert_allclose(bicubic_weights(source, target), resized.T, atol=2e-5)


@pytest.mark.parametrize("size", [0, 1e-3, 1, 1e4])
def test_normalisation_is_right_in_float16_at_any_size(size):
    x = (np.random.default_rng(0).normal(0, size, (1, 3, 8))).astype("float16")
    layer = TokenNormalization(dtype="float16")
    layer.build(x.shape)
    exact = x.astype(float) - x.mean(-1, float, keepdims=True)
    exact /= np.sqrt(exact.var(-1, keepdims=True) + 1e-6)
    np.testing.assert_allclose(layer.normalize(keras.ops.array(x)), exact, atol=0.01)


@tiny
def test_mixed_precision_gives_nearly_the_same_features():
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        mixed = features(input_shape=SHAPE)
    finally:
        keras.config.set_dtype_policy("float32")
    assert 0 < np.abs(mixed(IMAGES) - as_float32(mixed)(IMAGES)).max() < 0.1


@tiny
@pytest.mark.parametrize("file", ["net.keras", "net.weights.h5"])
def test_it_comes_back_from_its_file_at_any_size(file, tmp_path):
    model, path = DINOv2(weights="lvd142m", classes=3, input_shape=(28, 28, 3)), tmp_path / file
    model.save(path) if file.endswith(".keras") else model.save_weights(path)
    again = DINOv2(weights=path, input_shape=SHAPE)
    assert (stored_network(path).arch, again.has_new_top) == ("dinov2", False)
    assert wiring_of(again).pyramid[14].shape == (None, 3, 5, 128)
    below_top = keras.Model(again.input, top_features(again))
    np.testing.assert_array_equal(below_top(IMAGES), features(input_shape=SHAPE)(IMAGES))
    np.testing.assert_array_equal(again.top_variables[0], model.top_variables[0])


@tiny
def test_its_cost_includes_attention():
    block = 16 * 12 * 128**2 + 2 * 16**2 * 128
    table = cost_table(features(input_shape=SHAPE))
    assert table.multiply_adds == 15 * 14 * 14 * 3 * 128 + 2 * block


@tiny
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_shape": (168, 96, 3)}, "multiple of 14, and 96 is not. Use 84 or 98"),
        ({"input_shape": (8, 8, 3)}, "Use 14 or 28"),
        ({"input_shape": (None, None, 3)}, "fixed input size"),
        ({"width": 0.5}, "`width`"),
        ({"batch_norm": True}, "`batch_norm`"),
        ({"head": "dense"}, "`head`"),
        ({"weights": "imagenet"}, "lvd142m"),
        ({"weights": "lvd142m"}, "give `classes`"),
    ],
)
def test_what_it_cannot_be_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        DINOv2(**options)


@tiny
def test_it_has_no_class_maps():
    with pytest.raises(InputError, match="class token"):
        with_class_maps(DINOv2(input_shape=SHAPE))


@tiny
def test_other_networks_files_are_refused(dinov2_arrays, dinov2_file, tmp_path):  # noqa: F811
    with pytest.raises(InputError, match="another network's"):
        MobileNetV4(weights=dinov2_file)
    path = tmp_path / "other.safetensors"
    for lost, message in (("cls_token", "another network's"), (".1.", "does not fit")):
        save_file({name: x for name, x in dinov2_arrays.items() if lost not in name}, path)
        with pytest.raises(InputError, match=message):
            DINOv2(weights=path, classes=2)


@tiny
@pytest.mark.slow
@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_other_back_ends_agree_with_tensorflow_and_train(backend, tmp_path):
    pytest.importorskip(backend)
    model = DINOv2(weights="lvd142m", classes=3, input_shape=SHAPE)
    model.save(tmp_path / "model.keras")
    np.save(tmp_path / "expected.npy", model(IMAGES))
    root = Path(__file__).parents[3]
    environment = os.environ | {"KERAS_BACKEND": backend, "PYTHONPATH": str(root)}
    environment["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # Compiling takes longer than running.
    line = [sys.executable, __file__, tmp_path]
    done = subprocess.run(line, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


def check_back_end(folder):
    model = keras.models.load_model(folder / "model.keras")
    expected = np.load(folder / "expected.npy")
    np.testing.assert_allclose(model.predict_on_batch(IMAGES), expected, atol=1e-5)
    model.compile(keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy")
    before = [weight.numpy().copy() for weight in model.weights]
    model.train_on_batch(IMAGES, np.arange(2))
    for weight, start in zip(model.weights, before, strict=True):
        assert 0 < np.abs(weight.numpy() - start).max() < np.inf, weight.path


if __name__ == "__main__":
    check_back_end(Path(sys.argv[1]))
