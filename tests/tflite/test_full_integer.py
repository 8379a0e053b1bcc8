"""Files with no float tensor, against Keras, TFLite Micro and Arm's compiler."""

import runpy
import sys
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import nin_keras
from nin_keras import Classifier, InputError, Labels
from nin_keras.data import load_dataset
from nin_keras.detection.networks import DenseDetector
from nin_keras.evaluation import KerasPredictor
from nin_keras.models import load_classifier
from nin_keras.models.model_file import load_model
from nin_keras.models.unknown import unknown_layer, with_unknown
from nin_keras.resizing import ResizeRule, resize
from tests.channels import channel_labeller
from tests.converting import convert_function
from tflite import archive
from tflite.benchmark.npu_fit import npu_fit
from tflite.converter import convert
from tflite.detection.raw_exporting import RawDetectorExport
from tflite.exporting import export
from tflite.graph import Graph
from tflite.probe import Probe
from tflite.runtime import TFLitePredictor
from tflite.savings import fold_padding, fold_scaling
from trainers import api

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/contract/stored"
MODE = "full_integer"
SMALL = {"classes": 4, "input_shape": (32, 32, 3), "width": 0.25}


def smooth_images(count, size=32, seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (count, 4, 4, 3), np.uint8)
    return np.stack([resize(image, size, size) for image in coarse])


def features_of(model, images):
    return np.array(keras.Model(model.input, unknown_layer(model).input[1])(np.float32(images)))


def mobilenet_with_unknown():
    model = with_unknown(nin_keras.MobileNetV4(**SMALL))
    layer = unknown_layer(model)
    layer.adapt(np.random.default_rng(0).random((40, layer.kernel.shape[0])), np.arange(40) % 4)
    layer.threshold.assign(0.7)
    return model


@pytest.fixture(scope="module")
def garments():
    split = load_dataset("sample").validation
    return np.stack([split.image(index) for index in range(200)])


@pytest.fixture(scope="module")
def nin():
    return load_model(STORED / "v1/model.keras")


@pytest.fixture(scope="module")
def files(nin, garments):
    keras.utils.set_random_seed(0)
    googlenet, photos = (
        nin_keras.GoogLeNet(batch_norm=True, last_module="4a", **SMALL),
        smooth_images(2),
    )
    detector = DenseDetector(Labels.from_names("abc"), "96x64", arch="mobilenet_v4", width=0.25)
    return {
        "nin": convert(nin, MODE, garments[100:]),
        "googlenet": convert(googlenet, MODE, photos),
        "unknown": convert(mobilenet_with_unknown(), MODE, photos),
        "multi_label": convert(
            channel_labeller(), MODE, np.uint8([0, 255]).repeat(3).reshape(2, 1, 1, 3)
        ),
        "detector": RawDetectorExport(detector).convert(MODE, photos),
    }


def test_no_tensor_is_float_and_both_ends_are_uint8(files):
    for graph in map(Graph, files.values()):
        assert set(map(graph.dtype, range(len(graph.tensors)))) == {"uint8", "int8", "int32"}
        assert set(map(graph.dtype, [*graph.main.inputs, *graph.main.outputs])) == {"uint8"}
        scores = graph.tensors[graph.main.outputs[-1]].quantization
        assert (scores.scale[0], scores.zeroPoint[0]) == (1 / 256, 0)


def test_vela_leaves_nothing_on_the_cpu(files):
    pytest.importorskip("ethosu", reason="it is in the npu extra")
    assert {name: npu_fit(file).cpu_operators for name, file in files.items()} == {
        name: {} for name in files
    }


def test_benchmark_gives_velas_figures(files, command, tmp_path):
    pytest.importorskip("ethosu", reason="it is in the npu extra")
    (path := tmp_path / "model.tflite").write_bytes(files["nin"])
    flags = "--threads=1", "--seconds=0.01"
    (model,) = command("benchmark", f"--model={path}", *flags, "--json").json["models"]
    # At least the input, and no faster than 128 multiply-adds a cycle allow.
    assert 28 * 28 * 3 < model["npu"]["sram_bytes"] < 30_000
    assert 28 * 28 * 75 * 6 / 128 / 500e3 < model["npu"]["npu_ms"] < 5
    text = command("benchmark", f"--model={STORED}/v1/model.tflite", *flags).stdout
    assert "1 SOFTMAX" in text.partition("left on the CPU:")[2]
    assert not npu_fit(files["nin"][:100]).compiles


def test_without_vela_benchmark_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ethosu", None)
    assert str(npu_fit(b"")).startswith("not checked: pip install 'nin-keras[npu]'")


