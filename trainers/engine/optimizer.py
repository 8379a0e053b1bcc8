"""SGD, AdamW and Muon for gradients that are already reduced across replicas.

Keras's optimisers do their own reduction, after clipping, and have one rate for all variables.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import tensorflow as tf

from trainers.engine.muon import orthogonalized, suits_muon
from trainers.options.recipe import Recipe

ADAM_SECOND_MOMENTUM = 0.999
ADAM_EPSILON = 1e-8


def zeros_like(variable: tf.Variable) -> tf.Variable:
    return tf.Variable(tf.zeros(variable.shape, variable.dtype), trainable=False)


def beside(variable: tf.Variable) -> AbstractContextManager[None]:
    """Operations in this block run where the variable is, so that a server need not send it."""
    argument = tf.identity(variable.handle).op.inputs[0]
    return tf.compat.v1.get_default_graph().colocate_with(argument.op)


class Optimizer:
    def __init__(self, trainable: Sequence[tuple[tf.Variable, float]], recipe: Recipe) -> None:
        self._trainable = trainable
        self._recipe = recipe
        self._slots = [
            [zeros_like(weight) for _ in range(2 if self._method(weight) == "adamw" else 1)]
            for weight, _ in trainable
        ]
        self._updates = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.variables = [self._updates, *tf.nest.flatten(self._slots)]

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> None:
        """Updates this replica's copy of the variables. Every replica makes the same update."""
        recipe = self._recipe
        if recipe.clip_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, recipe.clip_norm)
        self._updates.assign_add(1)
        updates = tf.cast(self._updates, tf.float32)
        powers = [tf.pow(beta, updates) for beta in (recipe.momentum, ADAM_SECOND_MOMENTUM)]
        for (weight, multiplier), slots, gradient in zip(
            self._trainable, self._slots, gradients, strict=True
        ):
            with beside(weight):
                self._update(weight, slots, gradient, rate * multiplier, powers)

    def _method(self, weight: tf.Variable) -> str:
        chosen = self._recipe.optimizer
        return "adamw" if chosen == "muon" and not suits_muon(weight) else chosen

    def _update(
        self, weight: tf.Variable, slots: Any, gradient: tf.Tensor, rate: tf.Tensor, powers: Any
    ) -> None:
        method, momentum = self._method(weight), self._recipe.momentum
        # Biases and normalisation scales do not decay.
        decay = self._recipe.weight_decay if weight.shape.rank > 1 else 0.0
        if method == "muon":
            # As a change, so that asynchronous workers do not overwrite each other's gradients.
            velocity = slots[0].assign_add(gradient - (1 - momentum) * slots[0])
            direction = orthogonalized(gradient + momentum * velocity)
            weight.assign_sub(rate * (direction + decay * weight))
        elif method == "adamw":
            if decay:
                weight.assign_sub(rate * decay * weight)
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=slots[0].handle,
                v=slots[1].handle,
                beta1_power=powers[0],
                beta2_power=powers[1],
                lr=rate,
                beta1=momentum,
                beta2=ADAM_SECOND_MOMENTUM,
                epsilon=ADAM_EPSILON,
                grad=gradient,
                use_locking=True,
            )
        else:
            # The rate goes into the velocity, as in Caffe and cuda-convnet.
            tf.raw_ops.ResourceApplyKerasMomentum(
                var=weight.handle,
                accum=slots[0].handle,
                lr=rate,
                grad=gradient + decay * weight if decay else gradient,
                momentum=momentum,
                use_locking=True,
                use_nesterov=method == "nesterov",
            )
