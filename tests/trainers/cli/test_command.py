import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import nin_keras
from trainers.cli.spelling import with_flags

PROGRAM = Path(sys.executable).with_name("nin-keras")
MODEL = Path(__file__).parents[2] / "contract/stored/v1"
PHOTO = MODEL.with_name("shapes") / "val/0.png"


def run(*line, **options):
    return subprocess.run(line, **{"stdout": subprocess.PIPE} | options, stderr=-1, text=True)


@pytest.fixture
def broken_tensorflow(tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise OSError('libtensorflow.so: file too short')")
    return os.environ | {"PYTHONPATH": str(tmp_path)}


def test_flags_are_read_without_tensorflow(broken_tensorflow):
    for words in (["--version"], ["train", "--version"]):
        shown = run(PROGRAM, *words, env=broken_tensorflow).stdout
        assert shown.split() == ["nin-keras", nin_keras.__version__]
    assert nin_keras.__version__ == version("nin-keras")
    assert "detector" in run(PROGRAM, env=broken_tensorflow).stdout
    assert "nin-keras train" in run(PROGRAM, "train", "--help", env=broken_tensorflow).stdout
    assert "meant to be train" in run(PROGRAM, "trian", env=broken_tensorflow).stderr
    assert "meant to be detector train" in run(PROGRAM, "detector", "trian").stderr
    assert "detector export" in run(sys.executable, "-m", "trainers.detector", "--help").stdout


def test_a_broken_install_is_named(broken_tensorflow):
    done = run(PROGRAM, "train", "--data=sample", env=broken_tensorflow)
    assert done.returncode == 2
    assert done.stderr.startswith("error: TensorFlow or Keras cannot be imported")
    assert "file too short" in done.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_stdout_is_named():
    with Path("/dev/full").open("w") as full:
        done = run(PROGRAM, "predict", f"--model={MODEL}/model.tflite", PHOTO, stdout=full)
    assert done.returncode == 2
    assert done.stderr.startswith("error: The result cannot be printed")


def test_options_in_messages_become_flags_and_other_words_stay():
    message = "Use `batch_norm=True` `input_shape` `data=a b`, not `compile` or `make run`."
    expected = "Use --batch_norm=true --image_size --data=a b, not `compile` or `make run`."
    assert with_flags(message) == expected
