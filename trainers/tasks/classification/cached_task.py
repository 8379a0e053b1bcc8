"""Fine-tuning in which the frozen stages run only once for each view of a photo."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from nin_keras import Classifier
from nin_keras.data import Dataset, Split, evaluation_batches
from nin_keras.data.pipeline.order import batch_indices, without_autograph
from nin_keras.errors import InputError
from nin_keras.evaluation.keras_predictor import compile_forward, run_forward
from nin_keras.progress import progress
from trainers.engine.distribute.cluster import Cluster
from trainers.recipes.recipe import Recipe
from trainers.tasks.classification.feature_cache import DTYPE, FeatureCache
from trainers.tasks.classification.probe import (
    BATCH_SIZE,
)
from trainers.tasks.classification.task import Batch, Classification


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
        self.trained = trained_part(model, last_frozen)
        self._frozen = keras.Model(model.inputs[0], model.get_layer(last_frozen).output)
        self._forward = compile_forward(self._frozen, model.resize_rule)
        self._caches: dict[Split, FeatureCache] = {}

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

    def plain_batches(self, split: Split, rows: np.ndarray) -> Iterable[Batch]:
        return self._plain(split).batches(rows, BATCH_SIZE)

    def augmented_batches(self, count: int) -> Iterable[Batch]:
        # The last ones, which are the plain ones if there are no others.
        return self._views.batches(np.arange(len(self._views.targets))[-count:], BATCH_SIZE)

    def _plain(self, split: Split) -> FeatureCache:
        """It starts with each image as evaluation sees it."""
        if split not in self._caches:
            batches = evaluation_batches(split, self.model.resize_rule, BATCH_SIZE)
            self._caches[split] = self._add(self._new_cache(), batches, len(split))
        return self._caches[split]

    @cached_property
    def _views(self) -> FeatureCache:
        count = (self.recipe.cached_views - 1) * len(self.dataset.train)
        return self._add(self._plain(self.dataset.train), super().augmented_batches(count), count)

    @cached_property
    def _validation(self) -> FeatureCache:
        count = len(self.dataset.validation) // self.cluster.size
        return self._add(self._new_cache(), super().validation_batches(BATCH_SIZE), count)

    def _new_cache(self) -> FeatureCache:
        return FeatureCache(self._frozen.output_shape[1:])

    def _add(self, cache: FeatureCache, batches: Iterable[Any], total: int) -> FeatureCache:
        largest = np.finfo(DTYPE).max
        with progress(None, "Running the frozen stages", total=total) as bar:
            for images, targets in batches:
                maps = tf.clip_by_value(run_forward(self._forward, images), -largest, largest)
                cache.append(tf.cast(maps, DTYPE).numpy(), targets)
                bar.update(len(images))
        return cache
