"""What a run on photos does when the user says little."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import nin_keras
from nin_keras.data import load_dataset
from nin_keras.errors import InputError
from nin_keras.resizing import ResizeRule
from tests.nin_keras.weights.conftest import timm_arrays, timm_file  # noqa: F401
from tflite.runtime import TFLitePredictor
from trainers import api
from trainers.options.run import RunOptions
from trainers.tasks.classification.job import ClassificationJob
from trainers.tasks.detection.job import DetectionJob

SHAPES = str(Path(__file__).parents[2] / "contract/stored/shapes")
QUICK = {"image_size": 32, "last_module": "3a", "batch_size": 4, "export": False}


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """16:9 photos whose class shows only near the left or the right edge."""
    root, random = tmp_path_factory.mktemp("wide"), np.random.default_rng(0)
    for number in range(120):
        picture = Image.fromarray(random.integers(90, 130, (72, 128, 3), np.uint8))
        if number % 2:
            x, y = random.choice([2, 106]), random.integers(10, 42)
            ImageDraw.Draw(picture).ellipse([x, y, x + 20, y + 20], fill="red")
        (folder := root / ["sound", "stained"][number % 2]).mkdir(exist_ok=True)
        picture.save(folder / f"{number}.png")
    return root


@pytest.fixture(scope="module")
def run(wide, tmp_path_factory):
    options = {"arch": "nin_small", "width": 0.5, "image_size": "48x28", "unknown": True}
    options |= {"max_steps": 60, "batch_size": 16, "unknown_keep": 0.9, "precision": "float32"}
    return api.train(wide, output_dir=tmp_path_factory.mktemp("run"), **options)


@pytest.fixture
def offline(monkeypatch):
    def fail(*arguments, **more):
        raise OSError("no network")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail)


def settings(job, command, **options):
    job = job(RunOptions.of(command, options))
    job.load()
    return job.plan(1, None).settings


def test_the_whole_of_a_wide_photo_is_seen(run):
    assert run.metrics["keras"]["unknown"]["top1_without"] > 0.9
    rule = ResizeRule(28, 48, stretch=True)
    assert run.model.resize_rule == TFLitePredictor(run.folder / "model.tflite").resize_rule == rule
    assert run.metrics["tflite"]["phone_resize_top1"] == run.metrics["tflite"]["top1"]


def test_mediapipe_gives_the_reported_score_with_no_cropping(run, wide, mediapipe):
    data = load_dataset(wide)
    photos = list(map(data.validation.image, range(len(data.validation))))
    [found] = mediapipe(((run.folder / "model.tflite").read_bytes(), photos))
    truth = [data.labels.names[target] for target in data.validation.targets]
    hits = [best[0][0] == name for best, name in zip(found["answers"], truth, strict=True)]
    assert np.mean(hits) == pytest.approx(run.metrics["tflite"]["top1"], abs=1.01 / len(hits))


@pytest.mark.slow
@pytest.mark.parametrize("option", ["weights", "model"])
def test_training_on_from_a_runs_folder_keeps_unknown_and_the_rule(run, wide, tmp_path, option):
    options = {option: run.folder, "max_steps": 1, "export": False, "output_dir": tmp_path}
    for _ in ("trained", "found finished"):
        later = api.train(wide, **options)
        assert later.model.labels == run.model.labels
        assert later.model.resize_rule == run.model.resize_rule
    assert later.metrics["settings"]["unknown_keep"] == 0.9
    start = {
        option: run.folder / "model.keras" if option == "model" else f"{run.folder}/model.keras"
    }
    assert not settings(ClassificationJob, "train", data=str(wide), unknown=False, **start)[
        "unknown"
    ]


@pytest.mark.parametrize(
    ("command", "options", "arch", "weights", "for_camera"),
    [
        ("train", {}, "mobilenet_v4", "imagenet", True),
        ("train", {"weights": "imagenet"}, "mobilenet_v4", "imagenet", True),
        ("train", {"max_size_mb": 1.0, "dropout": 0.1}, "mobilenet_v4", "imagenet", True),
        ("train", {"weights": "imagenet", "aux_heads": True}, "googlenet", "imagenet", True),
        ("train", {"weights": "imagenet", "batch_norm": False}, "googlenet", "imagenet", True),
        ("train", {"last_module": "3b"}, "googlenet", "imagenet", True),
        ("train", {"weights": "a.caffemodel"}, "googlenet", "a.caffemodel", True),
        ("train", {"arch": "mobilenet_v4"}, "mobilenet_v4", None, True),
        ("train", {"width": 1.0}, "googlenet", None, True),
        ("train", {"head": "dense"}, "googlenet", None, True),
        ("train", {"aux_heads": False}, "googlenet", None, True),
        ("train", {"batch_norm": True}, "googlenet", None, True),
        ("train", {"recipe": "googlenet"}, "googlenet", None, False),
        ("imagenet", {}, "googlenet", None, False),
        ("imagenet", {"weights": "imagenet"}, "googlenet", "imagenet", False),
    ],
)
def test_the_network_follows_from_the_flags(wide, command, options, arch, weights, for_camera):
    found = settings(ClassificationJob, command, data=str(wide), **options)
    assert (found["arch"], found["weights"]) == (arch, weights)
    assert {found[name] for name in ("stretch", "tilt", "blur", "dim", "tint")} == {for_camera}
    assert found["crop_fraction"] == (1 if for_camera else 0.875)


def test_small_images_keep_their_network_and_augmentation():
    found = settings(ClassificationJob, "train", data="sample")
    assert (found["arch"], found["weights"], found["crop"]) == ("nin_small", None, "pad")
    assert not any(found[name] for name in ("tilt", "blur", "dim", "tint"))


def test_no_recolouring_means_no_change_of_light(wide):
    found = settings(ClassificationJob, "train", data=str(wide), photometric=0.0, dim=True)
    assert (found["tint"], found["dim"]) == (False, True)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("mobilenet_v4", "imagenet")),
        ({"weights": "imagenet"}, ("mobilenet_v4", "imagenet")),
        ({"width": 0.5}, ("googlenet", None)),
        ({"recipe": "rcnn"}, ("googlenet", None)),
    ],
)
def test_a_detectors_network_follows_from_the_flags(options, expected):
    found = settings(DetectionJob, "detector train", data=SHAPES, **options)
    assert (found["arch"], found["weights"]) == expected


def test_an_earlier_detector_brings_its_network():
    weights = f"{SHAPES}/../v1-detector/model.keras"
    found = settings(DetectionJob, "detector train", data=SHAPES, weights=weights)
    assert (found["arch"], found["width"], found["last_module"]) == ("googlenet", 0.125, "3a")


def test_the_default_fine_tunes_and_reports_each_condition(wide, tmp_path, monkeypatch, timm_file):  # noqa: F811
    monkeypatch.setattr("nin_keras.weights.pretrained.Pretrained.path", lambda _: timm_file)
    result = api.train(wide, output_dir=tmp_path, max_steps=1, **QUICK | {"image_size": 72})
    start = nin_keras.MobileNetV4(weights="imagenet", last_module="3a", classes=2)
    kernels = (model.get_layer("block_2a").weights[0] for model in (result.model, start))
    np.testing.assert_allclose(*kernels, atol=1e-3)
    unchanged, *others = result.metrics["conditions"]
    assert unchanged["top1"] == result.metrics["keras"]["top1"]
    section = (
        (tmp_path / "report.html")
        .read_text()
        .partition('id="camera"')[2]
        .partition("</section>")[0]
    )
    assert section.count("<img") == 1 + len(others) == 9


@pytest.mark.slow
@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize("detects", [False, True])
def test_offline_a_new_run_names_both_ways_on_and_an_old_one_resumes(wide, tmp_path, detects):
    train, data = (api.train_detector, SHAPES) if detects else (api.train, wide)
    with pytest.raises(InputError, match=r"(?s)no network.*save it as.*`arch=googlenet`"):
        train(data, output_dir=tmp_path / "new", max_steps=1, **QUICK)

    # As an earlier release recorded the same command: from scratch, and with no newer setting.
    newer = ["tilt", "blur", "dim", "tint", *([] if detects else ["stretch"])]
    begin = train if detects else api.imagenet
    begun = begin(data, output_dir=tmp_path / "old", arch="googlenet", max_steps=1, **QUICK)
    record = json.loads((begun.folder / "run.json").read_text())
    record["flags"] = {name: value for name, value in QUICK.items() if name != "export"} | {
        "max_steps": 1
    }
    record.pop("augmentation", None)
    record["settings"] = {k: v for k, v in record["settings"].items() if k not in newer}
    (begun.folder / "run.json").write_text(json.dumps(record))

    resumed = train(data, output_dir=begun.folder, max_steps=2, **QUICK).metrics
    assert resumed["settings"] == begun.metrics["settings"] | {"max_steps": 2}
    assert resumed["history"][0] == begun.metrics["history"][0]
