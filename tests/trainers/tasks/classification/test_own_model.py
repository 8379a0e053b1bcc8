"""A user's own network, through `trainers.api.train` and `--model`."""

import json
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from jupyter_client.manager import run_kernel
from keras import layers

import nin_keras
from nin_keras import InputError
from nin_keras.data import load_dataset
from tflite.runtime import TFLitePredictor
from trainers import api
from trainers.engine.distribute.strategies import connect
from trainers.engine.precision import computing_in
from trainers.engine.variables import drawing_apart
from trainers.options.run import RunOptions
from trainers.tasks.classification.own_model import model_setting, open_own_model

QUICK = {"epochs": 2, "batch_size": 12, "learning_rate": 0.02, "export": False}
AROUND_A_FROZEN_BASE = """
import keras
from keras import layers

keras.utils.set_random_seed(0)
parts = [layers.Conv2D(8, 3), layers.BatchNormalization(), layers.ReLU()]
base = keras.Sequential([keras.Input((16, 16, 3)), *parts], name="base")
base.trainable = False
images = keras.Input((16, 16, 3))
x = base(layers.Rescaling(1 / 128, -1)(layers.RandomFlip()(images)), training=False)
x = layers.BatchNormalization()(layers.GlobalAveragePooling2D()(x))
model = keras.Model(images, layers.Dense(3, "softmax")(layers.Dropout(0.1)(x)))
"""


def pooled(*top, shape=(16, 16, 3)):
    keras.utils.set_random_seed(0)
    stem = [keras.Input(shape), layers.Rescaling(1 / 32, -4), layers.GlobalAveragePooling2D()]
    return keras.Sequential([*stem, *top])


@pytest.mark.slow
def test_a_notebook_trains_on_two_replicas_twice(colours, tmp_path):
    cells = [
        "from trainers import api",
        AROUND_A_FROZEN_BASE,
        f"""
options = dict(model=model, cpu_replicas=2, epochs=4, batch_size=12, learning_rate=0.05)
first = api.train({str(colours)!r}, output_dir={str(tmp_path / "a")!r}, **options)
options |= dict(export=False, output_dir={str(tmp_path / "b")!r})
second = api.train({str(colours)!r}, **options)
equal = lambda a, b: all((x == y).all() for x, y in zip(a.get_weights(), b.get_weights()))
assert equal(first.model, second.model) and equal(first.model.get_layer("base"), base)
assert not equal(first.model, model)
""",
    ]
    shown = []
    with run_kernel() as kernel:
        for cell in cells:
            reply = kernel.execute_interactive(cell, timeout=300, output_hook=shown.append)
            assert reply["content"]["status"] == "ok", reply["content"].get("evalue")
    text = "".join(message["content"].get("text", "") for message in shown)
    assert "replicas: 2" in text
    assert "\rEpoch" in text, "a progress bar"
    assert "oneDNN is off" not in text
    phone = json.loads((tmp_path / "a/metrics.json").read_text())["tflite"]
    assert phone["top1"] == phone["agreement"] == 1
    assert TFLitePredictor(tmp_path / "a/model.tflite").labels.names == ("blue", "green", "red")


@pytest.mark.slow
def test_a_killed_command_resumes_bit_identically(command, colours, last_checkpoint, tmp_path):
    exec(AROUND_A_FROZEN_BASE, names := {})
    names["model"].save(tmp_path / "own.keras")
    flags = [f"--data={colours}", f"--model={tmp_path}/own.keras", "--cpu_replicas=2"]
    flags += ["--epochs=25", "--batch_size=12", "--export=false", "--keep_best"]
    killed, whole = tmp_path / "killed", tmp_path / "whole"
    line = [sys.executable, "-m", "trainers.train", *flags, f"--output_dir={killed}"]
    with subprocess.Popen(line) as process:
        while process.poll() is None and not any(killed.glob("checkpoints/step-*")):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not (killed / "checkpoints/step-000000150.npz").exists()
    for folder in (killed, whole):
        assert command("train", *flags, f"--output_dir={folder}").status == 0
    np.testing.assert_equal(last_checkpoint(killed), last_checkpoint(whole))


def test_a_model_from_no_file_is_repeated_by_its_config(
    command, colours, last_checkpoint, tmp_path
):
    def build(labels):
        stem = [keras.Input((16, 16, 3)), layers.Flatten(), layers.Dropout(0.2)]
        return keras.Sequential([*stem, layers.Dense(len(labels))])

    with ThreadPoolExecutor(1) as thread:
        options = QUICK | {"output_dir": tmp_path / "first", "input_range": (-1, 1)}
        first = thread.submit(api.train, colours, model=build, **options).result()
    moved = shutil.move(first.folder, tmp_path / "moved")
    config = f"--config={moved}/config.yaml"
    assert command("train", config, "--json").json == first.metrics
    assert command("train", config, f"--output_dir={tmp_path}/second").status == 0
    np.testing.assert_equal(last_checkpoint(tmp_path / "second"), last_checkpoint(moved))
    assert not first.folder.exists()


