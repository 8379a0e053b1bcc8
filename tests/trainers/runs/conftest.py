import keras
import numpy as np
import pytest
from PIL import Image

from trainers import api


@pytest.fixture(scope="session")
def paint():
    """Writes photos of noise that differ with their path's last two parts."""

    def write(folder, count=10, start=0, size=8):
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(start, start + count):
            random = np.random.default_rng([number, size, *folder.name.encode()])
            pixels = random.integers(0, 256, (size, size, 3), np.uint8)
            Image.fromarray(pixels).save(folder / f"{number}.png")

    return write


@pytest.fixture
def photos(paint, tmp_path):
    for name in ("cat", "dog"):
        paint(tmp_path / "photos" / name)
    return tmp_path / "photos"


def small_network(labels):
    layers = [keras.Input((8, 8, 3)), keras.layers.Rescaling(1 / 255), keras.layers.Conv2D(2, 1)]
    top = [keras.layers.Flatten(), keras.layers.Dense(len(labels), activation="softmax")]
    return keras.Sequential(layers + top)


@pytest.fixture(scope="session")
def train():
    """A run of a fraction of a second. Of 16 training photos it makes two steps an epoch."""

    def run(data, folder, **options):
        usual = {"epochs": 1, "batch_size": 8, "export": False, "precision": "float32"}
        network = {} if {"weights", "arch"} & set(options) else {"model": small_network}
        return api.train(str(data), output_dir=folder, **usual | network | options)

    return run
