"""What the loop needs to know about the thing that it trains."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import tensorflow as tf

from nin_keras.data import Augmentation
from trainers.options.recipe import Recipe


def augmentation_of(recipe: Recipe) -> Augmentation:
    return Augmentation(**{each.name: getattr(recipe, each.name) for each in fields(Augmentation)})


class Task(ABC):
    """A model, its data and its loss. Its variables are made in the strategy's scope."""

    variables: Sequence[tf.Variable]
    """All the state that a checkpoint must hold."""
    trainable: Sequence[tuple[tf.Variable, float]]
    """The variables to train, each with the multiplier of its learning rate."""
    statistics: Sequence[tf.Variable] = ()
    """Variables that each replica updates from its own images, and that the loop averages."""

    monitored: Sequence[str] = ("-loss",)
    """The metrics of `validate` that rank epochs, in order. After "-", lower is better."""

    @abstractmethod
    def batches(self, start: int, shard: int, shards: int) -> tf.data.Dataset:
        """One worker's part of every global batch from step `start` on, without end."""

    @abstractmethod
    def compute_loss(self, batch: Any) -> dict[str, tf.Tensor]:
        """A training pass on one replica: the means over `batch` of "loss" and other metrics."""

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Metrics of the current weights. Every worker calls it, and gets the same answer."""

    def after_update(self, step: Any) -> None:  # noqa: B027
        """A hook, called outside the strategy after update number `step`, counted from 0.

        With parameter servers it is traced into the workers' step, so it may use only TensorFlow.
        """
