import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from nin_keras import NIN, GoogLeNet, MobileNetV4
from nin_keras.data import evaluation_batches, load_dataset
from nin_keras.models.parts import top_features
from nin_keras.models.sublayers import weighted_layers
from nin_keras.models.unknown import unknown_layer, with_unknown
from nin_keras.resizing import ResizeRule
from tflite.converter import convert
from tflite.runtime import TFLitePredictor
from trainers import api
from trainers.cli.parser import options_of, parse
from trainers.tasks.compression.distillation import Distillation

pytestmark = pytest.mark.slow

ROOT = Path(api.__file__).parent.parent
CLASSES = {"rouge": (150, 90, 90), "vert": (90, 150, 90), "青": (90, 90, 150)}
SHAPE = (16, 16, 3)


def write_photos(folder, classes, splits=("train", "val")):
    random = np.random.default_rng(0)
    for split in splits:
        for name, colour in classes.items():
            (folder / split / name).mkdir(parents=True)
            for index in range(12):
                pixels = random.normal(colour, 40, SHAPE).clip(0, 255).astype(np.uint8)
                Image.fromarray(pixels).save(folder / split / name / f"{index}.png")
    return folder


def largest(kernels):
    return sorted(kernels, key=lambda kernel: kernel.values.size)[-3:]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), CLASSES)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, photos):
    """With its classes in another order than the data's."""
    keras.utils.set_random_seed(0)
    dataset = load_dataset(photos)
    labels = dataset.labels.names[::-1]
    model = NIN(variant="small", width=0.5, input_shape=SHAPE, batch_norm=True, labels=labels)
    ((images, targets),) = evaluation_batches(dataset.train, model.resize_rule, 100)
    model.compile(keras.optimizers.Adam(0.003), "sparse_categorical_crossentropy")
    for _ in range(50):
        model.train_on_batch(images, 2 - targets)
    path = tmp_path_factory.mktemp("run") / "model.keras"
    model.save(path)
    path.with_name("run.json").write_text('{"format": 1}')
    return path


@pytest.fixture(scope="module")
def flags(trained, photos):
    short = ["--max_steps=12", "--batch_size=6", "--sparsity=0.6", "--clusters=8"]
    return [f"--model={trained}", f"--data={photos}", *short]


@pytest.fixture(scope="module")
def chained(tmp_path_factory, flags):
    folder = tmp_path_factory.mktemp("chained")
    api.compress(**options_of(parse(["compress", *flags, f"--output_dir={folder}"])[1]))
    return folder


def test_the_chain_leaves_zeros_and_shared_values_in_both_files(chained, int8_kernels):
    for kernel in largest(int8_kernels((chained / "model.tflite").read_bytes())):
        assert 0.59 < kernel.zeros < 0.65
        assert kernel.distinct <= 8
    layers = weighted_layers(keras.models.load_model(chained / "model.keras"))
    kernel = max((layer.get_weights()[0] for layer in layers), key=np.size)
    assert 0.59 < np.mean(kernel == 0) < 0.65
    assert len(np.unique(kernel)) <= 8


def test_the_table_describes_the_file(chained, photos):
    metrics = json.loads((chained / "metrics.json").read_text())
    plain, pruned, clustered, final = rows = metrics["stages"]
    assert [row["stage"] for row in rows] == ["int8", "prune", "cluster", "qat"]
    assert plain["gzip_bytes"] > pruned["gzip_bytes"] > clustered["gzip_bytes"]
    assert final["gzip_bytes"] < 0.6 * plain["gzip_bytes"]
    assert all(row["latency_ms"] > 0 for row in rows)

    content = (chained / "model.tflite").read_bytes()
    assert final["size_bytes"] == len(content)
    assert final["gzip_bytes"] == len(gzip.compress(content, 6))
    file, dataset = TFLitePredictor(content), load_dataset(photos)
    ((images, targets),) = evaluation_batches(dataset.validation, file.resize_rule, 100)
    assert final["top1"] == np.mean(file(images).argmax(1) == 2 - targets) > 0.9
    assert (chained / "labels.txt").read_text(encoding="utf-8").split() == [*CLASSES][::-1]
    assert "<th>cluster</th>" in (chained / "report.html").read_text(encoding="utf-8")
    assert not (chained / "checkpoints").exists()


def test_training_draws_the_twin_toward_the_original(command, chained, flags, tmp_path):
    history = json.loads((chained / "metrics.json").read_text())["history"]
    assert [row["step"] for row in history] == [6, 12, 18, 24, 30, 36]
    assert history[-1]["top1"] > 0.9
    # The control compresses alike and sees the same batches, but learns nothing.
    control = ["--stages=prune,cluster", "--learning_rate=1e-12", f"--output_dir={tmp_path}"]
    idle = command("compress", *flags, *control, "--min_agreement=0", "--json").json["history"]
    assert history[1]["loss"] < idle[1]["loss"]


