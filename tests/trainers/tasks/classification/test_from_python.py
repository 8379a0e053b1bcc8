"""What only Python can give a run: arrays, a loss, and threads or loggers of its own."""

import logging
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax

from nin_keras import Classifier, InputError
from trainers import api
from trainers.tasks.classification.losses import own_loss

LABELS = np.arange(40) % 2
IMAGES = np.uint8(
    np.random.default_rng(0).integers(0, 100, (40, 8, 8, 3)) + 150 * LABELS[:, None, None, None]
)
QUICK = {"batch_size": 8, "export": False, "mirror": False}


def pooled(labels):
    """Its base is a model of its own, and ends in a vector."""
    layers, images = keras.layers, keras.Input((8, 8, 3))
    parts = [layers.Rescaling(1 / 127, -1), layers.Conv2D(8, 3), layers.GlobalAveragePooling2D()]
    base = keras.Sequential([keras.Input((8, 8, 3)), *parts], name="base")
    return keras.Model(images, layers.Dense(len(labels), activation="softmax")(base(images)))


def test_arrays_train_behind_a_cached_vector_with_the_warnings_of_quiet_loggers(tmp_path, caplog):
    images, labels = [*IMAGES, IMAGES[0]], [*np.array(["dark", "light"])[LABELS], "light"]
    options = {"frozen_stage": "base", "cached_views": 2, "epochs": 4, "learning_rate": 0.1}
    with caplog.at_level(logging.ERROR, "nin_keras"):
        run = api.train((images, labels), model=pooled, output_dir=tmp_path, **options, **QUICK)
    assert (run.model.labels.names, run.metrics["keras"]["top1"]) == (("dark", "light"), 1)
    [warning] = run.metrics["warnings"]
    assert "under two labels" in warning
    assert warning not in caplog.text


def test_a_run_minimises_its_own_loss_and_goes_on_with_no_other(tmp_path):
    def contrary(targets, probabilities):
        return keras.ops.sum(targets * probabilities, -1)

    options = {"model": pooled, "output_dir": tmp_path, "learning_rate": 0.1, "epochs": 4, **QUICK}
    run = api.train((IMAGES, LABELS), loss=contrary, **options)
    assert run.metrics["keras"]["top1"] == 0
    assert run.metrics["history"][-1]["val_loss"] < 0.1
    for other in (None, keras.losses.CategoricalHinge()):
        with pytest.raises(InputError, match=r"loss: .contrary"):
            api.train((IMAGES, LABELS), loss=other, **options)
    with pytest.raises(InputError, match="`loss` contrary"):
        api.train((IMAGES, LABELS), config=tmp_path / "config.yaml", output_dir=tmp_path / "again")


@pytest.mark.parametrize(
    "loss",
    [
        keras.losses.categorical_crossentropy,
        keras.losses.sparse_categorical_crossentropy,
        keras.losses.CategoricalCrossentropy(),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        keras.losses.CategoricalFocalCrossentropy(alpha=1, gamma=0, from_logits=True),
    ],
)
def test_each_form_of_the_cross_entropy_gets_what_it_expects(loss):
    model = pooled("abc")
    logits, targets = np.random.default_rng(0).normal(size=(4, 3)), np.array([2, 0, 1, 2])
    found = own_loss(loss, Classifier(model.input, model.output))(
        targets, tf.constant(logits, "float32")
    )
    np.testing.assert_allclose(found, -np.log(softmax(logits, 1)[range(4), targets]), rtol=1e-5)


def test_a_loss_that_does_not_fit_is_refused_before_the_run_begins(tmp_path):
    with pytest.raises(InputError, match="one number for each image"):
        api.train(
            (IMAGES, LABELS), model=pooled, loss=lambda y, p: y - p, output_dir=tmp_path, **QUICK
        )
    assert not (tmp_path / "run.json").exists()


@pytest.mark.slow
def test_an_ordinary_run_prints_only_its_own_messages(tmp_path):
    program = (
        "import logging; from trainers import api\n"
        "for name in api.PACKAGES: logging.getLogger(name).setLevel('ERROR')\n"
        f"api.train('sample', width=0.25, max_steps=2, output_dir={str(tmp_path)!r})"
    )
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TF_")}
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=Path(__file__).parents[4],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "")
    assert [line for line in done.stderr.splitlines() if "%|" not in line] == []
