"""A model that was built with `training=True` gives its inference answers, and stays as it is."""

import keras
import numpy as np
import pytest
from keras import layers

from nin_keras import Classifier, InputError
from nin_keras.evaluation import KerasPredictor
from nin_keras.models import load_classifier
from tflite.converter import convert
from tflite.runtime import TFLitePredictor

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 4, 4, 3), np.uint8)
SHAPE = IMAGES.shape[1:]


class AlwaysTraining(layers.Layer):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def call(self, x):
        return self.inner(x, training=True)


def functional(wire, kind=keras.Model):
    images = keras.Input(SHAPE)
    return kind(images, wire(images))


def network(wire, kind=keras.Model):
    """Its answer is the softmax of the first pixel, if `wire` changes nothing."""
    kernel = keras.initializers.Constant(np.eye(IMAGES[0].size, 3) / 100)
    top = layers.Dense(3, "softmax", kernel_initializer=kernel)
    return functional(lambda x: top(layers.Flatten()(wire(x))), kind)


def expected():
    powers = np.exp(IMAGES[:, 0, 0] / 100)
    return powers / powers.sum(1, keepdims=True)


def trainers():
    parts = [layers.RandomFlip(), layers.Dropout(0.5), layers.BatchNormalization(epsilon=1e-12)]
    return keras.Sequential(parts)


def twice(layer):
    return lambda x: layer(layer(x))


WIRINGS = {
    "layer": lambda x: layers.Dropout(0.5)(x, training=True),
    "sequential": lambda x: trainers()(x, training=True),
    "base": lambda x: functional(trainers())(x, training=True),
    "default": lambda x: layers.RandomFlip()(x, training=None),
    "leaking to later layers": lambda x: trainers()(layers.Dropout(0.1)(x, training=True)),
    "deep and shared": lambda x: twice(
        keras.Sequential([functional(lambda y: trainers()(y, training=True))])
    )(x),
    "idle draws": lambda x: layers.RandomHue(0.3)(x, training=True),
}


@pytest.mark.parametrize("wiring", WIRINGS)
def test_the_answer_is_that_of_inference_and_the_model_is_untouched(wiring):
    model = network(WIRINGS[wiring], Classifier if wiring == "base" else keras.Model)
    config, state = model.to_json(), [variable.numpy() for variable in model.variables]
    classifier = load_classifier(model, input_range=(0, 255))
    np.testing.assert_equal([variable.numpy() for variable in model.variables], state)
    weights = model.get_weights()
    np.testing.assert_allclose(KerasPredictor(classifier)(IMAGES), expected(), atol=1e-5)
    np.testing.assert_equal(model.get_weights(), weights)
    assert model.to_json() == config


def test_its_file_converts(tmp_path):
    network(WIRINGS["deep and shared"]).save(tmp_path / "model.keras")
    content = convert(load_classifier(tmp_path / "model.keras", input_range=(0, 255)), "none")
    np.testing.assert_allclose(TFLitePredictor(content)(IMAGES), expected(), atol=1e-5)


@pytest.mark.parametrize("kind", [keras.Model, Classifier])
@pytest.mark.parametrize("make", [layers.BatchNormalization, lambda: layers.Dropout(0.5)])
def test_a_mode_that_is_fixed_in_python_is_refused_by_name(make, kind):
    inner = make()
    model = network(AlwaysTraining(inner), kind)
    weights = model.get_weights()
    with pytest.raises(InputError, match=f"'{inner.name}' in training mode"):
        load_classifier(model, input_range=(0, 255))
    np.testing.assert_equal(model.get_weights(), weights)
