"""Budgets for a microcontroller, against the real TFLite Micro."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest

import nin_keras
from nin_keras.data import load_dataset
from nin_keras.errors import InputError
from nin_keras.models import cost_table
from nin_keras.models.backbones import ARCHITECTURES
from nin_keras.models.build import build_classifier
from tflite import gate
from tflite.benchmark.multiply_adds import multiply_adds
from tflite.converter import convert
from tflite.verification import Verification
from trainers.options.run import RunOptions
from trainers.tasks.budget import Candidate
from trainers.tasks.classification import budget
from trainers.tasks.classification.job import ClassificationJob

STORED = Path(__file__).parents[3] / "contract/stored"


@pytest.fixture(scope="module")
def runtime():
    return pytest.importorskip("tflite_micro", reason="it is in the micro extra").runtime


@pytest.fixture
def planned(monkeypatch):
    """Plans a run with its search. Sizes are estimated from the networks, with no conversion."""

    def estimate(options, dataset, recipe):
        weights = {"nin_tiny": 0.08, "nin_wide": 1.8, "nin_large": 3.7, "mobilenet_v4": 0.05}
        size, area = weights[recipe.arch] * recipe.width**2, recipe.image_size**2
        return Candidate(recipe.last_module, recipe.image_size, 1, size, None, size * area)

    monkeypatch.setattr(budget, "_measure", estimate)
    monkeypatch.setattr("trainers.tasks.classification.job.starting_weights", lambda *_: "imagenet")

    def plan(colours, image_size, **options):
        job = ClassificationJob(RunOptions.of("train", {"data": str(colours), **options}))
        job.load()
        job.dataset = replace(job.dataset, image_size=image_size)
        return job.plan(1, job.search(job.plan(1, None))).settings

    return plan


def test_a_run_keeps_to_its_ram_and_says_what_it_needs(
    runtime, command, colours, tmp_path, monkeypatch
):
    monkeypatch.setattr(budget, "WIDTHS", (0.25, 1.0))
    flags = [f"--data={colours}", f"--output_dir={tmp_path}", "--max_steps=2", "--batch_size=8"]
    flags += ["--arch=nin_tiny", "--quantization=full_integer", "--min_agreement=0"]
    flags += ["--max_ram_kb=9", "--precision=float32"]
    outcome = command("train", *flags)
    metrics = command("train", *flags, "--json").json
    narrow, wide = metrics["budget"]["candidates"]
    assert (narrow["chosen"], wide["fits"], metrics["settings"]["width"]) == (True, False, 0.25)

    file, path = metrics["tflite"], str(tmp_path / "model.tflite")
    runtime.Interpreter.from_file(path, arena_size=9 * 1024).invoke()
    with pytest.raises(RuntimeError):
        runtime.Interpreter.from_file(path, arena_size=file["arena_bytes"] - 16)
    assert narrow["ram_kb"] * 1024 == pytest.approx(1.05 * file["arena_bytes"], abs=16)
    assert narrow["size_mb"] * 1e6 == pytest.approx(file["size_bytes"], rel=0.01)
    assert file["multiply_adds"] == cost_table(tmp_path / "model.keras").multiply_adds

    ram = f"{narrow['ram_kb']:.1f} KiB"
    assert f"Firmware:     {ram} of RAM" in outcome.stdout
    page = " ".join((tmp_path / "report.html").read_text().split())
    assert f"<dt>RAM</dt><dd><b>{ram}" in page
    assert "nin_tiny of width 0.25, trained from scratch, and takes 16 px" in page


@pytest.mark.parametrize(
    ("size_mb", "arch", "width"),
    [
        (4, "nin_large", 1),
        (2, "nin_wide", 1),
        (0.5, "nin_wide", 0.5),
        (0.096, "nin_tiny", 1),
        (0.03, "nin_tiny", 0.5),
    ],
)
def test_many_small_images_get_the_largest_nin_that_fits(
    planned, colours, monkeypatch, size_mb, arch, width
):
    monkeypatch.setattr("trainers.tasks.classification.defaults.MANY_SMALL_IMAGES", 10)
    found = planned(colours, (32, 32), max_size_mb=size_mb)
    assert (found["arch"], found["width"], found["image_size"]) == (arch, width, 32)


def test_photos_get_a_nin_from_scratch_if_no_cut_fits(planned, colours, caplog):
    found = planned(colours, None, max_size_mb=0.03)
    assert (found["arch"], found["width"], found["weights"]) == ("nin_tiny", 0.5, None)
    assert (found["frozen_stage"], found["frozen_statistics"]) == (None, False)
    assert "so nin_tiny is trained from scratch" in caplog.text


@pytest.mark.parametrize("options", [{"weights": "imagenet"}, {"frozen_stage": "4a"}])
def test_a_fine_tune_that_was_asked_for_is_not_replaced(planned, colours, options):
    with pytest.raises(InputError, match=r"`max_size_mb=0.05`. Or train `arch=nin_tiny`"):
        planned(colours, None, max_size_mb=0.03, **options)


@pytest.mark.parametrize("name", [["train"], ["detector", "train"]])
def test_without_the_extra_it_is_refused_at_once(command, tmp_path, monkeypatch, name):
    monkeypatch.setitem(sys.modules, "tflite_micro", None)
    outcome = command(*name, "--data=absent", f"--output_dir={tmp_path}", "--max_ram_kb=256")
    assert outcome.status == 2
    assert "pip install 'nin-keras[micro]'" in outcome.stderr


def test_a_mode_that_micro_cannot_run_is_refused(runtime):
    content = (STORED / "v1-detector/model.tflite").read_bytes()
    with pytest.raises(InputError, match=r"TOPK_V2.*`quantization=full_integer`"):
        Candidate.of("3a", 32, content, with_ram=True)


@pytest.mark.slow
def test_a_detector_keeps_to_its_ram(runtime, command, tmp_path):
    flags = [f"--data={STORED}/shapes", f"--output_dir={tmp_path}", "--arch=mobilenet_v4"]
    flags += ["--width=0.25", "--last_module=3a", "--max_steps=1", "--mirror", "--photometric=0"]
    flags += ["--quantization=full_integer", "--min_agreement=0", "--max_ram_kb=80", "--json"]
    first, *_, last = command("detector", "train", *flags).json["budget"]["candidates"]
    assert first["ram_kb"] > 80 >= last["ram_kb"]
    runtime.Interpreter.from_file(str(tmp_path / "model.tflite"), arena_size=80 * 1024).invoke()


def test_the_final_file_is_checked_again(runtime, tmp_path):
    content = (STORED / "v1/model.tflite").read_bytes()
    file = gate.Candidate(content, "int8", Verification([], {}, None, (), False))

    def warnings(**budget):
        return " ".join(gate.Gate(**budget).write_best(tmp_path / "m.tflite", file).warnings)

    arena_kb = file.micro.arena_bytes / 1024
    assert not warnings(max_ram_kb=1.06 * arena_kb, max_size_mb=len(content) / 1e6)
    assert "is over `max_ram_kb`" in warnings(max_ram_kb=1.04 * arena_kb)
    assert "is over `max_size_mb`" in warnings(max_size_mb=(len(content) - 1) / 1e6)


def test_a_files_multiply_adds_are_its_networks():
    model = nin_keras.MobileNetV4(width=0.25, last_module="4a", input_shape=(33, 49, 3), classes=3)
    assert multiply_adds(convert(model, "none")) == cost_table(model).multiply_adds


def test_the_tiny_network_fits_in_96_kb():
    data = load_dataset("sample")
    model = build_classifier(ARCHITECTURES["nin_tiny"], labels=data.labels, batch_norm=True)
    assert len(convert(model, "full_integer", [data.train.image(0)])) < 96_000
