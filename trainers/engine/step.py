"""One update of the weights, the same on any number of replicas."""

from typing import Any

import tensorflow as tf

from trainers.engine.averaging import PolyakAverage
from trainers.engine.optimizer import Optimizer, zeros_like
from trainers.engine.precision import LossScale
from trainers.engine.task import Task
from trainers.options.recipe import Recipe

Metrics = dict[str, float]
"""The task's, as means over the global batch; "diverged", which is above 0 if the weights are no
longer usable; and "stop", above 0 if any worker asked to."""


def step_numbers(part: int, step: int, rate: float, stop: bool) -> tf.Tensor:
    """Packs them into one tensor, which costs less to pass than four."""
    return tf.constant([part, step, rate, stop], tf.float64)


def as_floats(parts: list[dict[str, tf.Tensor]]) -> Metrics:
    """Averages the metrics of a batch's parts. It waits for the device."""
    return {name: sum(float(part[name]) for part in parts) / len(parts) for name in parts[0]}


class TrainingStep:
    def __init__(
        self,
        task: Task,
        recipe: Recipe,
        strategy: tf.distribute.Strategy,
        scale_loss: bool,
        xla: bool = False,
    ) -> None:
        self._task = task
        self._strategy = strategy
        self._parts = recipe.accumulate
        self._scale_loss = scale_loss
        self._weights = [weight for weight, _ in task.trainable]
        with strategy.scope():
            self._optimizer = Optimizer(task.trainable, recipe)
            self.average = PolyakAverage(self._weights, recipe.average_decay)
            # Made at every precision, so that a checkpoint resumes on other hardware.
            self._loss_scale = LossScale()
            self._sums = [zeros_like(weight) for weight in self._weights if self._parts > 1]
        self.variables = [
            *task.variables,
            *self._optimizer.variables,
            *self.average.variables,
            *self._loss_scale.variables,
        ]
        self._run = tf.function(self.part, autograph=False)
        # XLA gets only what one replica does alone, since it cannot hold an all-reduce.
        compiled = tf.function(self._gradients, autograph=False, jit_compile=True)
        self._differentiate = compiled if xla else self._gradients

    def __call__(
        self, batch: Any, step: int, rate: float, stop: bool
    ) -> list[dict[str, tf.Tensor]]:
        """Trains on one distributed batch. `as_floats` reads the result."""
        return [
            self._run(batch, step_numbers(part, step, rate, stop), part == self._parts - 1)
            for part in range(self._parts)
        ]

    def part(self, batch: Any, numbers: tf.Tensor, last: bool) -> dict[str, tf.Tensor]:
        metrics = self._strategy.run(self._on_replica, (batch, numbers, last))
        return self._strategy.experimental_local_results(metrics)[0]

    def _on_replica(self, batch: Any, numbers: tf.Tensor, last: bool) -> dict[str, tf.Tensor]:
        part, step, rate, stop = tf.unstack(tf.cast(numbers, tf.float32))
        if self._parts > 1:
            batch = tf.nest.map_structure(lambda tensor: self._slice(tensor, part), batch)
        gradients, metrics = self._differentiate(batch)
        metrics |= {"stop": stop, "diverged": tf.zeros([])}
        if not last:
            for total, gradient in zip(self._sums, gradients, strict=True):
                total.assign_add(gradient)
            return self._mean_over_replicas(metrics)
        for index, total in enumerate(self._sums):
            gradients[index] = (total + gradients[index]) / self._parts
            total.assign(tf.zeros_like(total))

        shared = self._task.statistics if self._strategy.num_replicas_in_sync > 1 else ()
        statistics = [tf.identity(variable) for variable in shared]
        gradients, metrics, statistics = self._mean_over_replicas((gradients, metrics, statistics))
        for variable, mean in zip(shared, statistics, strict=True):
            variable.assign(mean)
        metrics["diverged"] = tf.cast(self._update(gradients, rate), tf.float32)
        self.average.update(step)
        return metrics

    def _slice(self, tensor: tf.Tensor, part: tf.Tensor) -> tf.Tensor:
        by_part = tf.reshape(tensor, [self._parts, -1, *tensor.shape[1:]])
        return by_part[tf.cast(part, tf.int32)]

    def _gradients(self, batch: Any) -> tuple[list[tf.Tensor], dict[str, tf.Tensor]]:
        # Watching only these ends the backward pass at the first layer that is not frozen.
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(self._weights)
            metrics = self._task.compute_loss(batch)
            loss = metrics["loss"]
            if self._scale_loss:
                loss *= self._loss_scale.scale
        # A user's network may have weights that its output does not depend on.
        gradients = tape.gradient(loss, self._weights, unconnected_gradients="zero")
        # An embedding's are sparse.
        return list(map(tf.convert_to_tensor, gradients)), metrics

    def _mean_over_replicas(self, values: Any) -> Any:
        if self._strategy.num_replicas_in_sync == 1:
            return values
        # One message, not one for each variable.
        tensors = tf.nest.flatten(values)
        packed = tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], 0)
        mean = tf.distribute.get_replica_context().all_reduce("MEAN", packed)
        pieces = tf.split(mean, [tensor.shape.num_elements() for tensor in tensors])
        return tf.nest.pack_sequence_as(
            values, [tf.reshape(piece, t.shape) for piece, t in zip(pieces, tensors, strict=True)]
        )

    def _update(self, gradients: list[tf.Tensor], rate: tf.Tensor) -> tf.Tensor:
        """Applies the gradients, and tells whether training has diverged."""
        if not self._scale_loss:
            self._optimizer.apply(gradients, rate)
            return ~tf.math.is_finite(tf.linalg.global_norm(gradients))
        # An overflow is routine in float16: skip the update, and go on with a smaller scale.
        gradients = [gradient / self._loss_scale.scale for gradient in gradients]
        finite = tf.math.is_finite(tf.linalg.global_norm(gradients))
        tf.cond(finite, lambda: self._optimizer.apply(gradients, rate), lambda: None)
        self._loss_scale.update(finite)
        return self._loss_scale.scale < 1
