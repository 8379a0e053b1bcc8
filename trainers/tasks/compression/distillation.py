"""The task of every stage: the compressed twin learns to answer as the original model does."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from nin_keras import Classifier
from nin_keras.data import training_batches
from nin_keras.errors import InputError
from nin_keras.evaluation import evaluate
from nin_keras.evaluation.keras_predictor import run_forward
from nin_keras.models.graph import weighted_layers
from nin_keras.models.twin import preprocessing
from trainers.engine.task import Task, augmentation_of
from trainers.recipes.compression import CompressionRecipe
from trainers.recipes.defaults import small_size
from trainers.recipes.overrides import with_divisible_batch
from trainers.recipes.recipe import Recipe
from trainers.tasks.compression.source import Source
from trainers.tasks.compression.stage import Stage

TEMPERATURE = 2.0
# Of the typical weight. Pretrained and folded kernels differ in scale by more than tenfold.
RELATIVE_RATE = 0.0004
# One step of a shared value moves thousands of weights the same way.
SHARED_RATE = 0.1
FEWEST_STEPS = 60
# The table scores each stage's file on all of them.
IMAGES_FOR_CURVES = 100


def distillation_recipe(
    overrides: Mapping[str, Any], twin: Any, images: int, replicas: int
) -> CompressionRecipe:
    typical = np.median([layer.kernel.numpy().std() for layer in weighted_layers(twin)])
    base = CompressionRecipe(
        arch=twin.name,
        crop="pad" if small_size(twin.input_shape[1:3]) else "area",
        learning_rate=float(f"{RELATIVE_RATE * typical:.2g}"),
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


class TwinPredictor:
    """A twin of `classifier`, in wrappers or not, as a `Predictor`."""

    def __init__(self, twin: Any, classifier: Classifier) -> None:
        self.labels = classifier.labels
        self.resize_rule = classifier.resize_rule
        self._twin = twin
        self._normalize = preprocessing(classifier)
        self._normalize.name = "preprocessing"  # the file would carry Keras's running number
        signature = [tf.TensorSpec(classifier.input_shape)]
        self._forward = tf.function(self.probabilities, input_signature=signature, autograph=False)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return run_forward(self._forward, images)

    def logits(self, images: tf.Tensor, training: bool) -> tf.Tensor:
        return self._twin(self._normalize(images), training=training)

    def probabilities(self, images: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(self.logits(images, training=False))


class Distillation(Task):
    """Training on the labels would also change the model, and hide what compression costs."""

    def __init__(
        self, stage: Stage, frozen: frozenset[str], source: Source, recipe: Recipe, seed: int
    ) -> None:
        original, dataset, classes = source.model, source.dataset, source.classes
        self.predictor = TwinPredictor(stage.model, original)
        self._strategy = stage.model.distribute_strategy
        self._original = original
        self._dataset = dataset
        self._classes = tf.constant([classes.get(i, -1) for i in range(len(dataset.labels))])
        self._recipe = recipe
        self._seed = seed
        self.variables = stage.model.weights
        self.statistics = stage.statistics
        shared = {variable.ref() for variable in stage.shared}
        self.trainable = [
            (variable, SHARED_RATE if variable.ref() in shared else 1.0)
            for layer in stage.model.layers
            if getattr(layer, "layer", layer).name not in frozen
            for variable in layer.trainable_weights
        ]

    def batches(self, start: int, shard: int, shards: int) -> tf.data.Dataset:
        recipe = self._recipe
        return training_batches(
            self._dataset.train,
            self._original.resize_rule,
            augmentation_of(recipe),
            recipe.batch_size,
            seed=self._seed,
            start=start,
            shard=shard,
            shards=shards,
            balanced=recipe.balanced,
        )

    def compute_loss(self, batch: Any) -> dict[str, tf.Tensor]:
        images, targets = batch
        logits = self.predictor.logits(images, training=True)
        wanted = tf.nn.log_softmax(self._original.logits(images)[0] / TEMPERATURE)
        divergence = tf.exp(wanted) * (wanted - tf.nn.log_softmax(logits / TEMPERATURE))
        hits = tf.argmax(logits, -1, tf.int32) == tf.gather(self._classes, targets)
        return {
            "loss": TEMPERATURE**2 * tf.reduce_mean(tf.reduce_sum(divergence, -1)),
            "top1": tf.reduce_mean(tf.cast(hits, tf.float32)),
        }

    def validate(self) -> dict[str, float]:
        some = self._dataset.validation.sample(IMAGES_FOR_CURVES, self._seed)
        # Pruning's wrappers write to their kernels even at inference.
        with self._strategy.scope():
            evaluation = evaluate(self.predictor, some, self._dataset.labels)
        return {"top1": evaluation.top1, "top5": evaluation.top5}
