import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """Noisy red, green and blue squares: 24 of each to train on, and 7 to validate."""
    root = tmp_path_factory.mktemp("colours")
    random = np.random.default_rng(0)
    for split, count in [("train", 24), ("val", 7)]:
        for channel, name in enumerate(["red", "green", "blue"]):
            (root / split / name).mkdir(parents=True)
            for number in range(count):
                pixels = random.integers(0, 150, (16, 16, 3), np.uint8)
                pixels[..., channel] += 100
                Image.fromarray(pixels).save(root / split / name / f"{number}.png")
    return root


@pytest.fixture(scope="session")
def tiny(colours):
    """The flags of a run that takes a few seconds."""
    return [f"--data={colours}", "--width=0.25", "--batch_size=12", "--precision=float32"]


@pytest.fixture(scope="session")
def last_checkpoint():
    def read(folder):
        with np.load(max(folder.glob("checkpoints/step-*.npz"))) as arrays:
            return [arrays[name] for name in arrays if name != "header"]

    return read
