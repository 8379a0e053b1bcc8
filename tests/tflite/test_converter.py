import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from keras import layers

import nin_keras
from nin_keras.errors import InputError
from nin_keras.evaluation import KerasPredictor
from nin_keras.labels import Labels
from nin_keras.models import load_classifier
from nin_keras.resizing import ResizeRule, resize
from tests.converting import convert_function
from tflite.benchmark.latency import operators_outside_xnnpack
from tflite.converter import convert
from tflite.graph import Graph
from tflite.interpreter import open_interpreter
from tflite.lowering import QUANTIZATIONS
from tflite.runtime import TFLitePredictor

# The greatest error in a logit, as a fraction of the logits' spread.
TOLERANCES = {"int8": 0.15, "dynamic": 0.08, "float16": 0.01, "int16x8": 0.08, "none": 1e-3}
SMALL = {"classes": 6, "width": 0.25, "input_shape": (16, 16, 3)}


def mobile_blocks():
    """What keras.applications is made of: residuals, depthwise, swish, squeeze and layer norm."""
    images = keras.Input((16, 16, 3))
    x = layers.Conv2D(16, 3, 2, "same", activation="swish")(images)
    y = layers.ReLU(6)(layers.BatchNormalization()(layers.DepthwiseConv2D(3, padding="same")(x)))
    gate = layers.Conv2D(16, 1, activation="sigmoid")(
        layers.GlobalAveragePooling2D(keepdims=True)(y)
    )
    x = layers.Add()([x, layers.Multiply()([y, gate])])
    x = layers.SeparableConv2D(32, 3, depth_multiplier=2, activation="hard_swish")(x)
    x = layers.Conv2D(32, 1, groups=2)(layers.LeakyReLU()(layers.AveragePooling2D(2)(x)))
    x = layers.Dense(64, activation="gelu")(layers.LayerNormalization()(x))
    model = keras.Model(images, layers.Dense(6, use_bias=False)(layers.Flatten()(x)))
    return load_classifier(model, input_range=(-1, 1), from_logits=True)


def grey_sequential():
    parts = [layers.Conv2D(8, 5, activation="tanh"), layers.Flatten(), layers.Dense(6, "softmax")]
    return load_classifier(keras.Sequential([keras.Input((16, 16, 1)), *parts]), input_range=(0, 1))


NETWORKS = {
    "nin_zca": lambda: nin_keras.NIN(normalization="gcn_zca", batch_norm=True, **SMALL),
    "nin_lcn_dense": lambda: nin_keras.NIN(normalization="gcn_lcn", head="dense", **SMALL),
    "maxout": lambda: nin_keras.MaxoutNetwork(**SMALL | {"input_shape": (32, 32, 3)}),
    "googlenet": lambda: nin_keras.GoogLeNet(
        classes=6, input_shape=(40, 40, 3), last_module="3b", aux_heads="3a"
    ),
    "mobile_blocks": mobile_blocks,
    "grey": grey_sequential,
}


def smooth_images(rule, count=12):
    coarse = np.random.default_rng(0).integers(0, 256, (count, 5, 5, 3), np.uint8)
    return np.stack([resize(image, rule.height, rule.width) for image in coarse])


def logits(probabilities):
    logarithms = np.log(probabilities)
    return logarithms - logarithms.mean(axis=1, keepdims=True)


@pytest.fixture(scope="module", params=NETWORKS)
def network(request):
    keras.utils.set_random_seed(0)
    model = NETWORKS[request.param]()
    images = smooth_images(model.resize_rule)
    if request.param == "nin_zca":
        model.adapt([images])
    return model, images, logits(KerasPredictor(model)(images))


@pytest.mark.parametrize("mode", [mode for mode in QUANTIZATIONS if mode != "full_integer"])
def test_every_mode_gives_the_models_logits_through_a_phone_interface(network, mode):
    model, images, expected = network
    content = convert(model, mode, images)
    error = np.abs(logits(TFLitePredictor(content)(images)) - expected).max()
    assert error < TOLERANCES[mode] * np.ptp(expected)

    interpreter, graph = open_interpreter(content), Graph(content)
    (image,), (scores,) = interpreter.get_input_details(), interpreter.get_output_details()
    assert image["shape"].tolist() == [1, *images.shape[1:]]
    assert (image["dtype"], image["quantization"]) == (
        (np.uint8, (1, 0)) if mode == "int8" else (np.float32, (0, 0))
    )
    assert (scores["dtype"], scores["shape"].tolist()) == (np.float32, [1, 6])
    assert "CUSTOM" not in map(graph.kind, graph.operators)
    (softmax,) = (op for op in graph.operators if graph.kind(op) == "SOFTMAX")
    assert graph.dtype(softmax.inputs[0]) == "float32"


