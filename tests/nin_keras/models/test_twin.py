import keras
import numpy as np
import pytest

from nin_keras import NIN, Classifier, GoogLeNet, InputError, MaxoutNetwork
from nin_keras.models.parts import preprocessing
from nin_keras.models.twin import build_twin, copy_weights

tf_keras = pytest.importorskip("tf_keras")

NETWORKS = {
    "nin": lambda: NIN(
        batch_norm=True, width=0.1, input_shape=(12, 13, 3), normalization="gcn_zca"
    ),
    "googlenet": lambda: GoogLeNet(
        classes=4, width=0.1, input_shape=(40, 40, 3), last_module="4b", aux_heads=True
    ),
    "maxout": lambda: MaxoutNetwork(width=0.05, input_shape=(16, 16, 3)),
}


def disturb(model, seed):
    rng = np.random.default_rng(seed)
    model.set_weights([w + rng.uniform(0, 0.02, w.shape) for w in model.get_weights()])


@pytest.mark.parametrize("name", NETWORKS)
def test_twin_is_flat_and_equal_with_weights_copied_either_way(name):
    model = NETWORKS[name]()
    images = np.random.default_rng(0).uniform(0, 255, (3, *model.input_shape[1:]))
    disturb(model, 1)
    twin = build_twin(model, tf_keras)

    def difference():
        ours = model.logits(images)[0].numpy()
        return np.abs(twin(preprocessing(model)(images)) - ours).max() / np.abs(ours).max()

    assert all(len(list(layer._flatten_layers())) == 1 for layer in twin.layers)
    assert difference() < 1e-5
    disturb(twin, 2)
    assert difference() > 1e-3
    copy_weights(twin, model)
    assert difference() < 1e-5


def test_twin_with_lrn_can_be_cloned_through_its_config():
    twin = build_twin(GoogLeNet(width=0.1, input_shape=(16, 16, 3), last_module="3a"), tf_keras)
    clone = tf_keras.Model.from_config(twin.get_config())
    clone.set_weights(twin.get_weights())
    images = np.random.default_rng(0).normal(0, 100, (1, 16, 16, 3))
    np.testing.assert_array_equal(clone(images), twin(images))


def test_a_users_own_network_has_no_twin():
    images = keras.Input((4, 4, 3))
    with pytest.raises(InputError, match="no wiring"):
        build_twin(Classifier(images, keras.layers.GlobalAveragePooling2D()(images)), tf_keras)


def test_weights_are_not_copied_between_different_networks():
    with pytest.raises(ValueError, match="block1_conv_bn"):
        copy_weights(NIN(variant="small"), NIN(variant="small", batch_norm=True))
