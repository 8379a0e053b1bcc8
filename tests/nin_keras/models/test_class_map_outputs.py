import keras
import numpy as np
import pytest

import nin_keras
from nin_keras import NIN, InputError
from nin_keras.models import with_class_maps


@pytest.mark.parametrize(
    ("builder", "arguments", "size"),
    [
        ("NIN", {}, (16, 24)),
        ("NIN", {"batch_norm": True, "classifier_activation": None}, (16, 24)),
        ("GoogLeNet", {"aux_heads": True}, (2, 3)),
        ("MobileNetV4", {}, (2, 3)),
        ("MobileNetV4", {"batch_norm": False}, (2, 3)),
        ("MaxoutNetwork", {"head": "average"}, (8, 12)),
    ],
)
def test_the_mean_of_a_map_is_its_class_logit(builder, arguments, size):
    keras.utils.set_random_seed(0)
    model = getattr(nin_keras, builder)(input_shape=(64, 96, 3), width=0.05, classes=5, **arguments)
    rng = np.random.default_rng(0)
    for variable in model.top_variables:
        variable.assign(rng.normal(size=variable.shape))
    images = rng.uniform(0, 255, (2, 64, 96, 3))
    outputs, maps = with_class_maps(model)(images)
    assert maps.shape == (2, *size, 5)
    assert np.std(maps, (1, 2)).max() > 0.01
    np.testing.assert_allclose(np.mean(maps, (1, 2)), model.logits(images)[0], 1e-4, 1e-5)
    np.testing.assert_array_equal(outputs, model(images))
    # Its graph gives the same, where its blueprint is not known.
    walked = with_class_maps(keras.Model(model.input, model.output))
    np.testing.assert_array_equal(walked(images)[1], maps)


def test_a_clone_that_shares_its_layers_has_the_same_maps():
    model, images = NIN(variant="small", width=0.1), np.ones((2, 28, 28, 3))
    clone = keras.models.clone_model(model, clone_function=lambda layer: layer)
    np.testing.assert_array_equal(*(with_class_maps(each)(images)[1] for each in (clone, model)))


def test_a_hidden_layer_without_relu_gives_no_maps():
    pooled = keras.layers.GlobalAveragePooling2D(keepdims=True)(images := keras.Input((4, 4, 3)))
    hidden = nin_keras.layers.MLPConv((4,), 1, activation="tanh")(pooled)
    model = keras.Model(images, keras.layers.Dense(2)(keras.layers.Flatten()(hidden)))
    with pytest.raises(InputError, match="no class maps"):
        with_class_maps(model)


def test_a_dense_head_has_no_maps():
    with pytest.raises(InputError, match="no class maps"):
        with_class_maps(NIN(width=0.05, head="dense"))
