"""What every layer promises. Run as a script, it checks the back end that KERAS_BACKEND names."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import ops

import nin_keras
from nin_keras import InputError, layers
from nin_keras.layers.composite import Composite

ARGUMENTS = {
    "AuxiliaryHead": {"classes": 3, "filters": 8, "units": 9, "loss_weight": 0.5, "dropout": 0.1},
    "GlobalAveragePoolingHead": {"classes": 3, "relu": True},
    "GlobalContrastNormalization": {"norm": 20.0},
    "Inception": {
        "filters_1x1": 2,
        "filters_3x3": (3, 4),
        "filters_5x5": (2, 3),
        "filters_pool": 1,
        "batch_norm": True,
        "activation": "silu",
    },
    "LocalContrastNormalization": {"kernel_size": 5, "sigma": 1.5},
    "LocalResponseNormalization": {"depth_radius": 1, "alpha": 0.01},
    "MLPConv": {"filters": (5, 4, 3), "kernel_size": (3, 2), "strides": 2, "padding": "valid"},
    "MaxoutConv": {"filters": 3, "kernel_size": 2, "pieces": 3},
    # PyTorch cannot train even a stock 5×5 Conv2D of one filter in half precision on some CPUs.
    "NaiveInception": {"filters_1x1": 4, "filters_3x3": 3, "filters_5x5": 2},
    "UniversalInvertedBottleneck": {
        "filters": 5,
        "expansion": 2,
        "start_kernel": 3,
        "middle_kernel": 5,
        "strides": 2,
        "epsilon": 1e-5,
    },
    "ZCAWhitening": {"epsilon": 0.5},
}
# Large enough that a sum of squares overflows float16.
IMAGES = np.random.default_rng(0).uniform(0, 255, (4, 7, 6, 4)).astype("float32")
every_layer = pytest.mark.parametrize("name", layers.__all__)


def make(name, **options):
    layer = getattr(layers, name)(**ARGUMENTS[name], **options)
    if name == "ZCAWhitening":
        layer.adapt(np.random.default_rng(1).uniform(0, 255, (400, 7, 6, 4)))
    return layer


def assert_close(actual, expected, share):
    actual = ops.convert_to_numpy(ops.cast(actual, "float32"))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=share * np.abs(expected).max())


@every_layer
def test_output_shape_is_the_declared_one(name):
    layer = make(name)
    outputs = layer(IMAGES)
    assert layer.compute_output_shape(IMAGES.shape) == outputs.shape
    assert layer(keras.Input(IMAGES.shape[1:])).shape == (None, *outputs.shape[1:])


@every_layer
def test_config_keeps_every_argument(name):
    config = json.loads(json.dumps(make(name).get_config()))
    again = json.loads(json.dumps(getattr(layers, name).from_config(config).get_config()))
    assert again == config
    for argument, value in ARGUMENTS[name].items():
        np.testing.assert_array_equal(config[argument], value)


@every_layer
def test_saves_and_loads_in_safe_mode(name, tmp_path):
    model = keras.Sequential([keras.Input(IMAGES.shape[1:]), make(name)])
    model.save(tmp_path / "layer.keras")
    loaded = keras.models.load_model(tmp_path / "layer.keras", safe_mode=True)
    np.testing.assert_array_equal(loaded(IMAGES), model(IMAGES))


@every_layer
@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_mixed_precision_keeps_float32_weights_and_the_result(name, half):
    exact, mixed = make(name), make(name, dtype=f"mixed_{half}")
    expected = exact(IMAGES).numpy()
    mixed(IMAGES)
    mixed.set_weights(exact.get_weights())
    assert mixed(IMAGES).dtype == half
    assert all(weight.dtype == "float32" for weight in mixed.weights)
    assert_close(mixed(IMAGES), expected, 0.05)


@every_layer
def test_refuses_what_is_not_a_batch_of_images(name):
    with pytest.raises(ValueError, match=r"ndim|shape"):
        make(name)(IMAGES[0, 0])


@pytest.mark.parametrize(
    ("build", "argument"),
    [
        (lambda: layers.MLPConv(()), "filters"),
        (lambda: layers.MLPConv(8), "filters"),
        (lambda: layers.MLPConv((8, 0)), r"filters\[1\]"),
        (lambda: layers.MLPConv((8,), kernel_size=2.5), "kernel_size"),
        (lambda: layers.MLPConv((8,), padding="full"), "padding"),
        (lambda: layers.MLPConv((8,), batch_norm="yes"), "batch_norm"),
        (lambda: layers.MLPConv((8,), activation="rleu"), "`activation`.*'rleu'"),
        (lambda: layers.Inception(1, (1, 1, 1), (1, 1), 1), "filters_3x3"),
        (lambda: layers.MaxoutConv(8, pieces=1), "pieces"),
        (lambda: layers.GlobalAveragePoolingHead(relu=True), "classes"),
        (lambda: layers.LocalContrastNormalization(kernel_size=4), "odd"),
        (lambda: layers.UniversalInvertedBottleneck(8, middle_kernel=4), "odd"),
        (lambda: layers.UniversalInvertedBottleneck(8, middle_kernel=None, strides=2), "strides"),
        (lambda: layers.ZCAWhitening(epsilon=0), "epsilon"),
    ],
)
def test_a_bad_argument_is_named(build, argument):
    with pytest.raises(InputError, match=argument):
        build()


@keras.saving.register_keras_serializable("tests")
def doubled(x):
    return 2 * x


@pytest.mark.parametrize("activation", [None, doubled])
def test_an_activation_is_saved_unless_it_is_the_default(activation, tmp_path):
    assert "activation" not in make("MLPConv", activation=keras.activations.relu).get_config()
    model = keras.Sequential(
        [keras.Input(IMAGES.shape[1:]), make("MLPConv", activation=activation)]
    )
    model.save(tmp_path / "layer.keras")
    loaded = keras.models.load_model(tmp_path / "layer.keras", safe_mode=True)
    np.testing.assert_array_equal(loaded(IMAGES), model(IMAGES))


def test_an_activation_in_python_is_never_run_from_a_file(tmp_path):
    layer = make("MLPConv", activation=lambda x: x)
    with pytest.warns(UserWarning, match="lambda"):
        keras.Sequential([keras.Input(IMAGES.shape[1:]), layer]).save(tmp_path / "layer.keras")
    with pytest.raises(InputError, match="no Python code"):
        nin_keras.models.load_classifier(tmp_path / "layer.keras")


def test_kernels_of_one_shape_start_different_and_all_are_regularized():
    layer = layers.MLPConv((4, 4, 4), 1, kernel_regularizer=keras.regularizers.L2(1.0))
    layer(IMAGES)
    kernels = layer.get_weights()[::2]
    assert not np.array_equal(kernels[1], kernels[2])
    assert float(sum(layer.losses)) == pytest.approx(sum(np.sum(k**2) for k in kernels))


@pytest.mark.parametrize("frozen_from_the_start", [True, False])
def test_freezing_reaches_the_parts(frozen_from_the_start):
    layer = make("Inception", trainable=not frozen_from_the_start)
    layer(IMAGES)
    layer.trainable = False
    before = layer.get_weights()
    layer(IMAGES, training=True)
    assert not layer.trainable_weights
    assert all(map(np.array_equal, before, layer.get_weights()))


def with_random_kernels(connect, **options):
    """Its config starts kernels at zero, or JAX would compile a generator for each one it loads."""
    zeros = {"kernel_initializer": "zeros"}
    parts = {
        name: make(name, **options, **zeros if issubclass(getattr(layers, name), Composite) else {})
        for name in layers.__all__
    }
    model, rng = connect(keras.Input(IMAGES.shape[1:]), parts), np.random.default_rng(0)
    for kernel in kernels_of(model):
        kernel.assign(rng.normal(0.1, 1, kernel.shape) / np.sqrt(np.prod(kernel.shape[:-1])))
    return model


def kernels_of(model):
    return [weight for weight in model.weights if weight.name == "kernel"]


def side_by_side(images, parts):
    return keras.Model(images, [layer(images) for layer in parts.values()])


def in_line(images, parts):
    last = ["Inception", "AuxiliaryHead", "MLPConv", "GlobalAveragePoolingHead"]
    x = images
    for name in ["ZCAWhitening", *sorted(parts.keys() - {"ZCAWhitening", *last}), *last]:
        x = parts[name](x)
    return nin_keras.Classifier(images, keras.layers.Softmax()(x))


@pytest.fixture(scope="module")
def saved_by_tensorflow(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("models"), with_random_kernels(side_by_side)
    model.save(folder / "layers.keras")
    np.savez(folder / "expected.npz", *model(IMAGES))
    with_random_kernels(in_line, dtype="mixed_bfloat16").save(folder / "classifier.keras")
    return folder


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_other_back_ends_agree_with_tensorflow_and_train(backend, saved_by_tensorflow):
    if not importlib.util.find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    root = Path(nin_keras.__file__).parent.parent
    environment = os.environ | {"KERAS_BACKEND": backend, "PYTHONPATH": str(root)}
    environment["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # Compiling takes longer than running.
    line = [sys.executable, __file__, saved_by_tensorflow]
    done = subprocess.run(line, env=environment, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr
    trained = keras.models.load_model(saved_by_tensorflow / f"{backend}.keras")
    assert trained.optimizer.iterations == 1


def check_back_end(folder):
    keras.utils.set_random_seed(0)
    model = keras.models.load_model(folder / "layers.keras")
    expected = np.load(folder / "expected.npz").values()
    for actual, wanted in zip(model.predict_on_batch(IMAGES), expected, strict=True):
        assert_close(actual, wanted, 1e-4)

    model = keras.models.load_model(folder / "classifier.keras")
    model.compile(keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy")
    before = [kernel.numpy().copy() for kernel in kernels_of(model)]
    model.fit(IMAGES, np.arange(4) % 3, verbose=0)
    for kernel, start in zip(kernels_of(model), before, strict=True):
        assert 0 < np.abs(kernel.numpy() - start).max() < np.inf, kernel.path
    model.save(folder / f"{keras.backend.backend()}.keras")


if __name__ == "__main__":
    check_back_end(Path(sys.argv[1]))
