import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
# The tests expect a CPU's exact results, and NCCL refuses their workers a shared GPU.
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "-1")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NIN_KERAS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def reference_data():
    if not os.environ.get("NIN_KERAS_DATA"):
        pytest.skip("NIN_KERAS_DATA does not name a folder of reference data")
    return Path(os.environ["NIN_KERAS_DATA"]).resolve()


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.status == 0, self.stderr
        return json.loads(self.stdout)


@pytest.fixture
def command(capsys):
    """Runs `trainers.<name>` in this process, which saves importing TensorFlow again."""
    from trainers.cli.command import execute
    from trainers.cli.parser import parse

    def run(name, *arguments):
        capsys.readouterr()
        try:
            status = execute(*parse([name, *map(str, arguments)]))
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def process():
    """Runs `python -m trainers.<name>` as a user does."""

    def run(name, *arguments):
        line = [sys.executable, "-m", f"trainers.{name}", *map(str, arguments)]
        done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True, timeout=500)
        return Outcome(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture(scope="session")
def mediapipe(tmp_path_factory):
    """Gives real MediaPipe's answers for each (file's bytes, photos), with any options third."""
    python = os.environ.get("NIN_KERAS_MEDIAPIPE_PYTHON")
    if not python:
        pytest.skip("NIN_KERAS_MEDIAPIPE_PYTHON does not name a Python with mediapipe 0.10.21")

    def ask(*jobs):
        folder = tmp_path_factory.mktemp("mediapipe")
        for index, (content, photos, *options) in enumerate(jobs):
            (folder / f"{index}.json").write_text(json.dumps(dict(*options)))
            (folder / f"{index}.tflite").write_bytes(content)
            np.savez(folder / f"{index}.npz", *photos)
        line = [python, ROOT / "tests/mediapipe_client.py", folder, str(len(jobs))]
        done = subprocess.run(line, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return ask
