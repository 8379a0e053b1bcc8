import runpy
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image

from nin_keras import GoogLeNet

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch, tmp_path):
    """Runs a script in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *arguments])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")

    return run


def test_custom_network_learns_and_the_commands_take_it(example, command):
    example("custom_network.py", "--epochs=1")
    assert command("evaluate", "--model=custom.keras", "--data=sample", "--json").json["top1"] > 0.5


def test_transfer_learning_trains_only_the_last_module_and_the_top(example, capsys):
    rng = np.random.default_rng(0)
    for name, colour in {"blue": (0, 0, 150), "red": (150, 0, 0)}.items():
        Path("photos", name).mkdir(parents=True)
        for index in range(10):
            pixels = (rng.integers(0, 100, (40, 50, 3)) + colour).astype("uint8")
            Image.fromarray(pixels).save(f"photos/{name}/{index}.png")
    keras.utils.set_random_seed(1)
    start = GoogLeNet(include_top=False)
    start.save_weights("start.weights.h5")

    flags = ["--weights=start.weights.h5", "--image_size=32", "--max_steps=10"]
    example("transfer_learning.py", "photos", *flags)
    assert "on 4 validation images: 100.0%" in capsys.readouterr().out
    model = keras.models.load_model("transfer.keras", compile=False)
    assert model.labels.names == ("blue", "red")
    assert [
        layer.name
        for layer in start.layers
        if not all(
            map(np.array_equal, layer.get_weights(), model.get_layer(layer.name).get_weights())
        )
    ] == ["inception_5b"]