def test_a_models_hash_has_its_regularizers_and_wiring_but_not_its_names(colours):
    def setting(penalty=0.1, join=keras.ops.add):
        def build(labels):
            images = keras.Input((16, 16, 3))
            x = layers.GlobalAveragePooling2D()(images)
            y = layers.Dense(3, kernel_regularizer=keras.regularizers.L2(penalty))(x)
            return keras.Model(images, layers.Softmax()(join(x, y)))

        return model_setting(open_own_model(RunOptions(model=build), dataset)[0])

    dataset = load_dataset(colours)
    assert setting() == setting()
    assert len({setting(), setting(penalty=1.0), setting(join=keras.ops.multiply)}) == 3


def test_what_is_frozen_is_as_in_fit_and_frozen_stage_is_not_saved(colours, tmp_path):
    base = keras.Sequential([keras.Input((3,)), layers.Dense(3), layers.Dense(3)], name="base")
    base.trainable = False
    base.layers[1].trainable = True
    model = pooled(layers.Dense(3, name="first"), base, layers.Dense(3, "softmax"))
    api.train(colours, model=model, frozen_stage="first", output_dir=tmp_path, **QUICK)
    saved = keras.saving.load_model(tmp_path / "model.keras")
    kernels = zip(saved.get_weights()[::2], model.get_weights()[::2], strict=True)
    assert [(new != old).any() for new, old in kernels] == [False, False, True, True]
    assert [v.trainable for v in saved.weights] == [v.trainable for v in model.weights]


def test_a_subclass_with_an_embedding_trains_and_stays_unbuilt(colours, tmp_path):
    class Network(keras.Model):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.offset, self.top = layers.Embedding(1, 3), layers.Dense(3)

        def call(self, images):
            colour = keras.ops.mean(images, (1, 2)) / 32 - 4
            return self.top(colour + self.offset(keras.ops.arange(1)))

    model, options = Network(), QUICK | {"learning_rate": 0.3, "accumulate": 2}
    result = api.train(colours, model=model, output_dir=tmp_path, **options)
    assert result.metrics["keras"]["top1"] == 1
    assert not model.built


def test_replicas_draw_their_own_masks_with_each_new_strategy():
    for width in (64, 128):
        strategy = connect("mirrored", 2).strategy
        with strategy.scope():
            model = keras.Sequential([keras.Input((width,)), layers.Dropout(0.5, seed=1)])

        def mean_mask(model=model, width=width):
            with drawing_apart(model):
                mask = model(tf.ones((1, width)), training=True)
            return tf.distribute.get_replica_context().all_reduce("MEAN", mask)

        means = tf.function(lambda s=strategy, f=mean_mask: s.run(f), autograph=False)()
        assert set(strategy.experimental_local_results(means)[0].numpy().ravel()) == {0, 1, 2}
        states = strategy.experimental_local_results(model.variables[0].value)
        assert [state.numpy().tolist() for state in states] == [[1, 1], [1, 1]]


def test_unknown_classes_are_refused_before_overwrite_deletes_anything(colours, tmp_path):
    (tmp_path / "run.json").write_text('{"format": 1, "settings": {}, "steps": 1}')
    (tmp_path / "model.keras").touch()
    inner = pooled(layers.Dense(3, "softmax"))
    model = nin_keras.Classifier(inner.inputs, inner.outputs, labels=["x", "y", "z"])
    with pytest.raises(InputError, match="does not know"):
        api.train(colours, model=model, output_dir=tmp_path, overwrite=True)
    assert (tmp_path / "model.keras").exists()


def test_a_global_precision_does_not_reach_the_saved_model(colours, tmp_path):
    options = {"width": 0.1, "max_steps": 1, "batch_norm": False, "precision": "float32"}
    with computing_in("float16"):
        model = api.train(colours, export=False, output_dir=tmp_path, **options).model
    assert {layer.compute_dtype for layer in model.layers} == {"float32"}


def test_another_back_end_is_refused(colours, monkeypatch):
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    with pytest.raises(InputError, match="KERAS_BACKEND=tensorflow"):
        api.train(colours)


def test_the_loss_has_the_models_own_losses_and_constraints_hold(colours, tmp_path):
    class Costly(keras.Layer):
        def call(self, x):
            self.add_loss(keras.ops.convert_to_tensor(100.0))
            return x

    penalty = keras.regularizers.L2(10)
    top = layers.Dense(3, "softmax", kernel_regularizer=penalty, bias_constraint="non_neg")
    model = pooled(Costly(), top)
    options = QUICK | {"epochs": 1, "learning_rate": 1e-5, "output_dir": tmp_path}
    result = api.train(load_dataset(colours), model=model, **options)
    extra = result.metrics["history"][0]["loss"] - 100 - 10 * np.sum(top.kernel.numpy() ** 2)
    assert extra == pytest.approx(result.metrics["history"][0]["val_loss"], abs=0.3)
    assert result.model.get_weights()[-1].min() == 0


