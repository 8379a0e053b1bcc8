"""A twin with its classifier's preprocessing before it, and its class `unknown` after it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from nin_keras import Classifier
from nin_keras.evaluation.keras_predictor import run_forward
from nin_keras.layers.unknown_class import UnknownClass
from nin_keras.models.parts import preprocessing
from nin_keras.models.unknown import unknown_layer
from trainers.tasks.compression.libraries import tf_keras
from trainers.tasks.compression.structure import WITH_KERNEL

# The fraction of images, the least like their class, by which the threshold is carried over.
TAIL = 0.25
FEWEST_IN_TAIL = 10
FOLDS = 5


class TwinPredictor:
    """A twin of `classifier`, in wrappers or not, as a `Predictor`."""

    def __init__(self, twin: Any, classifier: Classifier) -> None:
        self.labels = classifier.labels
        self.resize_rule = classifier.resize_rule
        self._activation = getattr(tf.nn, classifier.builder_arguments["classifier_activation"])
        self._twin = _with_features(twin)
        self._normalize = preprocessing(classifier)
        self._normalize.name = "preprocessing"  # the file would carry Keras's running number
        self.unknown: UnknownClass | None = None
        if self.labels.has_unknown:
            original = unknown_layer(classifier)
            self.unknown = UnknownClass.from_config(original.get_config())
            self.unknown.build([tuple(tensor.shape) for tensor in original.input])
            self.unknown.set_weights(original.get_weights())
        signature = [tf.TensorSpec(classifier.input_shape)]
        self._forward = tf.function(self.probabilities, input_signature=signature, autograph=False)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return run_forward(self._forward, images)

    def logits_and_features(self, images: tf.Tensor, training: bool = False) -> list[tf.Tensor]:
        """Returns the twin's logits, which lack the class `unknown`, and its features."""
        return self._twin(self._normalize(images), training=training)

    def probabilities(self, images: tf.Tensor) -> tf.Tensor:
        logits, features = self.logits_and_features(images)
        return self._activation(self.unknown([logits, features]) if self.unknown else logits)


def _with_features(twin: Any) -> Any:
    """Returns a model that gives the twin's logits and the classifier's `top_features`."""
    *_, top = (x for x in twin.layers if isinstance(getattr(x, "layer", x), WITH_KERNEL))
    # A wrapped twin shares layers with the one that it was cloned from, and called them last.
    features = top.get_input_at(-1)
    if features.shape.rank == 4:
        features = tf_keras.layers.GlobalAveragePooling2D(name="top_features")(features)
    return tf_keras.Model(twin.input, [twin.output, features], name=twin.name)


def features_of(function: Any, batches: Iterable[np.ndarray]) -> np.ndarray:
    """Returns the features of all the batches, from a function that gives logits and features."""
    forward = tf.function(function, autograph=False, reduce_retracing=True)
    return np.concatenate([run_forward(forward, np.asarray(images))[1] for images in batches])


def carry_over(layer: UnknownClass, before: np.ndarray, after: np.ndarray) -> None:
    """Has a layer that was fitted to the features `before` give as many of `after` its class.

    Both are of the same training images, which the layer fits too well to stand for new ones. So
    each is scored by a layer fitted to the others, and the threshold goes along the line through
    the lowest quantiles of the two likenesses.
    """
    fitted, folds = layer.get_weights(), np.arange(len(before)) % FOLDS
    likenesses = np.empty((2, len(before)))
    for held in (folds == fold for fold in np.unique(folds)):
        layer.adapt(before[~held], np.zeros(np.sum(~held), int))
        likenesses[:, held] = [np.ravel(layer.likeness(both[held])) for both in (before, after)]
    layer.set_weights(fitted)

    old, new = np.sort(likenesses)[:, : max(round(TAIL * len(before)), FEWEST_IN_TAIL)]
    gain = new.std() / old.std() if new.std() and old.std() else 1.0
    layer.threshold.assign(new.mean() + gain * (layer.threshold - old.mean()))
    layer.slope.assign(layer.slope / gain)
