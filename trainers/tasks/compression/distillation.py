"""The task of every stage: the compressed twin learns to answer as the original model does."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from nin_keras import Classifier
from nin_keras.data import training_batches
from nin_keras.evaluation import evaluate
from nin_keras.evaluation.keras_predictor import run_forward
from nin_keras.models.graph import weighted_layers
from nin_keras.models.twin import preprocessing
from trainers.engine.task import Task, augmentation_of
from trainers.recipes.recipe import Recipe
from trainers.recipes.resolving import LARGEST_SMALL_IMAGE
from trainers.tasks.compression.options import CompressionOptions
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


def distillation_recipe(options: CompressionOptions, twin: Any, images: int) -> Recipe:
    typical = np.median([layer.kernel.numpy().std() for layer in weighted_layers(twin)])
    max_steps = options.max_steps
    if not (options.epochs or max_steps):
        max_steps = max(math.ceil(images / options.batch_size), FEWEST_STEPS)
    return Recipe(
        arch=twin.name,
        crop="pad" if max(twin.input_shape[1:3]) <= LARGEST_SMALL_IMAGE else "area",
        pad=2,
        min_area=0.35,
        # Safe even for digits, as the original gives the answers and the labels do not.
        mirror=True,
        balanced=True,
        epochs=options.epochs,
        max_steps=max_steps,
        batch_size=options.batch_size,
        optimizer="adamw",
        learning_rate=options.learning_rate or float(f"{RELATIVE_RATE * typical:.2g}"),
        warmup=0.1,
    )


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
        self._original = original
        self._dataset = dataset
        self._classes = tf.constant([classes.get(i, -1) for i in range(len(dataset.labels))])
        self._recipe = recipe
        self._seed = seed
        self.variables = stage.model.weights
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
        evaluation = evaluate(self.predictor, some, self._dataset.labels)
        return {"top1": evaluation.top1, "top5": evaluation.top5}
