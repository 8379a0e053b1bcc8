"""Networks whose answers are known: each names the strongest colour channel."""

import csv

import keras
import numpy as np
import pytest
from PIL import Image

import nin_keras
from tflite.converter import convert

COLOURS = ("red", "green", "синий/blue")
FOLDERS = {"Red": 0, "green": 1}


def colour_network(images, gain, softmax=True):
    pooled = keras.layers.GlobalAveragePooling2D()(images)
    top = keras.layers.Dense(3, activation="softmax" if softmax else None)
    outputs = top(pooled)
    top.set_weights([gain * np.eye(3), np.zeros(3)])
    return outputs


def paint(path, channel, level=200):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.full((20, 30, 3), level // 4, np.uint8)
    pixels[..., channel] = level
    Image.fromarray(pixels).save(path)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Ten photos of two of the colours. One of the five in Red/ is blue."""
    root = tmp_path_factory.mktemp("photos")
    for folder, channel in FOLDERS.items():
        for index in range(5):
            mislabelled = (folder, index) == ("Red", 4)
            paint(root / folder / f"{index}.png", 2 if mislabelled else channel, 200 + 4 * index)
    return root


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    images = keras.Input((16, 16, 3))
    ours = nin_keras.Classifier(images, colour_network(images, 1 / 50), labels=COLOURS)
    ours.save(root / "ours.keras")
    calibration = [np.zeros((16, 16, 3), np.uint8), np.full((16, 16, 3), 255, np.uint8)]
    (root / "ours.tflite").write_bytes(convert(ours, "int8", calibration))
    (root / "maps.tflite").write_bytes(convert(ours, "int8", calibration, class_maps=True))
    wary = nin_keras.Labels.from_names(COLOURS[:2]).with_unknown()  # blue is unknown to it
    wary = nin_keras.Classifier(images, colour_network(images, 1 / 50), labels=wary)
    (root / "unknown.tflite").write_bytes(convert(wary, "int8", calibration, class_maps=True))

    # The same function, of pixels from -1 to 1 and of any size, with no softmax and no names.
    images = keras.Input((None, None, 3))
    keras.Model(images, colour_network(images, 127.5 / 50, False)).save(root / "foreign.keras")
    (root / "labels.txt").write_text("\n".join(COLOURS), "utf-8")
    return root


@pytest.fixture(scope="session")
def read_table():
    return lambda path: list(csv.DictReader(path.read_text("utf-8-sig").splitlines(True)))


@pytest.fixture
def foreign(models):
    return [
        f"--model={models / 'foreign.keras'}",
        f"--labels={models / 'labels.txt'}",
        *("--input_range=-1,1", "--from_logits", "--image_size=16"),
    ]
