import keras
import numpy as np
import pytest
from PIL import Image

from nin_keras import Classifier
from nin_keras.data import load_dataset
from nin_keras.labels import Labels

COLOURS = {"rouge é": (200, 40, 40), "緑": (40, 200, 40), "синий 🌊": (40, 40, 200)}


@pytest.fixture(scope="session")
def colour_photos(tmp_path_factory):
    """Class folders of noisy photos that their colour gives away."""
    root, random = tmp_path_factory.mktemp("colours"), np.random.default_rng(0)
    for split, count in (("train", 4), ("val", 8)):
        for name, colour in COLOURS.items():
            (root / split / name).mkdir(parents=True)
            for index in range(count):
                pixels = colour + random.integers(-40, 40, (30, 41, 3))
                Image.fromarray(pixels.astype(np.uint8)).save(root / split / name / f"{index}.png")
    return root


@pytest.fixture(scope="session")
def colour_data(colour_photos):
    return load_dataset(colour_photos)


@pytest.fixture(scope="session")
def colour_model():
    """Builds a classifier that names the strongest colour. `outlier` ruins it for int8."""

    def build(outlier=0.0):
        images = keras.Input((16, 20, 3))
        first = keras.layers.Conv2D(3, 1, name="first")
        fragile = keras.layers.Conv2D(4, 1, name="fragile")
        last = keras.layers.Conv2D(3, 1, name="last")
        logits = keras.layers.GlobalAveragePooling2D()(last(fragile(first(images))))
        first.set_weights([np.eye(3)[None, None] / 64, np.zeros(3)])
        fragile.set_weights([np.eye(3, 4)[None, None], np.array([0, 0, 0, outlier])])
        # The last layer needs the outlier, to cancel its bias.
        last.set_weights([np.vstack([np.eye(3), np.ones(3)])[None, None], np.full(3, -outlier)])
        labels = Labels.from_names(COLOURS)
        return Classifier(images, keras.layers.Softmax()(logits), labels=labels, crop_fraction=0.9)

    return build
