"""`export --c_source` and examples/firmware.cc, through real compilers."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

from nin_keras import Classifier, Labels
from tests.spots import SpotDetector, spotted
from tflite.c_source import c_name, c_sources
from tflite.converter import convert
from tflite.detection.raw_exporting import RawDetectorExport
from tflite.graph import Graph
from tflite.interpreter import open_interpreter
from trainers import api

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="it needs gcc and g++")

FIRMWARE = Path(__file__).parents[2] / "examples/firmware.cc"
STAND_IN = Path(__file__).with_name("micro_stand_in")
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
LANGUAGES = {"c99": ["gcc", "-std=c99"], "c++11": ["g++", "-std=c++11", "-x", "c++"]}
NAMES = ['"}; #error */ \\', "??/ é7 %s\n緑", "{name}\\x41"]
DUMP = """
#include <stdio.h>
#include "m.h"
int main(void) {
  int i;
  fwrite(m_data, 1, sizeof m_data, stdout);
  for (i = 0; i < M_LABEL_COUNT; i++) fprintf(stderr, "%s%c", m_labels[i], 0);
  return (int)((uintptr_t)m_data % 16);
}
"""


def run(folder, *line, given=b""):
    done = subprocess.run(line, cwd=folder, input=given, capture_output=True, timeout=100)
    assert done.returncode == 0, done.stderr.decode()
    return done


def write(folder, sources):
    for name, text in sources.items():
        (folder / name).write_text(text, "ascii")


def constants(header):
    return {key: float(value) for key, value in re.findall(r"#define (\w+) ([^f\s]+)", header)}


@pytest.fixture(scope="module")
def micro():
    return pytest.importorskip("tflite_micro", reason="it is in the micro extra").runtime


@pytest.fixture(scope="module")
def exported(micro, colour_model, colour_photos, tmp_path_factory):
    path = tmp_path_factory.mktemp("firmware") / "model.tflite"
    api.export(path, model=colour_model(), data=colour_photos, c_source=True)
    return path


@pytest.fixture(scope="module")
def oddly_named():
    images = keras.Input((4, 6, 3))
    scores = keras.layers.Dense(3, "softmax")(keras.layers.GlobalAveragePooling2D()(images))
    model = Classifier(images, scores, labels=Labels(("a", "b", "c"), NAMES))
    return convert(model, "int8", [np.zeros((4, 6, 3), np.uint8)])


@pytest.mark.parametrize("language", LANGUAGES)
def test_it_compiles_without_warnings_to_the_file_and_its_labels(oddly_named, language, tmp_path):
    write(tmp_path, c_sources(oddly_named, "m", 4096) | {"dump.c": DUMP})
    assert not run(tmp_path, *LANGUAGES[language], *STRICT, "dump.c", "m.c").stderr
    done = run(tmp_path, "./a.out")
    assert done.stdout == oddly_named
    assert done.stderr.decode().split("\0")[:-1] == NAMES


def test_the_example_adds_exactly_the_files_operators_and_names_the_best_class(exported, tmp_path):
    run(tmp_path, "gcc", "-c", *STRICT, exported.with_suffix(".c"))
    paths = f"-I{STAND_IN}", f"-I{exported.parent}", FIRMWARE, STAND_IN / "camera.cc", "model.o"
    run(tmp_path, "g++", "-std=c++17", *STRICT, *paths)
    lines = run(tmp_path, "./a.out", given=bytes([0, 64, 192, 128, 128, 0])).stdout.decode()
    *added, _, first, tied = lines.splitlines()
    graph = Graph(exported.read_bytes())
    assert added == sorted(set(map(graph.kind, graph.operators)))
    assert (first, tied) == ("синий 🌊: 75 percent", "rouge é: 50 percent")


def test_the_header_has_an_arena_in_which_tflite_micro_runs(micro, exported):
    found = constants(exported.with_suffix(".h").read_text())
    shape = [int(found[f"MODEL_INPUT_{side}"]) for side in ("HEIGHT", "WIDTH", "CHANNELS")]
    interpreter = micro.Interpreter.from_file(
        str(exported), arena_size=int(found["MODEL_ARENA_SIZE"])
    )
    pixels = np.full([1, *shape], (40, 200, 40)) / found["MODEL_INPUT_SCALE"]
    interpreter.set_input(np.uint8(pixels + found["MODEL_INPUT_ZERO_POINT"]), 0)
    interpreter.invoke()
    assert interpreter.get_output(0).argmax() == 1
    assert (shape, found["MODEL_CROP_FRACTION"]) == ([16, 20, 3], 0.9)


def test_a_detectors_header_has_what_decoding_needs(tmp_path):
    content = RawDetectorExport(SpotDetector()).convert("full_integer", [spotted(0)])
    write(tmp_path, sources := c_sources(content, "m", None))
    run(tmp_path, "gcc", "-c", *STRICT, "m.c")
    found, deltas = constants(sources["m.h"]), open_interpreter(content).get_output_details()[0]
    assert (found["M_BOX_DELTAS_SCALE"], found["M_BOX_DELTAS_ZERO_POINT"]) == deltas["quantization"]
    assert [found[f"M_{key}"] for key in ("GRID0_ROWS", "GRID0_COLUMNS", "MIN_SCORE")] == [
        12,
        20,
        0.3,
    ]
    assert "M_ARENA_SIZE" not in found


def test_names_become_identifiers():
    stems = "model", "My cats-v2.1", "2nd", '"*/', "緑"
    assert list(map(c_name, stems)) == ["model", "my_cats_v2_1", "model_2nd", "model", "model"]


def test_it_replaces_only_its_own_source(colour_model, command, tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "tflite_micro", None)
    colour_model().save(tmp_path / "m.keras")
    flags = f"--model={tmp_path}/m.keras", f"--output={tmp_path}/m.tflite", "--c_source"
    assert (
        "does not run --quantization=dynamic"
        in command("export", *flags, "--quantization=dynamic").stderr
    )
    for _ in range(2):
        assert command("export", *flags, "--quantization=none").status == 0
    assert "no size for the arena" in caplog.text
    assert command("export", *flags[:2], "--quantization=none").status == 0
    assert "m.c still holds an earlier model" in caplog.text
    other = f"--output={tmp_path}/m-.tflite", "--c_source", "--quantization=none"
    assert "is called m.c too" in command("export", flags[0], *other).stderr
    (tmp_path / "m.c").write_text("int mine;")
    assert "so it is kept" in command("export", *flags, "--quantization=none").stderr
    assert (tmp_path / "m.c").read_text() == "int mine;"
