"""A saved model is self-contained: weights, preprocessing, classes and resize rule."""

import json
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest

import nin_keras
from nin_keras import NIN, Classifier, InputError, Labels
from nin_keras.models import load_classifier
from nin_keras.models.description import FORMAT_VERSION
from nin_keras.models.model_file import load_model, task_of
from nin_keras.models.parts import preprocessing
from nin_keras.resizing import ResizeRule

LABELS = Labels(("n1", "n2", "007"), ("crane", "crane", "<b>猫</b>"))
IMAGES = np.random.default_rng(0).integers(0, 256, (300, 11, 11, 1), "uint8")
TINY = {"width": 0.1, "input_shape": (11, 11, 1)}


@pytest.mark.parametrize(
    ("builder", "arguments"),
    [
        ("NIN", {"batch_norm": True, "normalization": "gcn_zca"}),
        ("GoogLeNet", {"last_module": "3b", "aux_heads": "3a"}),
        ("MaxoutNetwork", {"normalization": "gcn_lcn"}),
        ("PlainCNN", {"normalization": "gcn", "head": "dense", "classifier_activation": None}),
    ],
)
def test_everything_survives_safe_mode(builder, arguments, tmp_path):
    model = getattr(nin_keras, builder)(labels=LABELS, crop_fraction=0.875, **TINY, **arguments)
    model.adapt(IMAGES)
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras", safe_mode=True)
    assert (loaded.labels, loaded.resize_rule) == (LABELS, ResizeRule(11, 11, 0.875))
    rebuilt = getattr(nin_keras, loaded.builder)(**loaded.builder_arguments)
    rebuilt.set_weights(model.get_weights())
    for copy in (loaded, rebuilt):
        np.testing.assert_array_equal(copy(IMAGES[:2]), model(IMAGES[:2]))


def test_adapt_fits_zca_to_the_contrast_normalised_training_images():
    model = NIN(normalization="gcn_zca", **TINY)
    model.adapt(IMAGES[:280])
    rows = IMAGES.reshape(len(IMAGES), -1).astype("float64")
    rows -= rows.mean(1, keepdims=True)
    rows *= 55 * np.sqrt(121 / 3072) / np.linalg.norm(rows, axis=1, keepdims=True)
    training, unseen = rows[:280], rows[280:]
    axes, variances, _ = np.linalg.svd(np.cov(training.T, bias=True))
    expected = (unseen - training.mean(0)) @ (axes / np.sqrt(variances + 0.1)) @ axes.T
    actual = preprocessing(model)(IMAGES[280:]).numpy().reshape(expected.shape)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_a_file_from_a_later_version_asks_for_an_upgrade(tmp_path):
    NIN(**TINY).save(tmp_path / "now.keras")
    with (
        zipfile.ZipFile(tmp_path / "now.keras") as now,
        zipfile.ZipFile(tmp_path / "later.keras", "w") as later,
    ):
        config = json.loads(now.read("config.json"))
        config["config"]["description"]["version"] = FORMAT_VERSION + 1
        for name in now.namelist():
            later.writestr(name, json.dumps(config) if name == "config.json" else now.read(name))
    with pytest.raises(InputError, match=r"later\.keras.*upgrade nin-keras"):
        load_classifier(tmp_path / "later.keras")


@pytest.mark.parametrize(
    ("run", "task"),
    [("v1", "classification"), ("v1-detector", "detection"), ("v1-rcnn", "detection")],
)
def test_a_file_that_records_no_task_gets_that_of_its_class(run, task):
    model = load_model(Path(__file__).parents[2] / "contract/stored" / run / "model.keras")
    assert task_of(model) == model.get_config()["description"]["task"] == task


def test_a_task_survives_saving_and_cloning_and_is_classification_by_default(tmp_path):
    pooled = keras.layers.GlobalAveragePooling2D()(images := keras.Input((4, 4, 3)))
    assert task_of(keras.Model(images, pooled)) == "classification"
    model = Classifier(images, pooled)
    model.task = "counting"
    keras.models.clone_model(model).save(tmp_path / "model.keras")
    assert task_of(load_model(tmp_path / "model.keras")) == "counting"


def test_a_file_with_code_or_cut_short_is_refused(tmp_path):
    path, images = tmp_path / "model.keras", keras.Input((4, 4, 3))
    pooled = keras.layers.GlobalAveragePooling2D()(keras.layers.Lambda(lambda x: x)(images))
    Classifier(images, pooled).save(path)
    with pytest.raises(InputError, match="no Python code"):
        load_classifier(path)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(InputError, match="not a whole Keras 3 model"):
        load_classifier(path)


def test_a_model_for_any_size_is_given_one():
    model = NIN(width=0.1, input_shape=(None, None, 3))
    with pytest.raises(InputError, match=r"any size.*`image_size`"):
        load_classifier(model)
    assert load_classifier(model, image_size=12).resize_rule == ResizeRule(12, 12)


def test_a_plain_keras_model_is_wrapped_to_take_rgb_and_give_probabilities():
    parts = [keras.Input((10, 10, 1)), keras.layers.Flatten(), keras.layers.Dense(3)]
    model = keras.Sequential(parts)
    with pytest.raises(InputError, match="`input_range="):
        load_classifier(model)
    with pytest.raises(InputError, match="`from_logits"):
        load_classifier(model, input_range="-1,1")
    wrapped = load_classifier(model, input_range="-1,1", from_logits=True, labels=LABELS)
    rgb = np.random.default_rng(0).uniform(0, 255, (2, 10, 10, 3))
    grey = rgb @ np.array([[0.299], [0.587], [0.114]])
    expected = keras.ops.softmax(model(grey / 127.5 - 1))
    np.testing.assert_allclose(wrapped(rgb), expected, atol=1e-5)
    assert wrapped.labels == LABELS
    assert load_classifier(wrapped, input_range="-1,1") is wrapped
