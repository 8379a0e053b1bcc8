"""The task of training the default detector."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from nin_keras.data import Dataset
from nin_keras.detection.data.batches import PADDING, DetectionBatch, detection_batches
from nin_keras.detection.networks import Detector
from nin_keras.detection.predictors import KerasDetector
from nin_keras.detection.regions import moved
from nin_keras.detection.scoring import evaluate
from nin_keras.labels import Labels
from nin_keras.models.model_file import load_model
from nin_keras.resizing import resize
from nin_keras.weights.formats import ARCHIVE, format_of
from trainers.engine.task import augmentation_of
from trainers.engine.variables import rate_multipliers
from trainers.options.recipe import Recipe
from trainers.tasks.detection.losses import proposal_losses, region_losses
from trainers.tasks.detection.task import DetectionTask

BOX_WEIGHT = 2.0
IMAGES_TO_ADAPT = 8
# After each epoch, this many validation photos are scored, or one for every five trained on.
FEWEST_TO_VALIDATE = 32


def stored_detector(weights: str) -> Detector | None:
    """Opens the detector that `weights` names, if it names one."""
    model = load_model(Path(weights).expanduser()) if format_of(weights) == ARCHIVE else None
    return model if isinstance(model, Detector) else None


class FastDetection(DetectionTask):
    monitored = ("map50", "map")

    def __init__(self, model: Detector, dataset: Dataset, recipe: Recipe, seed: int) -> None:
        super().__init__(model, dataset, recipe, seed)
        heads = [layer for layer in model.layers if layer is not model.backbone]
        top = [variable for layer in heads for variable in layer.trainable_variables]
        self.trainable = rate_multipliers(model.backbone, top, recipe)
        self._predictor = KerasDetector(model)

    @staticmethod
    def build(recipe: Recipe, labels: Labels, weights: str | None) -> Detector:
        assert isinstance(recipe.image_size, int)
        earlier = stored_detector(weights or "")
        model = Detector(
            labels,
            recipe.image_size,
            arch=recipe.arch,
            last_module=recipe.last_module,
            width=recipe.width,
            batch_norm=recipe.batch_norm,
            weights=None if earlier else weights,
        )
        if earlier:
            model.start_from(earlier)
        return model

    def prepare(self) -> None:
        size, split = self.model.image_size, self.dataset.train.sample(IMAGES_TO_ADAPT, self.seed)
        self.model.adapt(np.stack([resize(photo, size, size) for photo in split.photos()]))

    def batches(self, start: int, shard: int, shards: int) -> tf.data.Dataset:
        return detection_batches(
            self.dataset.train,
            self.model.image_size,
            augmentation_of(self.recipe),
            self.recipe.batch_size,
            seed=self.seed,
            start=start,
            shard=shard,
            shards=shards,
        )

    def compute_loss(self, batch: DetectionBatch) -> dict[str, tf.Tensor]:
        # Batches are padded for the most crowded photo of all, and the loss costs in proportion.
        places = tf.range(batch.classes.shape[1]) * tf.cast(batch.classes != PADDING, tf.int32)
        used = tf.reduce_max(places) + 1
        model, truth = self.model, (batch.boxes[:, :used], batch.classes[:, :used])
        anchors = tf.constant(model.anchors)
        features = model.features(batch.images, training=True)
        logits, deltas = model.scan(features)
        by_cell = tf.reshape(logits, [-1, len(model.anchors)])
        objectness, first_fit = proposal_losses(by_cell, moved(anchors, deltas), anchors, *truth)
        proposals = model.propose(tf.stop_gradient(logits), tf.stop_gradient(deltas))[0]
        regions = tf.concat([proposals, batch.jittered], 1)
        class_logits, refined = model.classify(features, regions)
        classes, second_fit = region_losses(class_logits, refined, regions, *truth)
        return {"loss": objectness + classes + BOX_WEIGHT * (first_fit + second_fit)}

    def validate(self) -> dict[str, float]:
        count = max(FEWEST_TO_VALIDATE, len(self.dataset.train) // 5)
        split = self.dataset.validation.sample(count, self.seed)
        scores = evaluate(self._predictor, split, self.dataset.labels)
        return {"map50": scores.map50, "map": scores.map}