def test_a_finished_run_is_shown_again_and_never_replaced(command, chained, flags):
    before = contents(chained)
    again = command("compress", *flags, f"--output_dir={chained}")
    assert again.status == 0
    first_words = [line.split()[0] for line in again.stdout.splitlines()]
    assert first_words[:5] == ["Stage", "int8", "prune", "cluster", "qat"]
    other = command("compress", *flags, f"--output_dir={chained}", "--max_steps=20")
    assert other.status == 2
    assert "steps_per_stage: 12 → 20" in other.stderr
    assert "Only more" not in other.stderr
    assert contents(chained) == before


def test_an_interrupted_run_resumes_to_the_same_file(
    command, chained, flags, tmp_path, monkeypatch
):
    updates = []

    def after_update(self, step):
        updates.append(step)
        if len(updates) == 12 + 9:
            raise KeyboardInterrupt

    monkeypatch.setattr(Distillation, "after_update", after_update)
    line = [*flags, f"--output_dir={tmp_path}", "--checkpoint_seconds=0"]
    assert command("compress", *line).status == 130
    assert command("compress", *line).status == 0
    assert updates == [*range(12), *range(9), *range(8, 12), *range(12)]
    assert (tmp_path / "model.tflite").read_bytes() == (chained / "model.tflite").read_bytes()


def test_a_run_keeps_its_recipe_when_the_defaults_change(command, chained, flags, monkeypatch):
    monkeypatch.setattr("trainers.tasks.compression.distillation.RELATIVE_RATE", 0.1)
    stored = json.loads((chained / "metrics.json").read_text())
    assert command("compress", *flags, f"--output_dir={chained}", "--json").json == stored
    assert command("compress", f"--config={chained}/config.yaml", "--json").json == stored


def test_a_callback_at_the_end_of_a_stage_ends_the_run(trained, photos, tmp_path):
    options = {"max_steps": 1, "output_dir": tmp_path, "on_epoch": lambda row: True}
    rows = api.compress(photos, model=trained, **options).metrics["stages"]
    assert [row["stage"] for row in rows] == ["int8", "prune"]


def test_two_replicas_compress_as_one_does(command, chained, flags, tmp_path, int8_kernels):
    two = command("compress", *flags, f"--output_dir={tmp_path}", "--cpu_replicas=2", "--json").json
    one = json.loads((chained / "metrics.json").read_text())
    losses = [[row["loss"] for row in run["history"][:2]] for run in (one, two)]
    assert losses[1] == pytest.approx(losses[0], rel=0.01)
    assert two["tflite"]["top1"] > 0.9
    for kernel in largest(int8_kernels((tmp_path / "model.tflite").read_bytes())):
        assert 0.59 < kernel.zeros < 0.65
        assert kernel.distinct <= 8


def test_qat_alone_keeps_the_zeros_of_a_pruned_model(command, photos, tmp_path, int8_kernels):
    keras.utils.set_random_seed(0)
    model = GoogLeNet(width=0.1, input_shape=SHAPE, last_module="3a", labels=[*CLASSES])
    for layer in weighted_layers(model):
        layer.kernel.assign(layer.kernel * (np.abs(layer.kernel) > np.std(layer.kernel) / 2))
    model.save(tmp_path / "pruned.keras")
    line = [f"--model={tmp_path / 'pruned.keras'}", f"--data={photos}", "--stages=qat"]
    line += [f"--output_dir={tmp_path / 'out'}", "--max_steps=2", "--learning_rate=0.01"]

    rows = command("compress", *line, "--min_agreement=0", "--json").json["stages"]

    assert [row["stage"] for row in rows] == ["int8", "qat"]
    plain = convert(model, "int8", [np.zeros(SHAPE, np.uint8)])
    trained = (tmp_path / "out" / "model.tflite").read_bytes()
    # The first layer is frozen.
    pairs = [largest(int8_kernels(content)[1:]) for content in (plain, trained)]
    for before, after in zip(*pairs, strict=True):
        assert before.zeros > 0.2
        assert not after.values[before.values == 0].any()
        assert (after.values != before.values).mean() > 0.2
        assert after.distinct > 64


def test_a_depthwise_network_keeps_its_class_unknown(photos, tmp_path, int8_kernels, as_trained):
    arguments = {"width": 0.25, "input_shape": (32, 32, 3), "last_module": "4b"}
    plain = as_trained(lambda: MobileNetV4(labels=[*CLASSES], **arguments))
    dataset, below_top = load_dataset(photos), keras.Model(plain.input, top_features(plain))
    ((seen, targets),) = evaluation_batches(dataset.train, plain.resize_rule, 100)
    ((images, _),) = evaluation_batches(dataset.validation, plain.resize_rule, 100)
    model = with_unknown(plain)
    layer = unknown_layer(model)
    layer.adapt(below_top(seen).numpy(), np.asarray(targets))
    layer.threshold.assign(np.quantile(layer.likeness(below_top(images)), 0.3))
    model.save(path := tmp_path / "model.keras")

    options = {"max_steps": 2, "batch_size": 6, "output_dir": tmp_path / "out"}
    result = api.compress(photos, model=path, min_agreement=0, **options)

    content = (tmp_path / "out" / "model.tflite").read_bytes()
    file, saved = TFLitePredictor(content), keras.models.load_model(tmp_path / "out/model.keras")
    assert file.labels == saved.labels == model.labels
    assert unknown_layer(saved).threshold.numpy() != layer.threshold.numpy()
    for predictor in (file, saved):
        assert 0.1 < np.mean(np.argmax(predictor(np.asarray(images)), 1) == 3) < 0.5
    for kernel in largest(int8_kernels(content)):
        assert 0.39 < kernel.zeros < 0.45
        assert kernel.distinct <= result.metrics["settings"]["clusters"]


