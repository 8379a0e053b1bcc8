"""A classifier's losses. Each takes the targets and the logits, and gives each loss."""

import json
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from nin_keras import Classifier
from nin_keras.errors import InputError
from nin_keras.evaluation.objectives import Objective, objective_of
from nin_keras.models.foreign.output_activation import output_activation

TEMPERATURE = 2.0

Loss = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def cross_entropy(model: Classifier, smoothing: float = 0.0) -> Loss:
    classes, has_sigmoid = len(model.labels), _has_sigmoid(model)
    objective = objective_of(model.labels)

    def loss(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        wanted = objective.wanted(targets, classes) * (1 - smoothing) + smoothing / classes
        if not has_sigmoid:
            return tf.nn.softmax_cross_entropy_with_logits(wanted, logits)
        # An auxiliary head may have one logit, for the second of two classes.
        wanted = wanted[:, -logits.shape[-1] :]
        losses = tf.nn.sigmoid_cross_entropy_with_logits(wanted, logits)
        return tf.reduce_mean(losses, -1) * objective.choices(classes)

    return loss


def distillation(objective: Objective, teachers: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Returns how far each image's softened scores are from a teacher's (Hinton et al., 2015)."""
    wanted = tf.nn.log_softmax(objective.rivals(teachers) / TEMPERATURE)
    found = tf.nn.log_softmax(objective.rivals(logits) / TEMPERATURE)
    divergence = tf.reshape(tf.exp(wanted) * (wanted - found), [tf.shape(logits)[0], -1])
    return TEMPERATURE**2 * tf.reduce_sum(divergence, -1)


def own_loss(given: Callable[[Any, Any], Any], model: Classifier) -> Loss:
    """Gives a user's loss rows of 0 and 1 and probabilities, unless it is sparse or for logits."""
    classes, objective = len(model.labels), objective_of(model.labels)
    # Called whole, a Keras loss would divide by the number of replicas, as the loop does.
    function = given.call if isinstance(given, keras.Loss) else given
    settings = given.get_config() if isinstance(given, keras.Loss) else {}
    is_sparse = "sparse" in loss_name(given).partition(" ")[0].lower()
    activation = keras.activations.sigmoid if _has_sigmoid(model) else keras.activations.softmax

    def loss(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        wanted = objective.wanted(targets, classes)[:, -logits.shape[-1] :]
        answers = logits if settings.get("from_logits") else activation(logits)
        return function(targets if is_sparse else wanted, answers)

    count = classes + 1  # so that a number for each class cannot pass for one for each image
    targets = objective.decide(np.eye(classes)[np.arange(count) % classes]).squeeze().astype("i4")
    try:
        shape = tf.convert_to_tensor(loss(tf.constant(targets), tf.zeros([count, classes]))).shape
    except (TypeError, ValueError, tf.errors.OpError) as error:
        raise InputError(f"`loss` fails on one-hot targets and probabilities: {error}") from error
    if tuple(shape) not in ((), (count,)):
        raise InputError(f"`loss` must give one number for each image. {count} images got {shape}.")
    return loss


def _has_sigmoid(model: Classifier) -> bool:
    return output_activation(model.outputs[0]) == "sigmoid"


def loss_name(given: Callable[[Any, Any], Any]) -> str:
    """Returns what a run records of a user's loss, so that it cannot go on with another."""
    name = getattr(given, "__name__", type(given).__name__)
    if not isinstance(given, keras.Loss):
        return name
    # Keras numbers a loss's own name by how many the process has made.
    return f"{name} {json.dumps(given.get_config() | {'name': None}, default=str)}"
