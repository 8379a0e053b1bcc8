"""A failed export keeps a file of the same weights, and only such a file."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tflite.verification import verify

STORED = Path(__file__).parents[2] / "contract/stored"
TRAIN = ["train", "--data=sample", "--width=0.25", "--precision=float32"]
DETECT = ["detector", "train", f"--data={STORED / 'shapes'}", "--width=0.125", "--last_module=3a"]
DETECT += ["--precision=float32", "--image_size=64"]


@pytest.fixture
def finished(tmp_path):
    def copy(name):
        folder = shutil.copytree(STORED / name, tmp_path / "run")
        (folder / "report.html").touch()
        return folder, (folder / "model.tflite").read_bytes()

    return copy


@pytest.fixture
def poor_agreement(monkeypatch):
    def poorly(*arguments, **options):
        return replace(verify(*arguments, **options), agreement=0.5)

    monkeypatch.setattr("tflite.exporting.verify", poorly)
    return "--min_agreement=0.9"


def test_a_detector_keeps_its_file_and_that_files_record(command, finished, poor_agreement):
    folder, before = finished("v1-detector")
    record = json.loads((folder / "metrics.json").read_text())["tflite"]
    line = [*DETECT, "--epochs=30", f"--output_dir={folder}"]
    outcome = command(*line, "--quantization=none", poor_agreement)
    assert outcome.status == 1
    assert "is kept" in outcome.stdout
    assert (folder / "model.tflite").read_bytes() == before
    assert command(*line, "--json").json["tflite"] == record


@pytest.mark.parametrize("lost", ["model.keras", "metrics.json"])
def test_a_classifier_keeps_its_file_while_another_is_made_again(
    command, finished, poor_agreement, lost
):
    folder, before = finished("v1")
    line = [*TRAIN, "--epochs=2", f"--output_dir={folder}", "--quantization=none"]
    if lost == "metrics.json":  # so that model.keras is this CPU's
        (folder / lost).unlink()
        assert command(*line).status == 0
        before = (folder / "model.tflite").read_bytes()
    (folder / lost).unlink()
    assert command(*line, poor_agreement).status == 1
    assert (folder / "model.tflite").read_bytes() == before


def test_an_export_that_is_interrupted_keeps_the_file(command, finished, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("tflite.task.to_file", interrupt)
    folder, before = finished("v1-detector")
    flags = ["--epochs=30", f"--output_dir={folder}", "--quantization=none"]
    assert command(*DETECT, *flags).status == 130
    assert (folder / "model.tflite").read_bytes() == before


def test_a_file_from_before_further_training_does_not_pass_for_the_new_model(
    command, finished, poor_agreement
):
    folder, _ = finished("dense")
    flags = ["--epochs=31", f"--output_dir={folder}", "--quantization=none", poor_agreement]
    assert command(*DETECT, *flags).status == 1
    assert not (folder / "model.tflite").exists()


def test_a_run_that_an_earlier_release_finished_says_to_export_again(command, finished, caplog):
    folder, before = finished("v1")
    assert command(*TRAIN, "--epochs=2", f"--output_dir={folder}").status == 0
    assert "wrong answers on a phone's GPU" in caplog.text
    assert (folder / "model.tflite").read_bytes() == before
