"""Classifiers that end in a sigmoid, or in a single logit, keep their true scores."""

import keras
import numpy as np
import pytest
from keras import layers, ops
from scipy.special import expit

from nin_keras import Classifier, InputError
from nin_keras.layers import AuxiliaryHead
from nin_keras.models import load_classifier, with_class_maps
from tflite.converter import convert
from tflite.runtime import TFLitePredictor

IMAGES = np.random.default_rng(0).integers(0, 256, (8, 1, 1, 3), np.uint8).repeat(4, 1).repeat(4, 2)
KERNEL = np.array([[6, 5, 0.5], [-2, 1, -4], [-3, 0, -1]]) / 255
LOGITS = IMAGES.mean((1, 2)) @ KERNEL
PIXELS = {"input_range": (0, 255)}


class Squash(layers.Layer):
    def call(self, x):
        return 1 / (1 + ops.exp(-x))


def dense(columns, activation=None):
    kernel = keras.initializers.Constant(KERNEL[:, columns])
    return layers.Dense(len(columns), activation, kernel_initializer=kernel)


ENDINGS = {
    "argument": lambda x, c: dense(c, "sigmoid")(x),
    "layer": lambda x, c: layers.Activation("sigmoid")(dense(c)(x)),
    "operation": lambda x, c: ops.sigmoid(dense(c)(x)),
    "nested": lambda x, c: keras.Sequential([keras.Sequential([dense(c, "sigmoid")])])(x),
    "cast": lambda x, c: layers.Activation("linear", dtype="float32")(
        layers.Flatten()(ops.cast(dense(c, "sigmoid")(x), "float32"))
    ),
    "heads": lambda x, c: ops.concatenate([dense([i], "sigmoid")(x) for i in c], -1),
    "rescaled": lambda x, c: layers.Rescaling(1.0)(dense(c, "sigmoid")(x)),
    "custom": lambda x, c: Squash()(dense(c)(x)),
}


def network(ending, columns, kind=keras.Model, **options):
    images = keras.Input(IMAGES.shape[1:])
    return kind(images, ending(layers.GlobalAveragePooling2D()(images), columns), **options)


def expected(columns):
    scores = expit(LOGITS[:, columns])
    return np.hstack([1 - scores, scores]) if len(columns) == 1 else scores


@pytest.mark.parametrize("columns", [[0], [0, 1, 2]])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_sigmoid_keeps_its_scores_however_it_is_written(ending, columns, caplog):
    model = network(ENDINGS[ending], columns)
    for classifier in (
        load_classifier(model, **PIXELS),
        load_classifier(model, from_logits=True, **PIXELS),
        load_classifier(Classifier(model.inputs, model.outputs)),
    ):
        np.testing.assert_allclose(classifier(IMAGES), expected(columns), atol=1e-6)
        assert load_classifier(classifier) is classifier
    assert caplog.text.count("`from_logits` is ignored") == 1


def test_one_logit_gets_a_sigmoid_and_two_classes(tmp_path):
    model = network(lambda x, c: dense(c)(x), [0])
    with pytest.raises(InputError, match="add `from_logits=True`"):
        load_classifier(model, **PIXELS)
    load_classifier(model, from_logits=True, **PIXELS).save(tmp_path / "two.keras")
    loaded = load_classifier(tmp_path / "two.keras")
    np.testing.assert_allclose(loaded(IMAGES), expected([0]), atol=1e-6)
    assert loaded.labels.names == ("0", "1")


@pytest.mark.parametrize(
    ("given", "names"),
    [(["sound", "cracked"], ("sound", "cracked")), (["cracked"], ("not cracked", "cracked"))],
)
def test_a_single_output_is_the_second_class(given, names):
    ours = network(ENDINGS["argument"], [0], Classifier, labels=given)
    plain = network(ENDINGS["argument"], [0])
    assert load_classifier(ours).labels.names == names
    assert load_classifier(plain, labels=given, **PIXELS).labels.names == names


def test_a_softmax_of_one_output_is_refused():
    with pytest.warns(UserWarning, match="softmax"), pytest.raises(InputError, match="always 1"):
        load_classifier(network(lambda x, c: dense(c, "softmax")(x), [0]), **PIXELS)


@pytest.mark.parametrize("ending", ["argument", "operation", "nested"])
def test_logits_are_those_before_the_sigmoid(ending):
    logits, _ = network(ENDINGS[ending], [0, 1, 2], Classifier).logits(IMAGES)
    np.testing.assert_allclose(logits, LOGITS, atol=1e-4)


def test_an_auxiliary_head_is_scored_through_a_sigmoid_too():
    images = keras.Input(IMAGES.shape[1:])
    x = AuxiliaryHead(1, loss_weight=0.5, filters=2, units=4, dropout=0.0)(images / 255)
    model = Classifier(images, dense([0], "sigmoid")(layers.GlobalAveragePooling2D()(x)))
    model.compile(keras.optimizers.SGD(0.0), "binary_crossentropy", run_eagerly=True)
    main, [(_, side)] = model.logits(IMAGES, training=True)
    losses = [-np.log(expit(np.asarray(logits))).mean() for logits in (main, side)]
    loss = model.train_on_batch(IMAGES, np.ones((len(IMAGES), 1)))
    assert loss == pytest.approx(losses[0] + 0.5 * losses[1], rel=1e-4)
    np.testing.assert_array_equal(load_classifier(model)(IMAGES)[:, 1:], model(IMAGES))


@pytest.mark.parametrize("columns", [[0], [0, 1, 2]])
@pytest.mark.parametrize("ending", ["argument", "layer", "cast"])
def test_the_sigmoid_of_a_maps_mean_is_its_score(ending, columns):
    _, maps = with_class_maps(load_classifier(network(ENDINGS[ending], columns), **PIXELS))(IMAGES)
    np.testing.assert_allclose(expit(np.mean(maps, (1, 2))), expected(columns), atol=1e-6)


@pytest.mark.parametrize(
    ("columns", "mode", "tolerance"),
    [([0], "int8", 0.02), ([0, 1, 2], "int8", 0.02), ([0], "none", 1e-5)],
)
def test_the_phone_file_gives_the_same_scores(columns, mode, tolerance):
    model = load_classifier(network(ENDINGS["argument"], columns), **PIXELS)
    file = TFLitePredictor(convert(model, mode, IMAGES, class_maps=True))
    for scores in (file(IMAGES), expit(file.class_maps(IMAGES).mean((1, 2)))):
        np.testing.assert_allclose(scores, expected(columns), atol=tolerance)
