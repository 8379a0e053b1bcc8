"""A stored multi-label run still opens, and still gives the answers that it recorded."""

import json
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("stored")
DATA = f"--data={STORED / 'spots'}"
RUN = STORED / "v4-multi-label"
RECORDED = json.loads((RUN / "metrics.json").read_text())


@pytest.mark.parametrize("kind", ["keras", "tflite"])
def test_a_model_scores_as_it_did(command, kind):
    found = command("evaluate", f"--model={RUN}/model.{kind}", DATA, "--json").json
    for key in ("map", "f1"):
        assert found[key] == pytest.approx(RECORDED[kind][key], abs=0.005)
    assert found["warnings"] == []


def test_the_run_goes_on(command, tmp_path):
    folder = shutil.copytree(RUN, tmp_path / "run")
    flags = [DATA, "--width=0.25", "--precision=float32", "--batch_size=8", "--mirror=true"]
    flags += ["--epochs=41", "--export=false", f"--output_dir={folder}"]
    after = command("train", *flags, "--json").json
    assert (after["history"][:-1], after["warnings"]) == (RECORDED["history"], [])