def test_googlenet_is_int8_but_for_lrn_and_runs_in_xnnpack_without_its_auxiliary_head():
    model = NETWORKS["googlenet"]()
    content = convert(model, "int8", smooth_images(model.resize_rule, 1))
    graph = Graph(content)
    kernels = {
        graph.name(op.outputs[0]): graph.dtype(op.inputs[1])
        for op in graph.operators
        if graph.kind(op) in ("CONV_2D", "FULLY_CONNECTED")
    }
    assert sorted(kernels.values()) == ["float32"] * 2 + ["int8"] * 16
    assert all(("lrn" in name) == (dtype == "float32") for name, dtype in kernels.items())
    assert set(operators_outside_xnnpack(content)) <= {"QUANTIZE"}

    packed = schema.Model.GetRootAs(content)
    start = np.frombuffer(content, np.uint8).ctypes.data
    buffers = map(packed.Buffers, range(packed.BuffersLength()))
    assert {(b.DataAsNumpy().ctypes.data - start) % 16 for b in buffers if b.DataLength()} == {0}


def test_mobilenet_v2_is_int8_throughout_and_near_its_keras_model():
    keras.utils.set_random_seed(0)
    plain = keras.applications.MobileNetV2((32, 32, 3), alpha=0.35, weights=None, classes=6)
    for layer in plain.layers:
        if isinstance(layer, layers.DepthwiseConv2D):  # or the signal fades to nothing
            layer.kernel.assign(layer.kernel * (layer.kernel.shape[2] ** 0.5))
    model = load_classifier(plain, input_range=(-1, 1))
    images = smooth_images(model.resize_rule)
    content, expected = convert(model, "int8", images), logits(KerasPredictor(model)(images))
    error = np.abs(logits(TFLitePredictor(content)(images)) - expected).max()
    assert error < TOLERANCES["int8"] * np.ptp(expected)
    graph = Graph(content)
    kernels = [op.inputs[1] for op in graph.operators if graph.kind(op).endswith("CONV_2D")]
    assert list(map(graph.dtype, kernels)) == ["int8"] * 52


def test_each_mode_is_as_small_as_its_numbers():
    model = nin_keras.PlainCNN(classes=6, width=0.5, input_shape=(16, 16, 3))
    images, weights = smooth_images(model.resize_rule, 1), model.count_params()
    for mode, size in {"int8": 1, "dynamic": 1, "float16": 2, "int16x8": 1, "none": 4}.items():
        assert size <= len(convert(model, mode, images)) / weights < size + 0.2, mode


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_a_mixed_precision_model_converts(policy):
    plain = nin_keras.NIN(variant="small", batch_norm=True, **SMALL)
    keras.config.set_dtype_policy(policy)
    try:
        mixed = nin_keras.NIN(variant="small", batch_norm=True, **SMALL)
        mixed.set_weights(plain.get_weights())
        content = convert(mixed, "none")
    finally:
        keras.config.set_dtype_policy("float32")
    images = smooth_images(plain.resize_rule)
    expected = KerasPredictor(plain)(images)
    np.testing.assert_allclose(TFLitePredictor(content)(images), expected, atol=1e-5)


@pytest.mark.parametrize("mode", ["int8", "none"])
@pytest.mark.parametrize("builder", [nin_keras.NIN, nin_keras.GoogLeNet])
def test_class_maps_come_second_and_average_to_the_logits(builder, mode):
    cut = {"last_module": "3a"} if builder is nin_keras.GoogLeNet else {}
    model = builder(**SMALL, **cut)
    images = smooth_images(model.resize_rule)
    predictor = TFLitePredictor(convert(model, mode, images, class_maps=True))
    expected, means = logits(predictor(images)), predictor.class_maps(images).mean(axis=(1, 2))
    np.testing.assert_allclose(logits(np.exp(means)), expected, atol=0.05 * np.ptp(expected))


def test_dark_calibration_images_leave_the_input_as_raw_pixels(colour_model):
    content = convert(colour_model(), "int8", [np.zeros((9, 9, 3), np.uint8)])
    assert open_interpreter(content).get_input_details()[0]["quantization"] == (1, 0)


def test_the_same_model_and_photos_give_the_same_bytes(colour_model):
    model = colour_model()
    images = smooth_images(model.resize_rule)
    assert convert(model, "int8", images) == convert(model, "int8", images)


@pytest.mark.parametrize(
    ("mode", "images", "message"),
    [
        ("int4", None, "Unknown quantization"),
        ("int8", None, "Give `calibration`"),
        ("int16x8", [], "no images"),
        ("int8", [np.zeros((16, 20, 3), np.float32)], "uint8 RGB"),
        ("int8", [np.zeros((16, 20), np.uint8)], "uint8 RGB"),
    ],
)
def test_a_request_that_cannot_work_is_refused(colour_model, mode, images, message):
    with pytest.raises(InputError, match=message):
        convert(colour_model(), mode, images)


def test_an_operator_that_phones_lack_is_named():
    def function(images):
        return tf.linalg.det(tf.transpose(images, (0, 3, 1, 2)))

    with pytest.raises(InputError, match="MatrixDeterminant"):
        convert_function(function, Labels.from_names("abc"), ResizeRule(4, 4), "none")


@pytest.mark.parametrize("weight", [np.inf, np.nan])
def test_a_diverged_model_is_refused_at_the_layer(colour_model, weight):
    model = colour_model(outlier=weight)
    with pytest.raises(InputError, match=r"infinity or NaN at .*fragile"):
        convert(model, "int8", smooth_images(model.resize_rule))
