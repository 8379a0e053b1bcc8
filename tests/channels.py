"""A multi-label classifier that needs no training."""

import keras
import numpy as np

from nin_keras import Classifier, Labels

NAMES = ("red", "<b>green", "blue")


def channel_labeller():
    """A photo has each label whose channel is brighter than 128 on average."""
    images, dense = keras.Input((16, 32, 3)), keras.layers.Dense(3, "sigmoid")
    scores = dense(keras.layers.GlobalAveragePooling2D()(images))
    dense.set_weights([np.eye(3) / 32, np.full(3, -4)])
    return Classifier(images, scores, labels=Labels(NAMES, NAMES, multi_label=True), stretch=True)
