"""Fine-tuning on cached maps, from a narrow MobileNetV4 with random weights."""

import keras
import numpy as np
import pytest
from PIL import Image, ImageFilter

from nin_keras import InputError, MobileNetV4
from nin_keras.data import evaluation_batches, load_dataset
from tflite.runtime import TFLitePredictor
from trainers import api
from trainers.engine.distribute.strategies import connect
from trainers.tasks.classification import defaults, feeds
from trainers.tasks.classification.feeds import LiveFeed
from trainers.tasks.classification.task import Classification
from trainers.tasks.networks import architecture, freeze_through

SHAPE = {"width": 0.25, "input_shape": (16, 16, 3), "last_module": "4a"}


@pytest.fixture(scope="module")
def colours(colours, tmp_path_factory):
    """With the noise blurred away, since random weights respond to little else."""
    root = tmp_path_factory.mktemp("smooth")
    for path in colours.rglob("*.png"):
        (copy := root / path.relative_to(colours)).parent.mkdir(parents=True, exist_ok=True)
        Image.open(path).filter(ImageFilter.GaussianBlur(3)).save(copy)
    return root


@pytest.fixture(scope="module")
def options(colours, tmp_path_factory):
    keras.utils.set_random_seed(0)
    path = tmp_path_factory.mktemp("weights") / "start.weights.h5"
    model = MobileNetV4(classes=7, crop_fraction=0.875, **SHAPE)
    [(images, _)] = evaluation_batches(load_dataset(colours).train, model.resize_rule, 100)
    # With the statistics that it starts with, its activations would fade below int8's step.
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images, training=True)
    model.save_weights(path)
    cached = {"frozen_stage": "3a", "cached_views": 3, "epochs": 2, "batch_size": 12}
    return {"weights": path, "precision": "float32", "unknown": True, **cached}


@pytest.fixture(scope="module")
def run(colours, options, tmp_path_factory):
    return api.train(colours, output_dir=tmp_path_factory.mktemp("run"), **options)


@pytest.fixture(scope="module")
def other(run):
    """Of some patchworks within int8's calibrated range, the one that Keras finds most unknown."""
    patches = np.random.default_rng(0).integers(75, 176, (100, 4, 4, 3), np.uint8)
    images = patches.repeat(4, 1).repeat(4, 2)
    return images[np.argmax(run.model(images)[:, -1])]


def test_only_the_later_kernels_change(run, options):
    start = MobileNetV4(weights=options["weights"], **SHAPE)
    for name in ("block_1a", "block_3a", "block_4a"):
        pairs = zip(*(model.get_layer(name).weights for model in (start, run.model)), strict=True)
        changed = {old.name for old, new in pairs if not np.array_equal(old, new)}
        assert changed == ({"kernel"} if name == "block_4a" else set())
    assert run.model.get_layer("block_1a").trainable


def test_the_file_has_the_added_class_and_gives_it_to_other_photos(run, other):
    assert (run.folder / "labels.txt").read_text().split() == ["blue", "green", "red", "unknown"]
    assert run.metrics["keras"]["unknown"]["top1_without"] == 1
    assert run.metrics["tflite"]["top1"] > 0.8
    for fp16 in (False, True):
        file = TFLitePredictor(run.folder / "model.tflite", _fp16=fp16)
        assert file.labels.has_unknown
        assert file(other[None]).argmax() == 3


def test_mediapipe_gives_the_added_class(run, colours, other, mediapipe):
    red = np.asarray(Image.open(colours / "val/red/0.png"))
    [seen] = mediapipe(((run.folder / "model.tflite").read_bytes(), [other, red]))
    assert [best[0][0] for best in seen["answers"]] == ["unknown", "red"]


def test_a_resumed_run_ends_with_the_same_bits(run, colours, options, tmp_path):
    given = options | {"output_dir": tmp_path, "export": False}
    assert api.train(colours, on_epoch=lambda row: True, **given).metrics["steps"] == 6
    resumed = api.train(colours, **given).model
    for ours, theirs in zip(resumed.get_weights(), run.model.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("in_litert", [False, True])
def test_cached_maps_give_the_whole_networks_logits_on_every_worker(
    colours, options, monkeypatch, in_litert
):
    if in_litert:
        monkeypatch.setattr(feeds, "VIEWS_WORTH_CONVERTING", 0)
    monkeypatch.delattr(feeds, "compile_forward" if in_litert else "litert_forward")
    dataset = load_dataset(colours)
    model = MobileNetV4(weights=options["weights"], labels=dataset.labels, **SHAPE)
    last = freeze_through(model, architecture("mobilenet_v4").stages, "3a")
    recipe = defaults.cached_fine_tuning(2000, 1.0, "mobilenet_v4", "3a", camera=False)
    task = Classification(LiveFeed(model, dataset, recipe, connect("one_device"), 0), last)
    # As a checkpoint or the whitening would, once the task is made.
    kernel = model.get_layer(last).weights[0]
    kernel.assign(-kernel)
    [(maps, targets)] = task.feed.validation(100)
    [(images, truths)] = evaluation_batches(dataset.validation, model.resize_rule, 100)
    wanted = model.logits(np.float32(images))[0]
    np.testing.assert_allclose(
        task.logits(maps, False)[0], wanted, atol=2e-3 * np.abs(wanted).max()
    )
    np.testing.assert_array_equal(targets, truths)
    whole, second_half = (next(iter(task.batches(5, n - 1, n)))[0] for n in (1, 2))
    np.testing.assert_array_equal(whole[16:], second_half)


def test_views_need_a_frozen_stage(colours, tmp_path):
    with pytest.raises(InputError, match="`frozen_stage`"):
        api.train(colours, cached_views=2, width=0.1, output_dir=tmp_path)
