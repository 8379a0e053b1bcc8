"""SGD, AdamW and Muon for gradients that are already reduced across replicas.

Keras's optimisers do their own reduction, after clipping, and have one rate for all variables.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager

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
            # Biases and normalisation scales do not decay.
            decay = recipe.weight_decay if weight.shape.rank > 1 else 0.0
            with beside(weight):
                match self._method(weight):
                    case "adamw":
                        self._adamw(weight, slots, gradient, rate * multiplier, decay, powers)
                    case "muon":
                        self._muon(weight, slots, gradient, rate * multiplier, decay)
                    case _:
                        self._sgd(weight, slots, gradient, rate * multiplier, decay)

    def _method(self, weight: tf.Variable) -> str:
        chosen = self._recipe.optimizer
        return "adamw" if chosen == "muon" and not suits_muon(weight) else chosen

    def _muon(
        self,
        weight: tf.Variable,
        slots: list[tf.Variable],
        gradient: tf.Tensor,
        rate: tf.Tensor,
        decay: float,
    ) -> None:
        momentum = self._recipe.momentum
        # As a change, so that asynchronous workers do not overwrite each other's gradients.
        velocity = slots[0].assign_add(gradient - (1 - momentum) * slots[0])
        direction = orthogonalized(gradient + momentum * velocity)
        weight.assign_sub(rate * (direction + decay * weight))

    def _sgd(
        self,
        weight: tf.Variable,
        slots: list[tf.Variable],
        gradient: tf.Tensor,
        rate: tf.Tensor,
        decay: float,
    ) -> None:
        # The rate goes into the velocity, as in Caffe and cuda-convnet.
        tf.raw_ops.ResourceApplyKerasMomentum(
            var=weight.handle,
            accum=slots[0].handle,
            lr=rate,
            grad=gradient + decay * weight if decay else gradient,
            momentum=self._recipe.momentum,
            use_locking=True,
            use_nesterov=self._recipe.optimizer == "nesterov",
        )

    def _adamw(
        self,
        weight: tf.Variable,
        slots: list[tf.Variable],
        gradient: tf.Tensor,
        rate: tf.Tensor,
        decay: float,
        powers: list[tf.Tensor],
    ) -> None:
        if decay:
            weight.assign_sub(rate * decay * weight)
        tf.raw_ops.ResourceApplyAdam(
            var=weight.handle,
            m=slots[0].handle,
            v=slots[1].handle,
            beta1_power=powers[0],
            beta2_power=powers[1],
            lr=rate,
            beta1=self._recipe.momentum,
            beta2=ADAM_SECOND_MOMENTUM,
            epsilon=ADAM_EPSILON,
            grad=gradient,
            use_locking=True,
        )
