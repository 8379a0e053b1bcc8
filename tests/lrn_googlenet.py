"""A small GoogLeNet whose answers depend on the photo and on LRN, made without training."""

import keras
import numpy as np
from PIL import Image

import nin_keras

CLASSES = 4


def lrn_googlenet():
    """Gives the model and photos of its input's size. Photo N is of class N % CLASSES."""
    random = np.random.default_rng(0)
    corners = np.tile(random.integers(20, 236, (CLASSES, 3, 3, 3)), (3, 1, 1, 1))
    corners = (corners + random.integers(-20, 20, corners.shape)).astype(np.uint8)
    photos = np.stack([Image.fromarray(small).resize((32, 32)) for small in corners])

    keras.utils.set_random_seed(0)
    model = nin_keras.GoogLeNet(
        classes=CLASSES, input_shape=(32, 32, 3), last_module="3a", width=0.25, aux_heads=False
    )

    def outputs(layer):
        return np.asarray(keras.Model(model.input, model.get_layer(layer).output)(photos))

    # As large as with BVLC's weights, so that LRN matters and a square can overflow FP16.
    kernel, bias = model.get_layer("conv1").get_weights()
    model.get_layer("conv1").set_weights([kernel * 1000 / outputs("conv1").max(), bias])
    # The nearest mean decides, softly enough that an error shows in the probabilities.
    means = outputs("pool5").reshape(-1, CLASSES, 64).mean(0)
    centred = means - means.mean(0)
    kernel = 2 * centred.T / np.square(centred).sum(1).mean()
    bias = -((means + means.mean(0)) * kernel.T).sum(1) / 2
    model.get_layer("classifier").set_weights([kernel, bias])
    return model, photos
