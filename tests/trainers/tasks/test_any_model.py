"""`evaluate`, `predict` and `export` on the models of each task, in files and in memory."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from nin_keras import InputError
from nin_keras.data import read_image
from trainers import api

STORED = Path(__file__).parents[2] / "contract/stored"
SHAPES, DETECTOR, CLASSIFIER = STORED / "shapes", STORED / "v1-detector", STORED / "v1"
PHOTO = min((SHAPES / "val").iterdir())


@pytest.fixture(scope="module")
def detector():
    return keras.saving.load_model(DETECTOR / "model.keras")


def test_a_detector_scores_alike_under_either_name(command, detector):
    flags = [f"--model={DETECTOR}", f"--data={SHAPES}", "--json"]
    scores = command("evaluate", *flags).json
    assert scores == command("detector", "evaluate", *flags).json
    assert scores["task"] == "detection"
    assert api.evaluate(SHAPES, model=detector)["map50"] == scores["map50"] > 0.3


def test_a_detector_in_memory_is_exported(detector, tmp_path):
    result = api.export(tmp_path / "d.tflite", model=detector, data=SHAPES, quantization="none")
    assert result.to_json()["map50"] == pytest.approx(result.to_json()["keras_map50"], abs=1e-3)
    assert "mAP" in result.summary()


def test_a_detector_finds_the_same_in_memory_and_then_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"model": DETECTOR / "model.tflite", "min_score": 0.1}
    in_memory = api.predict([read_image(PHOTO)], **options)
    assert not list(tmp_path.iterdir())
    assert in_memory["annotations"] == api.predict(PHOTO, **options)["annotations"] != []
    assert (tmp_path / "detections/detections.json").exists()


def test_arrays_and_pillow_images_get_the_answers_of_their_file(tmp_path):
    pixels = read_image(PHOTO)
    turned, exif = Image.fromarray(pixels).rotate(90, expand=True), Image.Exif()
    exif[0x0112] = 6
    turned.save(tmp_path / "turned.png", exif=exif)
    images = [PHOTO, pixels, Image.open(tmp_path / "turned.png"), np.stack([pixels, pixels])]
    answers = api.predict(images, model=CLASSIFIER / "model.tflite")
    assert [each["path"] for each in answers[1:]] == [f"images[{n}]" for n in range(1, 5)]
    assert all(each["predictions"] == answers[0]["predictions"] for each in answers)
    with pytest.raises(InputError, match="uint8"):
        api.predict(pixels / 255, model=CLASSIFIER / "model.tflite")


@pytest.mark.parametrize("kind", ["keras", "tflite"])
@pytest.mark.parametrize("run", [CLASSIFIER, DETECTOR])
def test_a_file_is_known_by_its_contents(run, kind, tmp_path):
    other = "tflite" if kind == "keras" else "bin"
    renamed = shutil.copy(run / f"model.{kind}", tmp_path / f"model.{other}")
    files = (renamed, run / f"model.{kind}")
    first, second = (api.predict(read_image(PHOTO), model=file, min_score=0) for file in files)
    assert first == second


def test_what_does_not_suit_the_task_is_refused():
    with pytest.raises(InputError, match="`crops` is not for detection"):
        api.evaluate(SHAPES, model=DETECTOR, crops=10)
    with pytest.raises(InputError, match="`output_dir` is not for classification"):
        api.predict(PHOTO, model=CLASSIFIER / "model.tflite", output_dir="anywhere")
    with pytest.raises(InputError, match="for classification and detection"):
        api.predict(PHOTO, model=[CLASSIFIER / "model.tflite", DETECTOR / "model.tflite"])


def test_a_foreign_file_gets_its_range_and_numbered_labels(tmp_path):
    dense = keras.layers.Dense(2, activation="softmax")
    model = keras.Sequential([keras.Input((4, 4, 3)), keras.layers.GlobalAveragePooling2D(), dense])
    dense.set_weights([np.array([[1.0, -1.0]] * 3), np.zeros(2)])
    (tmp_path / "m.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())
    (tmp_path / "labels.txt").write_text("0 bright\n1 dark\n")
    frames = [np.full((9, 9, 3), grey, np.uint8) for grey in (200, 50)]
    options = {"model": tmp_path / "m.tflite", "labels": tmp_path / "labels.txt"}
    answers = api.predict(frames, input_range=(-1, 1), **options)
    assert [each["predictions"][0]["label"] for each in answers] == ["bright", "dark"]
    assert api.predict(frames, **options)[1]["predictions"][0]["label"] == "bright"
