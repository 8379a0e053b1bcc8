"""The task of training the default detector."""

from pathlib import Path

import tensorflow as tf

from nin_keras.data import Dataset
from nin_keras.detection.data.batches import PADDING, DetectionBatch, detection_batches
from nin_keras.detection.networks import DenseDetector, Detector
from nin_keras.detection.networks.dense import anchors
from nin_keras.detection.predictors import KerasDetector
from nin_keras.detection.scoring import evaluate
from nin_keras.labels import Labels
from nin_keras.models.model_file import load_model
from nin_keras.weights.formats import ARCHIVE, format_of
from trainers.engine.task import augmentation_of
from trainers.engine.variables import rate_multipliers
from trainers.options.recipe import Recipe
from trainers.tasks.detection.defaults import crop_shape
from trainers.tasks.detection.losses import detection_losses
from trainers.tasks.detection.task import DetectionTask

BOX_WEIGHT = 2.0
# After each epoch, this many validation photos are scored, or one for every ten trained on.
FEWEST_TO_VALIDATE = 32


def stored_detector(weights: str) -> Detector | None:
    """Opens the detector that `weights` names, if it names one."""
    model = load_model(Path(weights).expanduser()) if format_of(weights) == ARCHIVE else None
    return model if isinstance(model, Detector) else None


class DenseDetection(DetectionTask):
    monitored = ("map50", "map")

    def __init__(self, model: DenseDetector, dataset: Dataset, recipe: Recipe, seed: int) -> None:
        super().__init__(model, dataset, recipe, seed)
        heads = [layer for layer in model.layers if layer is not model.backbone]
        top = [variable for layer in heads for variable in layer.trainable_variables]
        self.trainable = rate_multipliers(model.backbone, top, recipe)
        self._predictor = KerasDetector(model)

    @staticmethod
    def build(recipe: Recipe, labels: Labels, weights: str | Detector | None) -> DenseDetector:
        assert recipe.image_size
        model = DenseDetector(
            labels,
            recipe.image_size,
            arch=recipe.arch,
            last_module=recipe.last_module,
            width=recipe.width,
            batch_norm=recipe.batch_norm,
            weights=None if isinstance(weights, Detector) else weights,
        )
        if isinstance(weights, Detector):
            model.start_from(weights)
        return model

    def batches(self, start: int, shard: int, shards: int) -> tf.data.Dataset:
        return detection_batches(
            self.dataset.train,
            self.model.resize_rule,
            crop_shape(self.recipe),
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
        logits, deltas = self.model.maps(batch.images, training=True)
        mistakes, misfit = detection_losses(
            logits,
            deltas,
            tf.constant(anchors(*batch.images.shape[1:3])),
            batch.boxes[:, :used],
            batch.classes[:, :used],
        )
        return {"loss": mistakes + BOX_WEIGHT * misfit}

    def validate(self) -> dict[str, float]:
        count = max(FEWEST_TO_VALIDATE, len(self.dataset.train) // 10)
        split = self.dataset.validation.sample(count, self.seed)
        scores = evaluate(self._predictor, split, self.dataset.labels)
        return {"map50": scores.map50, "map": scores.map}
