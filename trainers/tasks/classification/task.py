"""The task of training a classifier."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from nin_keras.data import Split
from nin_keras.evaluation.matching import match_classes
from nin_keras.evaluation.objectives import objective_of
from nin_keras.models.parts import logits_of, top_features
from trainers.engine import variables
from trainers.engine.loop import distributed_batches
from trainers.engine.task import Task
from trainers.tasks.classification.feeds import Batches, CachedFeed, Guidance, LiveFeed
from trainers.tasks.classification.losses import cross_entropy, distillation, own_loss
from trainers.tasks.classification.probe import run_on_batches

IMAGES_FOR_STATISTICS = 5_000


class Answers(NamedTuple):
    logits: np.ndarray
    features: np.ndarray
    """What the last layer received."""
    targets: np.ndarray


class Classification(Task):
    """Trains the model of `live` on its data.

    Args:
        last_frozen: The layer whose output is cached, if the recipe has `cached_views`.
        loss: The user's own, in place of the cross-entropy.
    """

    def __init__(self, live: LiveFeed, last_frozen: str | None = None, loss: Any = None) -> None:
        self.model = model = live.model
        self.dataset = dataset = live.dataset
        self.recipe = recipe = live.recipe
        self.objective = objective_of(model.labels)
        self.monitored = (self.objective.key, "-loss")
        self.cluster, self.seed = live.cluster, live.seed
        self.feed = CachedFeed(live, last_frozen) if recipe.cached_views else live
        self._loss = own_loss(loss, model) if loss else cross_entropy(model, recipe.label_smoothing)
        self._validation_loss = self._loss if loss else cross_entropy(model)
        # model.variables includes dropout's random state, which a .keras file leaves out.
        self.variables = [variable.value for variable in model.variables]
        self.trainable = variables.rate_multipliers(model, model.top_variables, recipe)
        self.statistics = variables.moving_statistics(model)
        self._constrained = [v for v in model.trainable_variables if v.constraint]
        # A user's model may have the classes in an order of its own.
        positions = match_classes(dataset.labels, model.labels)
        self._outputs = np.array([positions[index] for index in range(len(positions))], np.int32)
        self._infer = tf.function(self._distributed_logits, autograph=False)

    def logits(self, images: tf.Tensor, training: bool) -> tuple[tf.Tensor, list[Any]]:
        """Returns the main logits, and (loss weight, logits) for each auxiliary head."""
        return self.feed.trained.logits(tf.cast(images, tf.float32), training)

    def batches(self, start: int, shard: int, shards: int) -> tf.data.Dataset:
        return self.feed.training(start, shard, shards)

    def compute_loss(self, batch: Any) -> dict[str, tf.Tensor]:
        images, targets = batch[0], self._reordered(batch[1])
        guidance = Guidance(*batch[2:]) if batch[2:] else None
        with variables.drawing_apart(self.model):
            logits, auxiliary = self.logits(images, training=True)
        losses = [
            weight * tf.reduce_mean(self._guided_loss(targets, head, guidance))
            for weight, head in [(1.0, logits), *auxiliary]
        ]
        # Those of regularizers and of `add_loss`.
        losses += [tf.reduce_sum(tf.cast(loss, tf.float32)) for loss in self.model.losses]
        return {"loss": tf.add_n(losses), **self.objective.batch_metrics(targets, logits)}

    def _guided_loss(self, targets: Any, logits: tf.Tensor, guidance: Guidance | None) -> tf.Tensor:
        loss = self._loss(targets, logits)
        if guidance is None or logits.shape[-1] < len(self.model.labels):
            return loss
        students = tf.gather(logits, self._outputs, axis=1)
        taught = distillation(self.objective, tf.cast(guidance.logits, tf.float32), students)
        return guidance.labels_share * loss + (1 - guidance.labels_share) * taught

    def _reordered(self, targets: Any) -> tf.Tensor:
        return self.objective.reordered(targets, self._outputs, len(self.model.labels))

    def after_update(self, step: Any) -> None:
        for variable in self._constrained:
            variable.assign(variable.constraint(variable.value.read_value()))

    def answers(self, split: Split, most: int) -> Answers:
        """Runs the model on at most so many plain images, shared evenly among the classes."""
        rows = split.choose(most, self.seed)
        return self._answers(self.feed.plain(split, rows), split, len(rows))

    def augmented_answers(self, most: int) -> Answers:
        """Runs the model on about so many views of the training images, as training saw them."""
        return self._answers(self.feed.augmented(most), self.dataset.train, most)

    def _answers(self, batches: Batches, split: Split, total: int) -> Answers:
        outputs, rows = run_on_batches(self._logits_and_features, batches, total)
        logits, features = np.split(outputs, [len(self.model.labels)], axis=1)
        return Answers(logits, features, self._reordered(split.targets[rows]).numpy())

    @cached_property
    def _logits_and_features(self) -> keras.Model:
        trained = self.feed.trained
        parts = [logits_of(trained), top_features(trained)]
        return keras.Model(trained.inputs[0], keras.ops.concatenate(parts, -1))

    def validate(self) -> dict[str, float]:
        cluster = self.cluster
        # oneDNN convolves a lone image hundreds of times more slowly than two.
        per_replica = max(2, self.recipe.batch_size // cluster.replicas // self.recipe.accumulate)
        size = per_replica * cluster.replicas // cluster.size
        total, marks = np.zeros(1), []
        for images, targets in self.feed.validation(size):
            # A replica with no images crashes, so the last batch is padded and then cut back.
            padded = np.resize(images, (size, *images.shape[1:]))
            logits, targets = self._infer(padded).numpy()[: len(images)], self._reordered(targets)
            total += np.mean(self._validation_loss(targets, tf.constant(logits))) * len(images)
            marks += list(self.objective.marks(targets.numpy(), logits, logits=True))
        gathered = b"".join(cluster.gather(np.array(marks, float).tobytes()))
        rows = np.frombuffer(gathered).reshape(len(self.dataset.validation), -1)
        return {"loss": cluster.sum(total).item() / len(rows), **self.objective.score(rows)}

    def _distributed_logits(self, images: tf.Tensor) -> tf.Tensor:
        """Returns the logits of one worker's images, shared out among its replicas."""
        strategy = self.cluster.strategy
        parts = tf.split(tf.cast(images, tf.float32), self.cluster.replicas // self.cluster.size)
        values = strategy.experimental_distribute_values_from_function(
            lambda context: parts[context.replica_id_in_sync_group % len(parts)]
        )
        logits = strategy.run(lambda part: self.logits(part, training=False)[0], (values,))
        return tf.concat(strategy.experimental_local_results(logits), 0)

    def refresh_statistics(self, start: int) -> None:
        """Measures batch normalisation's statistics again, for the weights as they are now.

        The moving ones trail the weights, and describe no Polyak average of them. They were also
        taken with dropout on, which raises the variance above what inference sees.
        """
        if not self.statistics:
            return
        strategy = self.cluster.strategy
        before = [tf.identity(variable) for variable in self.statistics]

        def of_one_batch(images: tf.Tensor) -> list[tf.Tensor]:
            # As changes, so that a layer which is always called for inference stays as it is.
            self.logits(images[: images.shape[0] // self.recipe.accumulate], training=True)
            return [now - then for now, then in zip(self.statistics, before, strict=True)]

        @tf.function(autograph=False)
        def measure(images: Any) -> tf.Tensor:
            packed = strategy.run(lambda part: tf.concat(of_one_batch(part), 0), (images,))
            return strategy.reduce("MEAN", packed, axis=None)

        images = min(IMAGES_FOR_STATISTICS, len(self.dataset.train))
        count = -(-images * self.recipe.accumulate // self.recipe.batch_size)
        batches = distributed_batches(self, self.cluster, self.recipe.batch_size, start)
        with (
            _zeroed(self.model, keras.layers.Dropout, "rate"),
            _zeroed(self.model, keras.layers.BatchNormalization, "momentum"),
        ):
            total = sum(measure(batch[0]) for batch in itertools.islice(batches, count))
        sizes = [variable.shape[0] for variable in self.statistics]
        changes = tf.split(total / count, sizes)
        for variable, then, change in zip(self.statistics, before, changes, strict=True):
            variable.assign(then + change)


@contextmanager
def _zeroed(model: keras.Model, kind: type, setting: str) -> Iterator[None]:
    values = [(layer, getattr(layer, setting)) for layer in variables.layers_of_kind(model, kind)]
    for layer, _ in values:
        setattr(layer, setting, 0.0)
    try:
        yield
    finally:
        for layer, value in values:
            setattr(layer, setting, value)
