"""What a release wrote still opens, and still gives the answers that it recorded."""

import json
import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

import keras
import numpy as np
import pytest

import nin_keras
from trainers.tasks.classification import defaults

FLAGS = ["--data=sample", "--width=0.25", "--precision=float32"]
STORED = Path(__file__).with_name("stored")
SHAPES = f"--data={STORED / 'shapes'}"
DETECTORS = {
    "v1-detector": ["--image_size=64", "--learning_rate=0.005"],
    "dense": ["--image_size=64"],
    "v1-rcnn": ["--recipe=rcnn", "--image_size=24", "--learning_rate=0.01"],
}


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.mark.parametrize("kind", ["keras", "tflite"])
def test_a_model_scores_as_it_did(command, stored_run, kind):
    found = command("evaluate", f"--model={stored_run}/model.{kind}", "--data=sample", "--json")
    assert found.json["top1"] == pytest.approx(metrics(stored_run)[kind]["top1"], abs=0.005)


@pytest.mark.parametrize("run", ["v2", "v3"])
def test_a_later_formats_run_scores_as_it_did_and_goes_on(command, run, tmp_path):
    folder = shutil.copytree(STORED / run, tmp_path / run)
    before = metrics(folder)
    for kind in ("keras", "tflite"):
        found = command("evaluate", f"--model={folder}/model.{kind}", "--data=sample", "--json")
        assert found.json["top1"] == pytest.approx(before[kind]["top1"], abs=0.005)
    flags = [*FLAGS, "--unknown", "--epochs=3", "--export=false", f"--output_dir={folder}"]
    after = command("train", *flags, "--json").json
    assert (after["history"][:2], after["warnings"]) == (before["history"], [])
    assert after["settings"]["stretch"] == (run == "v3")


def test_weights_load_with_their_classes(stored_run):
    saved = keras.models.load_model(stored_run / "model.keras")
    arguments = {"variant": "small", "width": 0.25, "batch_norm": True}
    model = nin_keras.NIN(**arguments, weights=str(stored_run / "model.weights.h5"))
    assert list(model.labels.names) == (stored_run / "labels.txt").read_text().splitlines()
    images = np.random.default_rng(0).uniform(0, 255, (2, 28, 28, 3)).astype(np.float32)
    np.testing.assert_allclose(model(images), saved(images), atol=1e-6)


def test_the_checkpoint_gives_the_model_again(command, stored_run):
    before = metrics(stored_run)
    (stored_run / "model.keras").unlink()
    outcome = command("train", *FLAGS, "--epochs=2", f"--output_dir={stored_run}", "--json")
    assert outcome.json["seconds"] == before["seconds"]
    assert outcome.json["keras"]["top1"] == pytest.approx(before["keras"]["top1"], abs=0.005)


def test_the_run_goes_on_whatever_the_defaults(command, stored_run, monkeypatch):
    later = replace(defaults.small_images(5000, None), arch="nin_deep", batch_size=32, cutout=0.5)
    monkeypatch.setattr(defaults, "small_images", lambda *_: later)
    before = metrics(stored_run)["history"]
    outcome = command("train", *FLAGS, "--epochs=3", f"--output_dir={stored_run}", "--json")
    *earlier, added = outcome.json["history"]
    assert earlier == before
    assert added["loss"] < before[-1]["loss"]


def test_the_commands_open_weights_with_their_layout(command, stored_run):
    flags = ["--arch=nin_small", f"--weights={stored_run}/model.weights.h5", "--data=sample"]
    found = command("evaluate", *flags, "--json")
    assert found.json["top1"] == pytest.approx(metrics(stored_run)["keras"]["top1"], abs=0.005)


def test_a_compressed_run_is_found_finished_and_scores_as_it_did(command, stored_run, tmp_path):
    folder = shutil.copytree(STORED / "v1-compressed", tmp_path / "compressed")
    (folder / "report.html").touch()
    flags = ["--data=sample", "--json"]
    again = [f"--model={stored_run}/model.keras", "--stages=prune", "--max_steps=20"]
    assert command("compress", *flags, *again, f"--output_dir={folder}").json == metrics(folder)
    found = command("evaluate", *flags, f"--model={folder}/model.tflite").json
    assert found["top1"] == pytest.approx(metrics(folder)["tflite"]["top1"], abs=0.005)


@pytest.mark.parametrize(
    ("run", "kind"), [*product(["v1-detector", "dense"], ["keras", "tflite"]), ("v1-rcnn", "keras")]
)
def test_a_detector_scores_as_it_did(command, run, kind):
    found = command(
        "detector", "evaluate", f"--model={STORED / run}/model.{kind}", SHAPES, "--json"
    )
    assert found.json["map50"] == pytest.approx(metrics(STORED / run)[kind]["map50"], abs=0.03)


def train_again(command, run, folder, *more):
    flags = [SHAPES, "--width=0.125", "--last_module=3a", "--precision=float32", *DETECTORS[run]]
    return command("detector", "train", *flags, *more, f"--output_dir={folder}", "--json")


@pytest.mark.parametrize("run", ["v1-rcnn", "dense"])
def test_a_detectors_run_goes_on(command, run, tmp_path):
    folder = shutil.copytree(STORED / run, tmp_path / run)
    before = metrics(folder)["history"]
    outcome = train_again(command, run, folder, "--epochs=31", "--export=false")
    *earlier, added = outcome.json["history"]
    assert earlier == before
    if run == "dense":  # its targets rise as its boxes improve, so its loss falls late
        assert added["val_map50"] == pytest.approx(before[-1]["val_map50"], abs=0.1)
    else:
        assert added["loss"] < before[0]["loss"] / 2


def test_an_unfinished_two_stage_run_is_opened_as_its_newest_checkpoint(command, tmp_path):
    folder = shutil.copytree(STORED / "v1-detector", tmp_path / "run")
    for name in ("model.keras", "model.tflite", "metrics.json"):
        (folder / name).unlink()
    record = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(record | {"steps": 120}))
    outcome = train_again(command, "v1-detector", folder, "--epochs=40")
    assert "its model is the one after step 90 of 120" in outcome.json["warnings"][0]
    before = metrics(STORED / "v1-detector")
    assert outcome.json["history"] == before["history"]
    assert outcome.json["tflite"]["map50"] == pytest.approx(before["tflite"]["map50"], abs=0.03)
    ours, stored = (
        keras.models.load_model(f / "model.keras") for f in (folder, STORED / "v1-detector")
    )
    for found, expected in zip(ours.get_weights(), stored.get_weights(), strict=True):
        np.testing.assert_array_equal(found, expected)

    written = (folder / "model.keras").stat().st_mtime_ns
    assert train_again(command, "v1-detector", folder, "--epochs=50").json == outcome.json
    assert (folder / "model.keras").stat().st_mtime_ns == written
    (folder / "report.html").unlink()
    shutil.rmtree(folder / "checkpoints")
    again = train_again(command, "v1-detector", folder, "--export=false")
    assert again.json["keras"] == outcome.json["keras"]
