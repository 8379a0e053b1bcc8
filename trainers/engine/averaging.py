"""Polyak averaging. Keras's `use_ema` has no warm-up, so a short run would average in its start."""

from collections.abc import Sequence

import tensorflow as tf

from trainers.engine.optimizer import beside, zeros_like


class PolyakAverage:
    """An exponential moving average of `weights`. With a decay of 0 it does nothing."""

    def __init__(self, weights: Sequence[tf.Variable], decay: float) -> None:
        self._decay = decay
        self._weights = weights if decay else []
        self.variables = [zeros_like(weight) for weight in self._weights]

    def update(self, step: tf.Tensor) -> None:
        # Early on, the average spans about the last tenth of the steps; at step 0 it is a copy.
        step = tf.cast(step, tf.float32)
        share = 1 - tf.minimum(self._decay, step / (step + 10))
        for average, weight in zip(self.variables, self._weights, strict=True):
            with beside(weight):
                average.assign_add(share * (weight - average))

    def copy_to_weights(self) -> None:
        """Replaces the weights by their average, which leaves normalisation statistics stale."""
        for average, weight in zip(self.variables, self._weights, strict=True):
            weight.assign(average)
