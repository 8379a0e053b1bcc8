"""The detector's commands, from photos to MediaPipe."""

import json
import shutil
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from nin_keras.data import read_image
from nin_keras.detection.boxes import object_count
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.errors import InputError
from nin_keras.models.backbones import ARCHITECTURES
from nin_keras.resizing import ResizeRule
from tflite.detection.runtime import TFLiteDetector
from trainers import api

pytestmark = pytest.mark.slow

TINY = ["--width=0.25", "--last_module=3a", "--precision=float32"]
FAST = [*TINY, "--image_size=64", "--epochs=30"]


@pytest.fixture(scope="module")
def run(process, shapes, tmp_path_factory):
    """Trained on two replicas."""
    folder = tmp_path_factory.mktemp("detector")
    flags = [f"--data={shapes}", f"--output_dir={folder}", "--cpu_replicas=2", *FAST]
    outcome = process("detector", "train", *flags)
    assert outcome.status == 0, outcome.stderr
    return folder


@pytest.fixture(scope="module")
def photos(shapes):
    return sorted((shapes / "val").iterdir())


def test_it_learns_and_the_phone_file_keeps_up(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["keras"]["map50"] > 0.9
    assert metrics["tflite"]["map50"] > 0.9
    assert metrics["tflite"]["agreement"] > 0.9
    assert metrics["tflite"]["fp16_agreement"] > 0.9
    assert metrics["tflite"]["fp16_map50"] == pytest.approx(metrics["tflite"]["map50"], abs=0.02)


def test_a_run_that_has_learnt_little_says_why(command, run, shapes, tmp_path, caplog):
    flags = [f"--data={shapes}", f"--output_dir={tmp_path}", *TINY, "--image_size=96x64"]
    outcome = command("detector", "train", *flags, "--max_steps=2", "--export=false")
    assert "Input: 96x64 px, as given" in caplog.text
    assert "has learnt little. The run had 0.2% of the usual length" in outcome.stdout
    top = (tmp_path / "report.html").read_text(encoding="utf-8").split("</header>")[0]
    assert "0.2% of the usual length" in top
    assert "diagnosis" not in json.loads((run / "metrics.json").read_text())


def test_a_budget_takes_the_deepest_cut_that_fits(command, shapes, tmp_path, monkeypatch):
    family = ARCHITECTURES["mobilenet_v4"]
    monkeypatch.setitem(ARCHITECTURES, "mobilenet_v4", replace(family, stages=family.stages[:3]))
    # In place of a clock: a millisecond for 1,000 pixels.
    monkeypatch.setattr("trainers.tasks.budget.latency", pixels_as_latency)
    flags = [f"--data={shapes}", f"--output_dir={tmp_path}", "--arch=mobilenet_v4", "--width=0.25"]
    flags += ["--max_steps=1", "--mirror", "--photometric=0", "--quantization=none", "--json"]
    flags += ["--max_latency_ms=13", "--max_size_mb=0.088"]
    metrics = command("detector", "train", *flags).json
    tried = [
        (c["last_module"], c["image_size"], c["fits"]) for c in metrics["budget"]["candidates"]
    ]
    assert tried == [
        ("3a", "160x96", False),
        ("3a", "128x64", True),
        ("4a", "128x64", True),
        ("4b", "128x64", False),
    ]
    assert [metrics["settings"][key] for key in ("last_module", "image_size")] == ["4a", "128x64"]
    assert metrics["tflite"]["size_bytes"] <= 88_000
    assert command("detector", "train", *flags).json == metrics


def test_a_run_resumes_exactly(shapes, tmp_path):
    def train(name, **more):
        tiny = {"width": 0.1, "last_module": "3a", "image_size": "192x160", "max_steps": 8}
        settled = {"batch_size": 20, "mirror": True, "photometric": 0.5, "export": False}
        return api.train_detector(
            str(shapes), output_dir=tmp_path / name, **tiny, **settled, **more
        )

    def interrupt(row):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("resumed", on_epoch=interrupt)
    resumed, straight = train("resumed"), train("straight")
    assert len(resumed.metrics["history"]) == 2
    for ours, expected in zip(
        resumed.model.get_weights(), straight.model.get_weights(), strict=True
    ):
        np.testing.assert_array_equal(ours, expected)


def pixels_as_latency(content):
    _, height, width, _ = Interpreter(model_content=content).get_input_details()[0]["shape"]
    return SimpleNamespace(median_ms=int(height * width) / 1000)


def test_the_report_shows_curves_and_keeps_names_as_text(run):
    page = (run / "report.html").read_text(encoding="utf-8")
    assert page.count("by Recall") == 2
    best = json.loads((run / "metrics.json").read_text())["keras"]["best_threshold"]
    assert best["f1"] > 0.9
    assert f"score {best['min_score']:.2f} or more" in page
    assert "&lt;b&gt;blue" in page
    assert "<b>blue" not in page


@pytest.mark.parametrize("kind", ["keras", "tflite"])
def test_pycocotools_scores_the_predictions_as_evaluate_does(
    command, run, shapes, photos, tmp_path, kind
):
    model = f"--model={run}/model.{kind}"
    scores = command("detector", "evaluate", model, f"--data={shapes}", "--json").json
    flags = [f"--output_dir={tmp_path}", "--min_score=0", "--json"]
    printed = command("detector", "predict", *photos[:3], model, *photos[3:], *flags).json
    assert printed == COCO(tmp_path / "detections.json").dataset
    truth = COCO(shapes / "annotations/instances_val.json")
    evaluator = COCOeval(truth, truth.loadRes(printed["annotations"]), "bbox")
    evaluator.evaluate(), evaluator.accumulate(), evaluator.summarize()
    assert [scores["map"], scores["map50"]] == pytest.approx(evaluator.stats[:2], abs=0.005)
    assert scores["map50"] == json.loads((run / "metrics.json").read_text())[kind]["map50"]


def test_predictions_of_a_rotated_photo_are_upright_and_a_bad_file_costs_no_others(
    command, run, photos, tmp_path
):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(photos[1]).rotate(90, expand=True).save(tmp_path / "1.png", exif=exif)
    (tmp_path / "bad.jpg").write_text("text")
    files = [tmp_path / "bad.jpg", photos[1], tmp_path / "1.png"]
    flags = [f"--model={run}/model.tflite", f"--output_dir={tmp_path}", "--json"]
    outcome = command("detector", "predict", *files, *flags)
    document = json.loads(outcome.stdout)
    plain, rotated = (
        [a["bbox"] for a in document["annotations"] if a["image_id"] == n] for n in (2, 3)
    )
    assert (outcome.status, len(document["errors"]), len(plain)) == (2, 1, 2)
    assert plain == rotated
    first, second = (image["picture"] for image in document["images"])
    assert first != second
    assert np.abs(read_image(first).astype(int) - read_image(photos[1])).max() > 100


def test_predictions_are_labels_only_if_their_file_is_named(command, run, photos, tmp_path):
    copy, folder = shutil.copy(photos[1], tmp_path), tmp_path / "found"
    command("detector", "predict", copy, f"--model={run}/model.tflite", f"--output_dir={folder}")
    written = load_detection_dataset(str(folder / "detections.json"), None)
    assert object_count(written.validation.targets) == 2
    with pytest.raises(InputError, match="a detector's predictions"):
        load_detection_dataset(str(tmp_path), None)


def test_an_earlier_detector_is_a_start(command, run, shapes, tmp_path):
    flags = ["train", f"--data={shapes}", f"--output_dir={tmp_path}", *TINY, "--image_size=64"]
    flags += [f"--weights={run}/model.keras", "--max_steps=1", "--quantization=none", "--json"]
    assert "--batch_norm=true" in command("detector", *flags, "--batch_norm=false").stderr
    assert command("detector", *flags).json["keras"]["map50"] > 0.9


def test_mediapipe_finds_the_same_objects(mediapipe, run, photos):
    pixels = [read_image(photo).copy() for photo in photos[1:4]]
    (seen,) = mediapipe(((run / "model.tflite").read_bytes(), pixels))
    ours = TFLiteDetector(run / "model.tflite")
    ours.resize_rule = ResizeRule(ours.resize_rule.height, ours.resize_rule.width, stretch=True)
    for theirs, found in zip(seen["answers"], ours.detect(pixels), strict=True):
        assert len(theirs) == len(found.above(ours.min_score).scores)
        for name, score, box in theirs[:2]:
            left, top = box["origin_x"], box["origin_y"]
            corners = [left, top, left + box["width"], top + box["height"]]
            distances = np.abs(found.boxes * (96, 60, 96, 60) - corners).max(1)
            (same, *_) = np.flatnonzero(distances < 3)
            assert name == ours.labels.names[found.classes[same]]
            assert score == pytest.approx(found.scores[same], abs=0.05)


def test_a_finished_run_is_kept_or_exported_again(command, run, shapes, tmp_path):
    folder = shutil.copytree(run, tmp_path / "run")
    flags = ["train", f"--data={shapes}", f"--output_dir={folder}", *FAST, "--json"]
    before = json.loads((folder / "metrics.json").read_text())
    assert command("detector", *flags).json == before
    after = command("detector", *flags, "--quantization=none").json
    assert after["history"] == before["history"]
    assert after["tflite"]["map"] == pytest.approx(before["keras"]["map"], abs=0.005)


def test_a_saved_detector_exports_as_its_run_did(command, run, shapes, tmp_path):
    flags = [f"--model={run}/model.keras", f"--data={shapes}", f"--output={tmp_path}/m.tflite"]
    found = command("detector", "export", *flags, "--json").json
    expected = json.loads((run / "metrics.json").read_text())["tflite"]
    for key in ("map50", "keras_map50", "fp16_map50"):
        assert found[key] == pytest.approx(expected[key], abs=0.02)
    assert (
        TFLiteDetector(tmp_path / "m.tflite").labels == TFLiteDetector(run / "model.tflite").labels
    )


def test_the_papers_method_and_its_ensembles(command, run, shapes, photos, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    for split, count in (("train", 6), ("val", 3)):
        file = data / f"annotations/instances_{split}.json"
        document = json.loads(file.read_text())
        document["images"], document["annotations"] = (
            document["images"][:count],
            document["annotations"][: 2 * count - 2],
        )
        file.write_text(json.dumps(document))
    flags = [*TINY, "--image_size=24", "--epochs=40", "--batch_size=40", "--learning_rate=0.01"]
    flags += ["--recipe=rcnn", f"--data={data}", f"--output_dir={tmp_path / 'rcnn'}", "--json"]
    metrics = command("detector", "train", *flags).json
    assert metrics["keras"]["map50"] > 0.5
    assert metrics["tflite"] is None

    rcnn = f"--model={tmp_path}/rcnn/model.keras"
    scored = ["evaluate", rcnn, f"--data={data}", "--json"]
    assert command("detector", *scored, rcnn).json["map"] == metrics["keras"]["map"]
    assert command("detector", *scored, f"--model={run}/model.tflite").json["map50"] > 0.8


def test_mobilenet_v4_learns_as_a_backbone_and_keeps_up_in_int8(command, shapes, tmp_path):
    flags = ["--arch=mobilenet_v4", "--width=0.25", "--last_module=4a", "--precision=float32"]
    flags += ["--image_size=64", "--epochs=30", "--json"]
    outcome = command("detector", "train", f"--data={shapes}", f"--output_dir={tmp_path}", *flags)
    assert min(outcome.json[kind]["map50"] for kind in ("keras", "tflite")) > 0.8


def test_mistakes(command, run, shapes, photos, tmp_path, monkeypatch):
    stored = "tests/contract/stored/v1/model"
    train = ["detector", "train", f"--data={shapes}", f"--output_dir={tmp_path / 'run'}"]
    predict = ["detector", "predict", photos[0], f"--model={run}/model.tflite"]
    export = ["detector", "export", f"--data={shapes}", f"--output={tmp_path / 'new.tflite'}"]
    labels = shapes / "annotations/instances_val.json"
    for line, message in [
        (["detector"], "detector train"),
        ([*export, f"--model={run}/model.tflite"], "already converted"),
        ([*train, "--image_size=100"], "multiple of 32"),
        ([*train, "--recipe=rcnn", "--quantization=float16"], "no TFLite file"),
        (["compress", f"--model={run}/model.keras", *train[2:]], "a model for detection"),
        ([*predict, f"--output={labels}"], "not written by this command"),
        ([*predict, f"--model={stored}.keras"], "for classification and detection"),
        ([*predict, "--top=1"], "--top is not for detection"),
    ]:
        outcome = command(*line)
        assert outcome.status == 2
        assert message in outcome.stderr
    monkeypatch.setitem(sys.modules, "anyascii", None)
    assert "nin-keras[detect]" in command(*train).stderr
