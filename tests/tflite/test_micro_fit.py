"""What trainers.benchmark says of TFLite Micro, against the real interpreter."""

import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from nin_keras.data import load_dataset
from nin_keras.labels import Labels
from nin_keras.models.model_file import load_model
from nin_keras.resizing import ResizeRule
from tests.converting import convert_function
from tests.lrn_googlenet import lrn_googlenet
from tflite.benchmark import micro_fit as module
from tflite.benchmark.micro_fit import micro_fit
from tflite.converter import convert
from tflite.runtime import TFLitePredictor

STORED = Path(__file__).parents[1] / "contract/stored"


@pytest.fixture(scope="module")
def runtime():
    return pytest.importorskip("tflite_micro", reason="it is in the micro extra").runtime


@pytest.fixture(scope="module")
def photos():
    split = load_dataset("sample").validation
    return np.stack([split.image(index) for index in range(16)])


@pytest.fixture(scope="module")
def nin():
    return load_model(STORED / "v1/model.keras")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def of_pixel(function):
    """A float file that applies `function` to a photo of one pixel."""
    return convert_function(
        lambda images: function(images)[:, 0, 0], Labels.from_names("rgb"), ResizeRule(1, 1), "none"
    )


def answers_in_smallest_arena(runtime, path, photos):
    size = micro_fit(path).arena_bytes
    with pytest.raises(RuntimeError, match="failed to allocate"):
        runtime.Interpreter.from_file(str(path), arena_size=size - 16)
    interpreter = runtime.Interpreter.from_file(str(path), arena_size=size)
    answers = []
    for photo in photos:
        interpreter.set_input(photo[None].astype(interpreter.get_input_details(0)["dtype"]), 0)
        interpreter.invoke()
        answers.append(interpreter.get_output(0)[0].copy())
    return np.array(answers)


@pytest.mark.parametrize(("mode", "tolerance"), [("int8", 0.05), ("int16x8", 1e-3), ("none", 1e-5)])
def test_nin_gives_litert_answers_in_its_arena(runtime, nin, photos, path, mode, tolerance):
    path.write_bytes(convert(nin, mode, photos))
    expected = TFLitePredictor(path)(photos)
    assert len(set(expected.argmax(1))) > 3
    found = answers_in_smallest_arena(runtime, path, photos)
    np.testing.assert_allclose(found, expected, atol=tolerance)


def test_googlenet_with_lrn_gives_litert_answers(runtime, path):
    model, photos = lrn_googlenet()
    path.write_bytes(convert(model, "int8", photos))
    found = answers_in_smallest_arena(runtime, path, photos)
    np.testing.assert_allclose(found, TFLitePredictor(path)(photos), atol=0.05)


def test_the_arena_has_room_for_its_own_planning(runtime, path):
    """With many tiny tensors, that is more than the interpreter says it uses."""

    def chain(x):
        for _ in range(30):
            x = tf.tanh(x)
        return x

    path.write_bytes(of_pixel(chain))
    photos = np.uint8([[[[0, 1, 2]]]])
    found = answers_in_smallest_arena(runtime, path, photos)
    np.testing.assert_allclose(found, TFLitePredictor(path)(photos), atol=1e-5)


@pytest.mark.parametrize(
    ("mode", "operator", "reason"),
    [("dynamic", "CONV_2D", "Hybrid models"), ("float16", "DEQUANTIZE", "input->type")],
)
def test_an_operator_that_refuses_a_type_is_named(runtime, nin, path, mode, operator, reason):
    path.write_bytes(convert(nin, mode))
    fit = micro_fit(path)
    assert (fit.runs, fit.arena_bytes, fit.operator) == (False, None, operator)
    assert fit.reason.startswith(reason)


def test_an_operator_that_fails_only_when_it_runs_is_named(runtime, path):
    path.write_bytes(of_pixel(lambda x: tf.cast(tf.cast(x, tf.int64), tf.float32)))
    runtime.Interpreter.from_file(str(path), arena_size=10_000)
    assert micro_fit(path).operator == "CAST"


def test_no_operator_is_blamed_for_a_lack_of_memory(runtime, monkeypatch):
    monkeypatch.setattr(module, "LARGEST_ARENA", 20_000)
    fit = micro_fit(STORED / "v1/model.tflite")
    assert (fit.runs, fit.operator) == (False, None)
    assert "missing" in fit.reason


def test_benchmark_gives_the_arena_or_the_missing_operator(runtime, command):
    paths = [STORED / run / "model.tflite" for run in ("v1", "v1-detector")]
    flags = [f"--model={path}" for path in paths] + ["--threads=1", "--seconds=0.01"]
    models = command("benchmark", *flags, "--json").json["models"]
    classifier, detector = (model["micro"] for model in models)
    size = micro_fit(paths[0]).arena_bytes
    assert classifier == {"runs": True, "arena_bytes": size, "operator": None, "reason": None}
    assert (detector["runs"], detector["operator"]) == (False, "TOPK_V2")
    text = command("benchmark", *flags).stdout
    assert f"runs in an arena of {size:,} bytes" in text
    assert "stopped by TOPK_V2" in text


def test_without_the_extra_benchmark_says_how_to_get_it(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "tflite_micro", None)
    flags = f"--model={STORED}/v1/model.tflite", "--threads=1", "--seconds=0.01"
    (line,) = (line for line in command("benchmark", *flags).stdout.splitlines() if "Micro" in line)
    assert "pip install 'nin-keras[micro]'" in line
    assert command("benchmark", *flags, "--json").json["models"][0]["micro"]["runs"] is None