def test_a_wide_model_that_stretches_keeps_its_rule(photos, tmp_path):
    wide = {"input_shape": (16, 24, 3), "labels": list(CLASSES), "stretch": True}
    NIN(variant="small", width=0.125, **wide).save(path := tmp_path / "wide.keras")
    options = {"stages": "prune,qat", "max_steps": 1, "batch_size": 2, "min_agreement": 0}
    run = api.compress(model=path, data=str(photos), output_dir=tmp_path / "run", **options)
    for model in (run.model, TFLitePredictor(run.folder / "model.tflite")):
        assert model.resize_rule == ResizeRule(16, 24, stretch=True)


def test_a_file_that_differs_from_the_original_is_not_written(
    command, trained, photos, chained, tmp_path
):
    folder = shutil.copytree(chained, tmp_path / "old")
    line = [f"--model={trained}", f"--data={photos}", f"--output_dir={folder}", "--overwrite"]
    line += ["--stages=prune", "--sparsity=0.99", "--max_steps=1"]
    assert command("compress", *line).status == 1
    assert not (folder / "model.tflite").exists()
    metrics = json.loads((folder / "metrics.json").read_text())
    plain, pruned = metrics["stages"]
    assert plain["agreement"] > 0.9 > pruned["agreement"] == metrics["tflite"]["agreement"]

    assert command("compress", *line[:3], *line[4:], "--min_agreement=0").status == 0
    assert (folder / "model.tflite").exists()
    stricter = command("compress", *line[:3], *line[4:], "--min_agreement=0.9")
    assert stricter.status == 2
    assert "is finished" in stricter.stderr


def foreign(folder):
    layers = [keras.Input(SHAPE), keras.layers.Flatten(), keras.layers.Dense(3, "softmax")]
    keras.Sequential(layers).save(folder / "foreign.keras")
    return folder / "foreign.keras"


def headless(folder):
    NIN(variant="small", width=0.1, include_top=False).save(folder / "headless.keras")
    return folder / "headless.keras"


def occupied(folder):
    (folder / "out").mkdir()
    (folder / "out" / "labels.txt").write_text("mine")
    return folder / "out"


MISTAKES = {
    "not one of nin-keras's": lambda tmp, run: {"model": foreign(tmp)},
    "end in a softmax": lambda tmp, run: {"model": headless(tmp)},
    "is not a file": lambda tmp, run: {"model": tmp / "absent.keras"},
    "does not know 1 of": lambda tmp, run: {
        "data": write_photos(tmp / "other", {"vert": (0, 0, 0), "gris": (9, 9, 9)})
    },
    "no training images": lambda tmp, run: {"data": write_photos(tmp / "v", CLASSES, ["val"])},
    "would write into": lambda tmp, run: {"output_dir": run / ".." / run.name, "overwrite": None},
    "--model comes from": lambda tmp, run: {"output_dir": run / "checkpoints"},
    "would replace its labels.txt": lambda tmp, run: {"output_dir": occupied(tmp)},
    "in that order": lambda tmp, run: {"stages": "qat,prune"},
    "received 'distil'": lambda tmp, run: {"stages": "distil"},
    "is for the stage prune": lambda tmp, run: {"stages": "qat", "sparsity": 0.5},
    "above 0 and below 1": lambda tmp, run: {"sparsity": 50},
    "from 3 to 64": lambda tmp, run: {"clusters": 256},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_and_changes_nothing(command, trained, photos, tmp_path, message):
    given = {"model": trained, "data": photos, "output_dir": tmp_path / "out"}
    given |= MISTAKES[message](tmp_path, trained.parent)
    before = contents(trained.parent)
    line = [f"--{name}" if value is None else f"--{name}={value}" for name, value in given.items()]
    outcome = command("compress", *line)
    assert outcome.status == 2
    assert message in outcome.stderr
    assert contents(trained.parent) == before
    assert not (tmp_path / "out" / "run.json").exists()


def test_a_missing_extra_is_named(command, flags, tmp_path, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("trainers.tasks.compression.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "tensorflow_model_optimization", None)
    outcome = command("compress", *flags, f"--output_dir={tmp_path}")
    assert outcome.status == 2
    assert "nin-keras[compress]" in outcome.stderr


def test_importing_tfmot_leaves_the_process_on_keras_3():
    check = (
        "import os, tensorflow as tf, trainers.tasks.compression.libraries, keras;"
        "assert tf.keras.Model is keras.Model and 'TF_USE_LEGACY_KERAS' not in os.environ"
    )
    subprocess.run([sys.executable, "-c", check], cwd=ROOT, check=True)
    assert tf.keras.Model is keras.Model
    assert "TF_USE_LEGACY_KERAS" not in os.environ
