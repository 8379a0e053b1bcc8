"""`arch=dinov2` through the commands, on a tiny stand-in for its weights."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

from nin_keras import DINOv2, InputError
from nin_keras.models.parts import top_features
from nin_keras.resizing import height_and_width
from tests.nin_keras.weights.conftest import (  # noqa: F401
    dinov2_arrays,
    dinov2_file,
    use_tiny_dinov2,
)
from tflite.converter import convert
from trainers import api
from trainers.options.run import RunOptions
from trainers.tasks.classification.planning import resolve_recipe

QUICK = {"arch": "dinov2", "image_size": "42x28", "precision": "float32", "mirror": False}
STORED = Path(__file__).parents[3] / "contract/stored"
SHAPES = STORED / "shapes"


@pytest.fixture(scope="module", autouse=True)
def stand_in(dinov2_file):  # noqa: F811
    with pytest.MonkeyPatch.context() as patch:
        use_tiny_dinov2(patch, dinov2_file)
        yield


@pytest.fixture(scope="module")
def run(colours, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dinov2")
    return api.train(str(colours), output_dir=folder, epochs=1, unknown=True, **QUICK)


def published_features(model, images):
    shape = model.input_shape[1:]
    start = DINOv2(weights="lvd142m", include_top=False, pooling="token", input_shape=shape)
    return keras.Model(model.input, top_features(model))(images), start(images)


def test_a_run_fits_only_the_top_to_the_published_weights(run):
    settings, images = run.metrics["settings"], np.full((2, 28, 42, 3), 99.0)
    assert (settings["weights"], settings["frozen_stage"]) == ("lvd142m", "pool")
    np.testing.assert_array_equal(*published_features(run.model, images))
    assert run.metrics["keras"]["top1"] > 0.8
    assert run.metrics["calibration"]["refitted"]


def test_its_file_is_dynamic_and_agrees_in_fp16_too(run):
    file = run.metrics["tflite"]
    assert file["quantization"] == "dynamic"
    assert min(file["agreement"], file["fp16_agreement"]) > 0.9


def test_the_other_commands_take_its_model(run, colours, command, tmp_path):
    model, photo = f"--model={run.folder}", colours / "val/red/0.png"
    scores = command("evaluate", model, f"--data={colours}", "--json").json
    assert scores["top1"] == run.metrics["keras"]["top1"]
    assert "red" in command("predict", model, "--top=1", photo).stdout
    # With no photos, which the default mode of other networks would need.
    exported = command("export", model, f"--output={tmp_path / 'a.tflite'}", "--json").json
    assert exported["quantization"] == "dynamic"
    assert command("benchmark", model, "--seconds=0.1").status == 0


@pytest.mark.slow
def test_a_run_resumes_and_its_blocks_can_be_trained_further(run, colours, tmp_path):
    options = QUICK | {"unknown": True, "export": False}
    folder = shutil.copytree(run.folder, tmp_path / "longer")
    longer = api.train(str(colours), output_dir=folder, epochs=2, **options)
    assert longer.metrics["steps"] == 2 * run.metrics["steps"]
    options |= {"weights": run.folder, "frozen_stage": "block1", "cached_views": 1, "epochs": 1}
    del options["arch"]
    tuned = api.train(str(colours), output_dir=tmp_path / "tuned", **options).model
    for layer, is_kept in (("block1_project", True), ("block2_project", False)):
        before, after = (each.get_layer(layer).kernel for each in (run.model, tuned))
        assert np.array_equal(before, after) == is_kept


@pytest.mark.slow
def test_it_learns_several_labels(tmp_path):
    options = QUICK | {"epochs": 1, "export": False, "output_dir": tmp_path}
    result = api.train(str(STORED / "spots"), **options)
    assert result.model.labels.multi_label
    assert "map" in result.metrics["keras"]


@pytest.mark.parametrize("native", [None, (28, 28), (256, 512), (3000, 100), (333, 777)])
@pytest.mark.parametrize("multi_label", [False, True])
def test_every_size_that_is_chosen_for_it_is_whole_patches(native, multi_label):
    options = RunOptions(data="photos", weights="lvd142m", overrides={"arch": "dinov2"})
    facts = {"images": 1000, "native_size": native, "replicas": 1, "multi_label": multi_label}
    sides = height_and_width(resolve_recipe(options, **facts).image_size)
    assert all(side >= 84 and side % 14 == 0 for side in sides)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--quantization=int8", "--quantization=dynamic"),
        ("--quantization=full_integer", "--quantization=dynamic"),
        ("--image_size=96", "--image_size must be a multiple of 14"),
        ("--width=0.5", "not dinov2"),
        ("--last_module=block1", "not dinov2"),
        ("--max_size_mb=5", "--arch=mobilenet_v4"),
        ("--recipe=nin_imagenet", "No --recipe"),
        ("--weights=imagenet", "lvd142m"),
    ],
)
def test_what_it_cannot_do_is_refused_before_training(flag, message, colours, command, tmp_path):
    flags = f"--data={colours}", "--arch=dinov2", f"--output_dir={tmp_path}"
    outcome = command("train", *flags, flag)
    assert (outcome.status, message in outcome.stderr) == (2, True), outcome.stderr
    assert not (tmp_path / "run.json").exists()


def test_its_model_is_refused_where_it_cannot_serve(run, colours, command, tmp_path):
    data, output = f"--data={colours}", f"--output_dir={tmp_path}"
    for line, message in (
        (["compress", data, f"--model={run.folder}"], "convolutional networks"),
        (["train", data, f"--model={run.folder}", "--quantization=int8"], "need floats"),
        (["detector", "train", f"--data={SHAPES}", "--arch=dinov2"], "for classifiers"),
        (["detector", "train", f"--data={SHAPES}", f"--weights={run.folder}"], "for classifiers"),
    ):
        outcome = command(*line, output)
        assert (outcome.status, message in outcome.stderr) == (2, True), outcome.stderr
    with pytest.raises(InputError, match="`quantization=dynamic`"):
        convert(run.model, "int16x8", [np.zeros((8, 8, 3), np.uint8)])