def test_tflite_micro_gives_litert_answers(files, garments):
    micro = pytest.importorskip("tflite_micro", reason="it is in the micro extra").runtime
    for name, content in files.items():
        graph, interpreter = Graph(content), micro.Interpreter.from_bytes(content, arena_size=2**20)
        litert, size = Probe(graph, graph.main.outputs[-1:]), graph.shape(graph.main.inputs[0])[1:3]
        for photo in garments[:20] if name == "nin" else smooth_images(3):
            interpreter.set_input((image := resize(photo, *size))[None], 0)
            interpreter.invoke()
            scores = interpreter.get_output(len(graph.main.outputs) - 1) / 256
            np.testing.assert_allclose(scores, litert(image)[0], atol=0.05, err_msg=name)


def test_the_scores_are_those_of_keras(files, nin, garments):
    expected, found = (
        KerasPredictor(nin)(garments[:100]),
        TFLitePredictor(files["nin"])(garments[:100]),
    )
    assert np.mean(found.argmax(1) == expected.argmax(1)) > 0.95
    np.testing.assert_allclose(found, expected, atol=0.08)

    colours = np.random.default_rng(0).integers(0, 256, (50, 1, 1, 3), np.uint8)
    found = TFLitePredictor(files["multi_label"])(colours.repeat(16, 1).repeat(32, 2))
    np.testing.assert_allclose(found, tf.sigmoid(colours[:, 0, 0] / 32 - 4), atol=0.03)


def test_the_example_reads_the_scores_and_an_older_release_refuses_them(
    files, garments, tmp_path, monkeypatch
):
    (path := tmp_path / "model.tflite").write_bytes(files["nin"])
    example = runpy.run_path(str(ROOT / "examples/classify_photo.py"))["PhotoClassifier"](str(path))
    expected = TFLitePredictor(path).predict(garments[0], top=3)
    assert example.classify(Image.fromarray(garments[0])) == [each[:2] for each in expected]
    monkeypatch.setattr(archive, "DETAILS_FORMAT", 3)
    with pytest.raises(InputError, match="Upgrade nin-keras"):
        TFLitePredictor(path)


@pytest.mark.parametrize(("spread", "least_likeness"), [(0.3, 0.6), (0.03, 0.99)])
def test_unknown_leads_when_it_does_in_keras(spread, least_likeness):
    """The features are the pixels. No calibration photo is unknown, as in a real run."""
    random, images = np.random.default_rng(0), keras.Input((8, 8, 3))
    pixels = keras.layers.Flatten()(keras.layers.Rescaling(1 / 64, -2)(images))
    scores = keras.layers.Dense(2, "softmax", kernel_initializer=keras.initializers.HeNormal(0))
    model = with_unknown(load_classifier(Classifier(images, scores(pixels), labels=["a", "b"])))
    patterns = random.normal(0, 1, (2, 192))

    def photos(noise, strengths=1.0):
        mixed = patterns[random.integers(2, size=len(noise))] * 0.4
        mixed += noise[:, None] * random.normal(0, 1, mixed.shape)
        return np.uint8((128.5 + 64 * mixed * strengths).clip(0, 255)).reshape(-1, 8, 8, 3)

    known, layer = photos(np.full(200, spread)), unknown_layer(model)
    layer.adapt(features_of(model, known), np.zeros(200, int))
    tried = photos(spread * np.geomspace(0.5, 4, 200), random.uniform(0.6, 1.2, (200, 1)))
    likeness = np.ravel(layer.likeness(features_of(model, tried)))
    threshold = np.ravel(layer.likeness(features_of(model, known))).min()
    assert threshold > least_likeness
    layer.threshold.assign(threshold)
    layer.slope.assign(3 / (1 - threshold))

    found = TFLitePredictor(convert(model, MODE, known))(tried)
    is_clear = np.abs(likeness - threshold) > 0.15 * (1 - threshold)
    assert 40 < (likeness < threshold)[is_clear].sum() < is_clear.sum() - 10
    np.testing.assert_array_equal(
        (found.argmax(1) == 2)[is_clear], (likeness < threshold)[is_clear]
    )
    assert np.abs(found - KerasPredictor(model)(tried)).mean() < 0.03


def test_one_sigmoid_gives_two_classes():
    layers = [keras.Input((4, 4, 3)), keras.layers.GlobalAveragePooling2D()]
    layers.append(keras.layers.Dense(1, "sigmoid", kernel_initializer="ones"))
    model, images = (
        load_classifier(keras.Sequential(layers), input_range=(-1, 1)),
        smooth_images(9, 4),
    )
    found = TFLitePredictor(convert(model, MODE, images))(images)
    np.testing.assert_allclose(found, KerasPredictor(model)(images), atol=0.02)


def test_classes_that_tie_at_zero_are_not_all_in_the_top_five(tmp_path):
    """The model is sure of class 19 whatever it sees, and only rounding hides the others' order."""
    images, dense = keras.Input((4, 4, 3)), keras.layers.Dense(20, "softmax")
    scores = dense(keras.layers.GlobalAveragePooling2D()(images))
    dense.set_weights([np.full((3, 20), 1e-4), 20.0 * (np.arange(20) == 19)])
    names = [f"class {index:02}" for index in range(20)]
    for name, photo in zip(names * 2, smooth_images(40, 4), strict=True):
        folder = tmp_path / ("val" if (tmp_path / "train" / name).exists() else "train") / name
        folder.mkdir(parents=True)
        Image.fromarray(photo).save(folder / "photo.png")
    model, path = Classifier(images, scores, labels=names), tmp_path / "model.tflite"
    result = export(model, path, load_dataset(tmp_path), quantization=MODE)
    assert (result.verification.top1, result.verification.top5) == (1 / 20, 5 / 20)
    assert (result.verification.fp16_agreement, result.warnings) == (None, ())
    assert "float32" not in result.summary()


