"""examples/nin_paper.py. Run as a script, this checks the back end that KERAS_BACKEND names."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = runpy.run_path(str(ROOT / "examples/nin_paper.py"))


def check_the_updates():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1), keras.layers.Dense(1)])
    weights, velocities = np.array([300.0, 1.0, 0.02, -1.0]), np.zeros(4)
    model.set_weights([np.full(v.shape, w) for v, w in zip(model.weights, weights, strict=True)])
    model.compile(EXAMPLE["papers_sgd"](model, model.layers[-1].weights), lambda _, y: y)
    model.fit(np.zeros((3, 1)), np.zeros((3, 1)), batch_size=1, verbose=0)
    for _ in range(3):
        gradients = [1e-4 * weights[0], weights[2], weights[1] + 1e-4 * weights[2], 1]
        velocities = 0.9 * velocities - np.array([0.1, 0.2, 0.01, 0.02]) * gradients
        weights = weights + velocities
    np.testing.assert_allclose([each.item() for each in model.get_weights()], weights, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_it_makes_the_papers_updates_and_saves_a_model_that_opens(backend, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (9, 4, 4, 3), np.uint8)
    targets = np.arange(9)[:, None] % 3
    np.savez(tmp_path / "a.npz", x_train=images, y_train=targets, x_test=images, y_test=targets)
    environment = os.environ | {"KERAS_BACKEND": backend, "PYTHONPATH": str(ROOT)}
    line = [sys.executable, __file__, "a.npz", "--epochs=2"]
    said = subprocess.check_output(line, cwd=tmp_path, env=environment, text=True)
    assert "learning_rate: 0.1000" in said
    scores = keras.models.load_model(tmp_path / "nin_paper.keras")(images.astype("float32"))
    error = (np.argmax(scores, 1) != targets[:, 0]).mean()
    assert f"Test error: {error:.2%}" in said


def test_augmented_images_are_shifted_and_mirrored_copies_with_their_own_targets():
    images = np.random.default_rng(0).integers(1, 256, (5, 12, 12, 3), np.uint8)
    plain, targets = next(EXAMPLE["batches"](images, np.arange(5), False))
    np.testing.assert_array_equal(plain, images[targets])
    padded, found = np.pad(images, [(0, 0), (4, 4), (4, 4), (0, 0)]), []
    for image, target in zip(*next(EXAMPLE["batches"](images, np.arange(5), True)), strict=True):
        (way,) = (
            (top, left, flip)
            for top, left, flip in np.ndindex(9, 9, 2)
            if (padded[target, top:, left:][:12, :12][:, :: 1 - 2 * flip] == image).all()
        )
        found.append(way)
    assert np.ptp(found, axis=0).tolist() == [8, 8, 1]


def test_grey_images_get_a_channel(tmp_path):
    images, targets = np.zeros((2, 5, 6), np.uint8), np.arange(2)
    np.savez(tmp_path / "a.npz", x_train=images, y_train=targets, x_test=images, y_test=targets)
    assert [x.shape for x, _ in EXAMPLE["read"](f"{tmp_path}/a.npz")] == [(2, 5, 6, 1)] * 2


if __name__ == "__main__":
    check_the_updates()
    EXAMPLE["main"]()
