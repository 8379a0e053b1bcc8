"""Fine-tuning in which the frozen stages run only once for each view of a photo."""

import itertools
import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from nin_keras import Classifier
from nin_keras.data import Dataset, training_batches
from nin_keras.data.dataset import places_in_class
from nin_keras.data.pipeline.order import batch_indices, without_autograph
from nin_keras.errors import InputError
from nin_keras.evaluation.keras_predictor import compile_forward, run_forward
from nin_keras.models.unknown import top_features
from nin_keras.progress import progress
from trainers.engine.distribute.cluster import Cluster
from trainers.engine.task import augmentation_of
from trainers.recipes.recipe import Recipe
from trainers.tasks.classification.feature_cache import DTYPE, FeatureCache
from trainers.tasks.classification.probe import (
    BATCH_SIZE,
    IMAGES_FOR_TOP,
    needs_probe,
    run_on_batches,
    set_top,
)
from trainers.tasks.classification.task import Classification


def trained_part(model: Classifier, last_frozen: str | None) -> Classifier:
    """What follows that layer, as a model of its output. It shares the layers."""
    if last_frozen is None:
        raise InputError("`cached_views` keeps what frozen stages give. Name a `frozen_stage`.")
    try:
        return Classifier(model.get_layer(last_frozen).output, model.outputs, name=model.name)
    except (AttributeError, ValueError) as error:
        raise InputError(
            f"`cached_views` needs all of the model's data to pass through `frozen_stage="
            f"{last_frozen}`, and some goes round it. Name another layer, or drop `cached_views`."
        ) from error


class CachedClassification(Classification):
    """The views depend only on the seed, so a run that resumes computes the same ones again."""

    def __init__(
        self,
        model: Classifier,
        dataset: Dataset,
        recipe: Recipe,
        cluster: Cluster,
        seed: int,
        last_frozen: str,
    ) -> None:
        super().__init__(model, dataset, recipe, cluster, seed)
        self._trained = trained_part(model, last_frozen)
        self._frozen = keras.Model(model.inputs[0], model.get_layer(last_frozen).output)
        self._forward = compile_forward(self._frozen, model.resize_rule)

    def logits(self, images: tf.Tensor, training: bool) -> tuple[tf.Tensor, list[Any]]:
        return self._trained.logits(tf.cast(images, tf.float32), training)

    def batches(self, start: int, shard: int, shards: int) -> tf.data.Dataset:
        views, recipe = self._views, self.recipe
        size, targets = recipe.batch_size // shards, tf.constant(views.targets)

        def read(_: tf.Tensor, indices: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            own = indices[shard * size : (shard + 1) * size]
            maps = tf.numpy_function(views.read, [own], DTYPE, stateful=False)
            return tf.ensure_shape(maps, [size, *views.shape]), tf.gather(targets, own)

        steps = batch_indices(views.targets, recipe.batch_size, self.seed, start, recipe.balanced)
        return steps.map(without_autograph(read)).prefetch(2)

    def validation_batches(self, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return self._validation.batches(np.arange(len(self._validation.targets)), size)

    def start_top_from_probe(self) -> None:
        if not needs_probe(self.model):
            return
        views, count = self._views, min(IMAGES_FOR_TOP, len(self.dataset.train))
        rows = np.argsort(places_in_class(views.targets), kind="stable")[:count]
        below_top = keras.Model(self._trained.inputs[0], top_features(self._trained))
        batches = (maps for maps, _ in views.batches(rows, BATCH_SIZE))
        set_top(self.model, run_on_batches(below_top, batches, count), views.targets[rows])

    @cached_property
    def _views(self) -> FeatureCache:
        split, rule = self.dataset.train, self.model.resize_rule
        stream = training_batches(
            split, rule, augmentation_of(self.recipe), BATCH_SIZE, seed=self.seed
        )
        count = math.ceil(self.recipe.cached_views * len(split) / BATCH_SIZE)
        return self._cache(itertools.islice(stream.as_numpy_iterator(), count), count * BATCH_SIZE)

    @cached_property
    def _validation(self) -> FeatureCache:
        count = len(self.dataset.validation) // self.cluster.size
        return self._cache(super().validation_batches(BATCH_SIZE), count)

    def _cache(self, batches: Iterable[tuple[np.ndarray, np.ndarray]], total: int) -> FeatureCache:
        cache, largest = FeatureCache(self._frozen.output_shape[1:]), np.finfo(DTYPE).max
        with progress(None, "Running the frozen stages", total=total) as bar:
            for images, targets in batches:
                maps = tf.clip_by_value(run_forward(self._forward, images), -largest, largest)
                cache.append(tf.cast(maps, DTYPE).numpy(), targets)
                bar.update(len(images))
        return cache
