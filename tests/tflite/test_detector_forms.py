"""Both forms of a detector's file, against Keras and against real MediaPipe."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from nin_keras import InputError, Labels
from nin_keras.detection.boxes import Detections
from nin_keras.detection.networks import DenseDetector
from nin_keras.detection.networks.dense import anchors
from nin_keras.detection.predictors import KerasDetector
from nin_keras.detection.suppression import detections_of
from tests.spots import HEIGHT, NAMES, WIDTH, SpotDetector, spotted
from tflite import archive
from tflite.detection.anchors import anchors_of, decoded, grids_of
from tflite.detection.exporting import DetectorExport
from tflite.detection.graph_suppression import suppress
from tflite.detection.raw_exporting import RawDetectorExport
from tflite.detection.runtime import TFLiteDetector
from tflite.graph import Graph
from trainers import api

STORED = Path(__file__).parents[1] / "contract/stored"
EXAMPLE = Path(__file__).parents[2] / "examples/classify_photo.py"
PHOTOS = [spotted(seed) for seed in range(6)]
FORMS = [(form, mode) for form in (DetectorExport, RawDetectorExport) for mode in ("none", "int8")]
FORMS.append((RawDetectorExport, "full_integer"))
# All of these are in LiteRT's GPU delegate.
ON_A_GPU = {"CONV_2D", "DEPTHWISE_CONV_2D", "PAD", "ADD", "SUB", "MUL", "DEQUANTIZE", "RESHAPE"}
ON_A_GPU |= {"RESIZE_NEAREST_NEIGHBOR", "STRIDED_SLICE", "CONCATENATION", "LOGISTIC"}


@pytest.fixture(scope="module")
def model():
    return SpotDetector()


@pytest.fixture(scope="module")
def files(model):
    return [form(model).convert(mode, PHOTOS) for form, mode in FORMS]


def test_each_form_gives_the_boxes_of_keras_above_its_own_threshold(model, files):
    expected = [found.above(model.min_score) for found in KerasDetector(model).detect(PHOTOS)]
    for file in map(TFLiteDetector, files):
        for photo, boxes in zip(PHOTOS, expected, strict=True):
            found = file.predict(photo)
            assert len(found) == 3
            assert [each.label for each in found] == [NAMES[index] for index in boxes.classes]
            assert [each.score for each in found] == pytest.approx(boxes.scores, abs=0.01)
            pixels = boxes.boxes * (WIDTH, HEIGHT, WIDTH, HEIGHT)
            np.testing.assert_allclose([each.box for each in found], pixels, atol=0.2)
            assert [len(file.predict(photo, min_score=least)) for least in (0.15, 0.5)] == [4, 2]


def test_mediapipe_applies_the_threshold_and_decodes_the_same_boxes(mediapipe, files):
    photos = [photo.repeat(3, 0).repeat(2, 1) for photo in PHOTOS]
    options = [{"score_threshold": 0.3} if form is RawDetectorExport else {} for form, _ in FORMS]
    jobs = [(file, photos, given) for file, given in zip(files, options, strict=True)]
    *answers, higher = mediapipe(*jobs, (files[0], photos, {"score_threshold": 0.5}))
    assert list(map(len, higher["answers"])) == [2] * len(photos)
    for content, seen in zip(files, answers, strict=True):
        scores = seen["metadata"]["subgraph_metadata"][0]["output_tensor_metadata"][1:3][-1]
        assert scores["process_units"][-1]["options"] == {"global_score_threshold": 0.3}
        for photo, theirs in zip(PHOTOS, seen["answers"], strict=True):
            ours = TFLiteDetector(content).predict(photo)
            assert len(ours) == len(theirs) == 3
            for own, (name, score, box) in zip(ours, theirs, strict=True):
                assert (name, score) == (own.label, pytest.approx(own.score, abs=1e-3))
                left, top = box["origin_x"], box["origin_y"]
                corners = np.divide(
                    [left, top, left + box["width"], top + box["height"]], (2, 3) * 2
                )
                # In whole pixels, and from the second form they may cross the photo's edge.
                np.testing.assert_allclose(corners.clip(0, (WIDTH, HEIGHT) * 2), own.box, atol=1)


def test_the_example_finds_the_same_boxes_in_a_turned_photo(files, tmp_path, monkeypatch, capsys):
    example, turned = runpy.run_path(str(EXAMPLE)), Image.Exif()
    turned[0x0112] = 6
    model, paths = tmp_path / "m.tflite", [tmp_path / "turned.png", tmp_path / "black.png"]
    upright = PHOTOS[0].repeat(3, 0).repeat(2, 1)
    Image.fromarray(np.rot90(upright)).save(paths[0], exif=turned)
    Image.fromarray(0 * upright).save(paths[1])
    monkeypatch.setattr("sys.argv", list(map(str, [EXAMPLE, model, *paths])))
    for content in files:
        model.write_bytes(content)
        assert example["main"]() == 0
        found = TFLiteDetector(content).predict(upright)
        boxes = ", ".join(f"{x.label} {x.score:.1%} {list(map(round, x.box))}" for x in found)
        assert len(found) == 3
        assert capsys.readouterr().out == f"{paths[0]}: {boxes}\n{paths[1]}: nothing\n"


def test_the_example_runs_a_stored_file_that_has_no_threshold():
    path, photo = (
        STORED / "v1-detector/model.tflite",
        Image.open(min(STORED.glob("shapes/**/*.png"))),
    )
    found = runpy.run_path(str(EXAMPLE))["PhotoDetector"](str(path)).detect(photo)
    expected = TFLiteDetector(path).predict(np.asarray(photo), min_score=0.5)
    assert found
    assert found == [(x.label, x.score, pytest.approx(x.box)) for x in expected]


def test_only_the_second_form_is_closed_to_older_releases(files, monkeypatch):
    monkeypatch.setattr(archive, "DETAILS_FORMAT", 2)
    assert TFLiteDetector(files[0]).min_score == 0.3
    for content in files[2:]:
        with pytest.raises(InputError, match="Upgrade nin-keras"):
            TFLiteDetector(content)


def test_the_commands_take_the_second_form(model, command, tmp_path):
    path, data = tmp_path / "raw.tflite", tmp_path / "data"
    data.mkdir()
    (data / "classes.txt").write_text("\n".join(NAMES), "utf-8")
    for index, found in enumerate(KerasDetector(model).detect(PHOTOS)):
        Image.fromarray(PHOTOS[index]).save(data / f"{index}.png")
        starts, ends = np.hsplit(found.boxes[:4], 2)
        rows = np.column_stack([found.classes[:4], (starts + ends) / 2, ends - starts])
        np.savetxt(data / f"{index}.txt", rows, "%g")
    result = api.export(path, model=model, data=data, raw_boxes=True, validation_fraction=0.5)
    assert (result.quantization, result.verification.agreement) == ("float16", 1)
    assert [result.to_json()[key] for key in ("map", "fp16_map50", "fp16_map")] == [1, 1, 1]
    assert api.evaluate(data, model=path)["map"] == 1
    for given in (path, model):
        assert len(api.predict(PHOTOS[0], model=given)["annotations"]) == 3
    assert api.benchmark(path, threads=[1], seconds=0.01)["models"][0]["latency"][0]["runs"]

    flags = [f"--model={STORED}/v1-detector", f"--output={tmp_path}/old.tflite", "--raw_boxes"]
    assert "has no --raw_boxes form" in command("export", *flags).stderr
    result = api.export(path, model=model, data=data, quantization="full_integer")
    assert (result.passed, api.evaluate(data, model=path)["map50"]) == (True, 1)
    api.export(path, model=model, quantization="none", min_score=0.15)
    assert len(TFLiteDetector(path).predict(PHOTOS[0])) == 4


def test_the_real_network_in_the_second_form_has_only_what_accelerators_run():
    network = DenseDetector(Labels.from_names("abc"), "96x64", arch="mobilenet_v4", width=0.25)
    graph = Graph(RawDetectorExport(network).convert("float16"))
    assert set(map(graph.kind, graph.operators)) <= ON_A_GPU
    assert {graph.dtype(tensor) for tensor in graph.activations()} == {"float32"}

    # An NPU needs integers from the first convolution to the last.
    graph = Graph(RawDetectorExport(network).convert("int8", PHOTOS[:1]))
    kinds = list(map(graph.kind, graph.operators))
    assert (kinds.count("QUANTIZE"), kinds.count("DEQUANTIZE")) == (1, 2)


@pytest.mark.parametrize("size", [(32, 32), (96, 160), (1536, 1504)])
def test_grids_describe_the_anchors_of_any_size(size):
    two_sizes = np.vstack([anchors(*size), anchors(size[0] // 2, size[1] // 2)])
    described = anchors_of(grids_of(two_sizes))
    boxes = decoded(described, np.zeros_like(described))
    np.testing.assert_allclose(boxes, two_sizes.clip(0, 1), atol=1e-6)


@pytest.mark.parametrize(("regions", "classes"), [(5, 1), (300, 2), (2000, 80)])
def test_suppression_in_a_file_is_that_in_numpy(regions, classes):
    random = np.random.default_rng(regions)
    corners = random.uniform(0, 0.6, (regions, 2))
    boxes = np.float32(np.hstack([corners, corners + random.uniform(0.2, 0.4, (regions, 2))]))
    scores = np.float32(random.random((regions, classes)) ** 8)
    *found, count = suppress(tf.constant(boxes), tf.constant(scores))
    for part, expected in zip(found, vars(detections_of(boxes, scores)).values(), strict=True):
        np.testing.assert_array_equal(part[:count], expected)


def test_agreement_counts_the_boxes_that_the_models_threshold_keeps(model):
    boxes = np.array([[0, 0, 0.2, 0.2], [0.5, 0.5, 0.7, 0.7], [0.8, 0, 1, 0.2]])
    found = Detections(boxes, np.zeros(3, int), np.array([0.45, 0.35, 0.1]))
    task = DetectorExport(model)
    assert task.compare([found], [found.take([0, 1])]).agreement == 1
    assert task.compare([found], [found.take([0, 2])]).agreement == 2 / 3
