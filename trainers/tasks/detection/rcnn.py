"""The task of fine-tuning a network to classify R-CNN's regions."""

from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from nin_keras.data import Augmentation, Dataset
from nin_keras.detection.networks import RegionClassifier
from nin_keras.detection.rcnn.region_batches import LabelledRegions
from nin_keras.labels import Labels
from trainers.engine.task import augmentation_of
from trainers.engine.variables import rate_multipliers
from trainers.options.recipe import Recipe
from trainers.tasks.detection.task import DetectionTask
from trainers.tasks.networks import build_network

# Detecting takes seconds for each photo, so each epoch is scored on a sample of regions.
VALIDATION_PHOTOS = 32
VALIDATION_BATCHES = 16
VALIDATION_BATCH_SIZE = 16


class RegionClassification(DetectionTask):
    monitored = ("top1", "-loss")

    def __init__(
        self, model: RegionClassifier, dataset: Dataset, recipe: Recipe, seed: int
    ) -> None:
        super().__init__(model, dataset, recipe, seed)
        self._size = model.resize_rule.height
        self.trainable = rate_multipliers(model, model.top_variables, recipe)
        self._infer = tf.function(lambda batch: self._metrics(batch, False), autograph=False)

    @staticmethod
    def build(recipe: Recipe, labels: Labels, weights: str | None) -> RegionClassifier:
        labels = RegionClassifier.with_background(labels)
        return RegionClassifier.of(build_network(recipe, labels, weights))

    def batches(self, start: int, shard: int, shards: int) -> tf.data.Dataset:
        return LabelledRegions(self.dataset.train, len(self.dataset.labels)).batches(
            self._size,
            augmentation_of(self.recipe),
            self.recipe.batch_size,
            seed=self.seed,
            start=start,
            shard=shard,
            shards=shards,
        )

    def compute_loss(self, batch: Any) -> dict[str, tf.Tensor]:
        return self._metrics(batch, training=True)

    def validate(self) -> dict[str, float]:
        rows = list(map(self._infer, self._validation_batches))
        return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}

    @cached_property
    def _validation_batches(self) -> tf.data.Dataset:
        split = self.dataset.validation.sample(VALIDATION_PHOTOS, self.seed)
        regions = LabelledRegions(split, len(self.dataset.labels))
        batches = regions.batches(self._size, Augmentation(), VALIDATION_BATCH_SIZE, seed=self.seed)
        return batches.take(VALIDATION_BATCHES)

    def _metrics(self, batch: Any, training: bool) -> dict[str, tf.Tensor]:
        images, targets = batch
        logits = self.model.logits(images, training)[0]
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits)
        hits = tf.argmax(logits, -1, targets.dtype) == targets
        return {"loss": tf.reduce_mean(losses), "top1": tf.reduce_mean(tf.cast(hits, tf.float32))}