def test_normalisation_that_is_called_for_inference_keeps_its_statistics(colours, tmp_path):
    images, normalization = keras.Input((16, 16, 3)), layers.BatchNormalization(name="fixed")
    x = layers.GlobalAveragePooling2D()(normalization(images, training=False))
    normalization.moving_variance.assign([5000.0] * 3)
    model = keras.Model(images, layers.Dense(3, "softmax")(x))
    options = QUICK | {"output_dir": tmp_path, "precision": "bfloat16"}
    trained = api.train(colours, model=model, **options).model.get_layer("fixed")
    assert trained.moving_variance.numpy().tolist() == [5000] * 3
    assert (trained.gamma.numpy() != 1).all()


def test_sigmoids_learn_scores_of_their_own_in_the_models_order(colours, tmp_path):
    inner = pooled(layers.Dense(3, "sigmoid"))
    model = nin_keras.Classifier(inner.inputs, inner.outputs, labels=["red", "green", "blue"])
    options = QUICK | {"epochs": 8, "learning_rate": 0.2, "output_dir": tmp_path}
    result = api.train(colours, model=model, **options)
    red = np.full((1, 16, 16, 3), (175, 75, 75), np.float32)
    np.testing.assert_allclose(result.model(red), [[1, 0, 0]], atol=0.1)
    assert result.metrics["history"][-1]["val_top1"] == 1


def test_a_callback_ends_the_run_and_the_next_call_goes_on(colours, tmp_path):
    options = QUICK | {"model": pooled(layers.Dense(3)), "epochs": 4, "output_dir": tmp_path}
    rows = []
    ended = api.train(colours, on_epoch=lambda row: rows.append(row) or len(rows) == 2, **options)
    assert ended.metrics["history"] == rows
    assert ended.metrics["steps"] == 12
    assert "TFLite" not in (tmp_path / "report.html").read_text()
    # As `file.write` does, it returns a number.
    whole = api.train(colours, on_epoch=len, **options | {"export": True})
    assert (whole.metrics["history"][:2], whole.metrics["steps"]) == (rows, 24)
    assert (ended.model.get_weights()[0] != whole.model.get_weights()[0]).any()
    assert (tmp_path / "model.tflite").exists()


def test_early_stopping_keeps_the_best_epoch_and_the_report_says_so(colours, tmp_path, monkeypatch):
    from trainers.tasks.classification.task import Classification

    scores, kernels = iter([0.5, 0.9, 0.7, 0.8, 1.0]), []

    def validate(task):
        kernels.append(task.model.get_weights()[0])
        return {"loss": 1.0, "top1": next(scores), "top5": 1.0}

    monkeypatch.setattr(Classification, "validate", validate)
    options = QUICK | {"model": pooled(layers.Dense(3)), "output_dir": tmp_path}
    options |= {"epochs": 9, "patience": 2, "keep_best": True, "average_decay": 0.9}
    result = api.train(colours, **options)
    assert (len(kernels), result.metrics["steps"]) == (4, 24)
    np.testing.assert_array_equal(result.model.get_weights()[0], kernels[1])
    assert "the weights of epoch 2" in (tmp_path / "report.html").read_text()
    assert api.train(colours, **options).metrics == result.metrics


def frozen():
    model = pooled(layers.Dense(3))
    model.trainable = False
    return model


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda _: pooled(layers.Dense(5)), {}, "outputs for 5 classes"),
        (lambda _: pooled(layers.Dense(3)), {"width": 2}, "Drop `width`"),
        (lambda _: frozen(), {}, "nothing to train"),
        (lambda _: "resnet", {}, "must be a Keras 3 model"),
        (lambda _: pooled(layers.Dense(3)), {"epoch": 3}, "meant to be 'epochs'"),
        (None, {"epochs": 2.5}, "`epochs`: expected a whole number"),
    ],
)
def test_a_mistake_is_named_in_pythons_words(colours, tmp_path, model, options, message):
    with pytest.raises(InputError, match=message) as raised:
        api.train(colours, model=model, output_dir=tmp_path, **options)
    assert "--" not in str(raised.value)
    assert not list(tmp_path.glob("[!.]*"))


def test_own_weights_point_to_the_other_flag(command, colours, tmp_path):
    pooled(layers.Dense(3)).save(tmp_path / "own.keras")
    flags = [f"--data={colours}", f"--weights={tmp_path}/own.keras", f"--output_dir={tmp_path}/run"]
    assert "--model" in command("train", *flags).stderr
