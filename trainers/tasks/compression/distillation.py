"""The task of every stage: the compressed twin learns to answer as the original model does."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from nin_keras import Classifier
from nin_keras.errors import InputError
from nin_keras.evaluation import evaluate
from nin_keras.evaluation.objectives import objective_of
from nin_keras.models.parts import logits_of, top_features
from trainers.engine.task import Task
from trainers.options.compression import CompressionRecipe
from trainers.options.overrides import with_divisible_batch
from trainers.tasks.classification.defaults import small_size
from trainers.tasks.classification.feeds import LiveFeed
from trainers.tasks.classification.losses import distillation
from trainers.tasks.compression.folding import folded_twin
from trainers.tasks.compression.source import output_positions
from trainers.tasks.compression.stage import Stage
from trainers.tasks.compression.structure import DEPTHWISE, kernels
from trainers.tasks.compression.twin_predictor import TwinPredictor

# Of the typical weight. Pretrained and folded kernels differ in scale by more than tenfold.
RELATIVE_RATE = 0.0004
# One step of a shared value moves thousands of weights the same way.
SHARED_RATE = 0.1
FEATURE_LOSS = 10.0
# The narrow layers around the first depthwise kernels have few weights, and none to spare.
FROZEN_IF_UNEVEN = 0.25
FEWEST_STEPS = 60
# The table scores each stage's file on all of them.
IMAGES_FOR_CURVES = 100


def distillation_recipe(
    overrides: Mapping[str, Any], model: Classifier, images: int, replicas: int
) -> CompressionRecipe:
    twin = folded_twin(model)
    typical = np.median([kernel.numpy().std() for kernel in kernels(twin).values()])
    uneven = any(isinstance(layer, DEPTHWISE) for layer in twin.layers)
    photo_crop = "frame" if model.resize_rule.stretch else "area"
    base = CompressionRecipe(
        arch=twin.name,
        crop="pad" if small_size(twin.input_shape[1:3]) else photo_crop,
        learning_rate=float(f"{RELATIVE_RATE * typical:.2g}"),
        uneven_channels=uneven,
        frozen_weights=FROZEN_IF_UNEVEN if uneven else CompressionRecipe.frozen_weights,
        # A few logits say little to a network with no weights to spare, and nothing of `unknown`.
        feature_loss=FEATURE_LOSS if uneven or model.labels.has_unknown else 0.0,
    )
    recipe = with_divisible_batch(replace(base, **overrides), replicas, "batch_size" in overrides)
    if not (recipe.epochs or recipe.max_steps):
        recipe = replace(recipe, max_steps=max(math.ceil(images / recipe.batch_size), FEWEST_STEPS))
    for name, stage in (("sparsity", "prune"), ("clusters", "cluster")):
        if stage not in recipe.stages:
            if name in overrides:
                raise InputError(
                    f"`{name}` is for the stage {stage}. Drop it, or add that to `stages`."
                )
            unused: dict[str, Any] = {name: None}
            recipe = replace(recipe, **unused)
    return recipe


def layer_rates(twin: Any, frozen: frozenset[str], recipe: CompressionRecipe) -> dict[str, float]:
    sizes = {name: kernel.numpy().std() for name, kernel in kernels(twin).items()}
    typical = np.median(list(sizes.values()))
    return {
        name: float(size / typical) if recipe.uneven_channels else 1.0
        for name, size in sizes.items()
        if name not in frozen
    }


class Distillation(Task):
    """Teaches a stage the original's answers. Labels would hide what compression costs."""

    def __init__(
        self, stage: Stage, rates: Mapping[str, float], feed: LiveFeed, feature_loss: float
    ) -> None:
        """`feed` has the original. `rates` multiply the learning rate of each layer that trains."""
        original, self.dataset = feed.model, feed.dataset
        self.predictor = TwinPredictor(stage.model, original)
        self.teacher = keras.Model(original.input, [logits_of(original), top_features(original)])
        self._objective = objective_of(original.labels)
        self.monitored = (self._objective.key,)
        self._positions = np.array(output_positions(original, feed.dataset), np.int32)
        self._feed = feed
        self._feature_loss = feature_loss
        self.variables = stage.model.weights
        self.statistics = stage.statistics
        shared = {variable.ref() for variable in stage.shared}
        layers = [(getattr(x, "layer", x).name, x) for x in stage.model.layers]
        self.trainable = [
            (variable, rates[name] * (SHARED_RATE if variable.ref() in shared else 1.0))
            for name, layer in layers
            if name in rates
            for variable in layer.trainable_weights
        ]

    def batches(self, start: int, shard: int, shards: int) -> tf.data.Dataset:
        return self._feed.training(start, shard, shards)

    def compute_loss(self, batch: Any) -> dict[str, tf.Tensor]:
        images, targets = tf.cast(batch[0], tf.float32), batch[1]
        logits, features = self.predictor.logits_and_features(images, training=True)
        answers, wanted_features = self.teacher(images, training=False)
        objective = self._objective
        loss = tf.reduce_mean(distillation(objective, answers, logits))
        if weight := self._feature_loss:
            errors = tf.reduce_sum(tf.square(features - wanted_features), -1)
            sizes = tf.reduce_sum(tf.square(wanted_features), -1)
            loss += weight * tf.reduce_mean(tf.math.divide_no_nan(errors, sizes))
        targets = objective.reordered(targets, self._positions, logits.shape[-1])
        return {"loss": loss, **objective.batch_metrics(targets, logits)}

    def validate(self) -> dict[str, float]:
        some = self.dataset.validation.sample(IMAGES_FOR_CURVES, self._feed.seed)
        # Pruning's wrappers write to their kernels even at inference.
        with self._feed.cluster.strategy.scope():
            evaluation = evaluate(self.predictor, some, self.dataset.labels)
        return {key: getattr(evaluation, key) for key in self._objective.metrics}