def test_a_broken_file_does_not_give_way_to_one_with_floats(colour_model, colour_data, tmp_path):
    path = tmp_path / "model.tflite"
    result = export(colour_model(outlier=1e5), path, colour_data, quantization=MODE)
    assert (result.quantization, result.passed, path.exists()) == (MODE, False, False)


def test_a_layer_with_no_integer_form_is_named():
    layers = [keras.Input((4, 4, 3)), keras.layers.Conv2D(2, 1, activation="elu", name="odd_1")]
    layers += [keras.layers.GlobalAveragePooling2D(), keras.layers.Softmax()]
    model = load_classifier(keras.Sequential(layers), input_range=(0, 1))
    with pytest.raises(InputError, match=r"layer odd_1: it uses ELU.*`quantization=int8`"):
        convert(model, MODE, smooth_images(1))


def test_lrn_is_refused_before_training_and_its_remedy_works(colour_photos, tmp_path):
    options = {"arch": "googlenet", "last_module": "3a", "width": 0.125, "image_size": 32}
    options |= {"max_steps": 1, "batch_size": 4, "output_dir": tmp_path, "quantization": MODE}
    with pytest.raises(InputError, match=r"layer norm1: .*`batch_norm=True`"):
        api.train(colour_photos, batch_norm=False, **options)
    assert not (tmp_path / "run.json").exists()
    run = api.train(colour_photos, batch_norm=True, min_agreement=0, **options)
    assert run.metrics["tflite"]["quantization"] == MODE
    assert "input is float32" not in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_a_detectors_run_writes_the_form_without_suppression(tmp_path):
    options = {"arch": "googlenet", "last_module": "3a", "width": 0.125, "image_size": 64}
    options |= {"max_steps": 1, "batch_size": 4, "batch_norm": True, "min_agreement": 0}
    api.train_detector(STORED / "shapes", quantization=MODE, output_dir=tmp_path, **options)
    details = archive.read_details((tmp_path / "model.tflite").read_bytes(), "it")
    assert list(details["integer_outputs"]) == ["box_deltas", "class_scores"]


@pytest.mark.parametrize(
    ("size", "kernel", "stride", "pad", "folded_kernel"),
    [(9, 3, 2, 1, 3), (8, 3, 2, 1, 4), (8, 7, 2, 3, 8), (8, 5, 1, 2, 5), (8, 3, 2, 3, None)],
)
def test_folding_changes_no_value(size, kernel, stride, pad, folded_kernel):
    weights = np.random.default_rng(0).normal(0, 1, (kernel, kernel, 3, 2)).astype("f4")

    def function(images):
        normal = images / 58 + np.float32([-2.1, -2, -1.8])
        padded = tf.pad(normal, [(0, 0), (pad, pad), (pad, pad), (0, 0)])
        return tf.nn.conv2d(padded, weights, stride, "VALID")

    rule, image = ResizeRule(size, size), smooth_images(1, size)
    graph = Graph(convert_function(function, Labels.from_names("ab"), rule, "none"))
    fold_scaling(graph)
    fold_padding(graph)
    kinds = list(map(graph.kind, graph.operators))
    assert kinds == (["ADD", "CONV_2D"] if folded_kernel else ["ADD", "PAD", "CONV_2D"])
    assert graph.shape(graph.operators[-1].inputs[1])[1] == (folded_kernel or kernel)
    (found,) = Probe(graph, graph.main.outputs)(image[0])
    np.testing.assert_allclose(found, function(np.float32(image)), atol=1e-4)


def test_a_file_that_micro_cannot_run_says_so_and_still_gives_its_costs(tmp_path):
    pytest.importorskip("tflite_micro")
    images = keras.Input((28, 28, 3))
    branches = keras.layers.Concatenate()([keras.layers.Conv2D(2, 1)(images) for _ in range(12)])
    scores = keras.layers.Dense(10, "softmax")(keras.layers.GlobalAveragePooling2D()(branches))
    data = load_dataset("sample")
    data = replace(data, train=data.train.sample(8), validation=data.validation.sample(8))
    model = Classifier(images, scores, labels=data.labels)
    result = export(model, tmp_path / "m.tflite", data, quantization=MODE, min_agreement=0)
    assert "stopped by CONCATENATION" in result.warnings[-1]
    assert "quantization" not in result.warnings[-1]
    assert "KiB of flash and 0.06 M multiply-adds" in result.summary()
