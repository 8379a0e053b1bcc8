"""A Keras classifier as a `Predictor`."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import keras
import numpy as np

from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.models import Classifier, load_classifier, with_class_maps
from nin_keras.resizing import ResizeRule

Forward = Callable[[np.ndarray], Any]


class KerasPredictor:
    """Runs a Keras model on uint8 batches of any length, with the weights it has at the time.

    Args:
        model: A `Classifier` or its .keras file. `load_classifier` makes one of any other model.
    """

    def __init__(self, model: Classifier | str | Path) -> None:
        self._classifier = classifier = load_classifier(model)
        self.labels: Labels = classifier.labels
        self.resize_rule: ResizeRule = classifier.resize_rule
        self._forward = compile_forward(classifier, self.resize_rule)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Takes `[N, height, width, 3]` uint8 RGB and gives `[N, classes]` probabilities."""
        return run_forward(self._forward, images)

    @property
    def has_class_maps(self) -> bool:
        try:
            return self._forward_to_maps is not None
        except InputError:
            return False

    def class_maps(self, images: np.ndarray) -> np.ndarray:
        """Gives `[N, rows, columns, classes]`. The mean of a map is that class's logit.

        The last layer's weights are copied when maps are first asked for.
        """
        return run_forward(self._forward_to_maps, images)

    @cached_property
    def _forward_to_maps(self) -> Forward:
        both = compile_forward(with_class_maps(self._classifier), self.resize_rule)
        return lambda images: both(images)[1]


def run_forward(forward: Forward, images: np.ndarray) -> Any:
    """Runs `forward` on a batch of any length, and returns float32 arrays."""
    # TensorFlow 2.22 gives a batch of one to oneDNN's reference convolution, 400 times slower.
    batch = images.repeat(2, axis=0) if len(images) == 1 else images
    outputs = forward(batch.astype(np.float32, copy=False))
    return keras.tree.map_structure(lambda x: np.asarray(x, np.float32)[: len(images)], outputs)


def compile_forward(model: keras.Model, rule: ResizeRule) -> Forward:
    if keras.backend.backend() != "tensorflow":
        return model.predict_on_batch
    import tensorflow as tf

    # `predict_on_batch` would trace again for the short last batch.
    signature = [tf.TensorSpec((None, rule.height, rule.width, 3), tf.float32)]
    return tf.function(partial(model, training=False), input_signature=signature, autograph=False)
