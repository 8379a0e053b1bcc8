"""Runs the README's and the manual's commands and Python, on little data and for few steps."""

import importlib
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from tests.manual.pages import PAGES, ROOT, text_of

# .ci/run itself installs and tests. The rest need a cluster, Docker or the reference data.
NOT_RUN = ("pip ", "source ", "mkdir ", "make test", "docker ", "NIN_KERAS_DATA=FOLDER pytest")
SHORT = ["--max_steps=2", "--batch_size=4"]


def snippets():
    for page in PAGES:
        blocks = re.findall(r"^```(sh|python)\n(.*?)^```", text_of(page), re.MULTILINE | re.DOTALL)
        for number, (language, code) in enumerate(blocks, 1):
            yield pytest.param(language, code, id=f"{Path(page).stem}-{number}")


def shortened(name, flags):
    line = " ".join(flags)
    flags = [flag.replace("tfds:", "") for flag in flags]
    if name == "devices":
        return [*flags, "--width=0.1", "--image_size=32", "--batch_size=2", "--seconds=0.1"]
    if name == "compress":
        return [*flags, *SHORT, "--min_agreement=0"]
    if "--config" in line:
        return flags + SHORT
    if name not in ("train", "imagenet") and flags[0] != "train":
        return flags + ["--image_size=32"] * ("--arch" in line)
    if "--data=sample" not in line:
        side = 16 if "--recipe=nin" in line else 28 if "--arch=dinov2" in line else 64
        flags.append(f"--image_size={side}")
    is_default = not re.search("--(data=(sample|tfds)|arch|width|model|recipe)", line)
    cut = ["--last_module=3a"] * (name == "imagenet" or "--weights" in line or is_default)
    return [*flags, *SHORT, *cut, "--overwrite"]


def run_line(line, command):
    words = shlex.split(re.sub(r"^NIN_KERAS_\w+=\w+ ", "", line), comments=True)
    if words == ["make", "run"]:
        words = ["python", *re.search(r"python (-m trainers.*)", text_of("Makefile"))[1].split()]
    if words[0] == "nin-keras" and words[1][0] != "-":
        words = ["python", "-m", f"trainers.{words[1]}", *words[2:]]
    match words:
        case ["python", "-m", module, *flags] if module.startswith("trainers."):
            name = module.removeprefix("trainers.")
            outcome = command(name, *shortened(name, flags))
            assert outcome.status == 0, outcome.stderr
        case ["python", "-m", module, *_] if module.startswith("benchmarks."):
            importlib.import_module(module)
        case ["python", *arguments]:
            subprocess.run([sys.executable, *arguments], check=True)
        case ["unzip", "-p", archive, member]:
            assert b'"resize"' in ZipFile(archive).read(member)
        case _:
            pytest.fail(f"There is no way to run this line: {line}")


def run_workers(script):
    for port in ("2222", "2223", "2224", "2225"):
        with socket.create_server(("127.0.0.1", 0)) as free:
            script = script.replace(f":{port}", f":{free.getsockname()[1]}")
    python = f'python() {{ {shlex.quote(sys.executable)} "$@" {" ".join(SHORT)}; }}\n'
    shutil.rmtree("runs/workers", ignore_errors=True)
    subprocess.run(["bash", "-c", python + script], check=True, timeout=300)
    assert Path("runs/workers/model.tflite").exists()


@pytest.fixture(scope="module")
def lines_run():
    """Several pages show the same command, and once is enough."""
    return set()


@pytest.mark.parametrize(("language", "code"), list(snippets()))
def test_snippet(language, code, workspace, command, lines_run):
    if "import mediapipe" in code:
        if not (python := os.environ.get("NIN_KERAS_MEDIAPIPE_PYTHON")):
            pytest.skip("NIN_KERAS_MEDIAPIPE_PYTHON does not name a Python with mediapipe")
        subprocess.run([python, "-c", code], check=True)
    elif language == "python":
        images, targets = np.random.default_rng(0).uniform(0, 255, (4, 96, 96, 3)), np.arange(4)
        exec(code, {"__name__": "snippet", "images": images, "targets": targets})
    elif "#SBATCH" in code:
        subprocess.run(["bash", "-n"], input=code, text=True, check=True)
    elif "TF_CONFIG" in code:
        run_workers(code)
    else:
        for line in code.replace("\\\n", "").splitlines():
            if not line.startswith(NOT_RUN) and line not in lines_run:
                run_line(line, command)
                lines_run.add(line)


def append_to(path, table, line):
    """Adds a line before the bracket that closes the constant `table`."""
    pattern = re.compile(rf"^{table}\b.*?^(?=[)}}])", re.MULTILINE | re.DOTALL)
    path.write_text(pattern.sub(lambda found: found[0] + line, path.read_text(), count=1))


def test_the_example_architecture_is_one_file_and_two_lines(tmp_path):
    section = text_of("docs/architecture.md").partition("## Adding an architecture")[2]
    module, entry, name = re.findall(r"^```\w*\n(.*?)^```", section, re.MULTILINE | re.DOTALL)[:3]
    for package in ("nin_keras", "trainers"):
        shutil.copytree(ROOT / package, tmp_path / package)
    (tmp_path / "nin_keras/models/backbones/pyramid.py").write_text(module)
    append_to(tmp_path / "nin_keras/models/backbones/table.py", "ARCHITECTURES", entry)
    append_to(tmp_path / "trainers/options/recipe.py", "ARCHITECTURE_NAMES", name)
    program = """
from trainers import api
short = {"max_steps": 2, "batch_size": 4}
api.train("sample", arch="pyramid", output_dir="a", export=False, **short)
tuned = api.train("sample", weights="a/model.keras", output_dir="b", frozen_stage="stem", **short)
assert tuned.model.builder == "Pyramid"
api.compress("sample", model="b", output_dir="c", stages="prune", min_agreement=0, **short)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert (tmp_path / "c/model.tflite").exists()
