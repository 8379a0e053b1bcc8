"""Where a classifier's batches come from: the photos, or a cache of the frozen stages' output."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from nin_keras import Classifier
from nin_keras.data import Dataset, Split, evaluation_batches, training_batches
from nin_keras.data.pipeline.batches import validation_batches
from nin_keras.data.pipeline.order import batch_indices, without_autograph
from nin_keras.data.targets import Targets
from nin_keras.errors import InputError
from nin_keras.evaluation.keras_predictor import Forward, compile_forward, run_forward
from nin_keras.models.backbones import ARCHITECTURES
from nin_keras.models.foreign import graph
from nin_keras.progress import progress
from tflite.float_forward import litert_forward
from trainers.engine.distribute.cluster import Cluster
from trainers.engine.task import augmentation_of
from trainers.options.recipe import Recipe
from trainers.tasks.classification.feature_cache import DTYPE, FeatureCache
from trainers.tasks.classification.probe import BATCH_SIZE

Batches = Iterable[tuple[np.ndarray, np.ndarray]]
VIEWS_WORTH_CONVERTING = 2_000


class Guidance(NamedTuple):
    """What a teacher adds to each training image, and so to a batch."""

    logits: Any
    labels_share: Any
    """The part of the image's loss that comes from its label, and not from those logits."""


@dataclass(frozen=True, eq=False)
class _Positions(Targets):
    """Stands in for `truth`, so that a batch says which images it has."""

    truth: Targets

    def strata(self) -> np.ndarray:
        return self.truth.take(self.values).strata()


def _numbered(split: Split) -> Split:
    return replace(split, truth=_Positions(np.arange(len(split), dtype=np.int32), split.truth))


@dataclass(frozen=True)
class LiveFeed:
    """Gives the whole model a new view of each photo at every step."""

    model: Classifier
    dataset: Dataset
    recipe: Recipe
    cluster: Cluster
    seed: int
    guidance: Guidance | None = None

    @property
    def trained(self) -> Classifier:
        """The part of the model that the batches go into."""
        return self.model

    def training(self, start: int, shard: int, shards: int) -> tf.data.Dataset:
        """Gives uint8 images and targets, and then the fields of the `guidance` if there is any."""
        recipe = self.recipe
        batches = training_batches(
            _numbered(self.dataset.train),
            self.model.resize_rule,
            augmentation_of(recipe),
            recipe.batch_size,
            seed=self.seed,
            start=start,
            shard=shard,
            shards=shards,
            balanced=recipe.balanced,
            uint8=True,
        )
        return self.with_targets(batches)

    def with_targets(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        """Replaces the positions of a batch's images by what they are trained towards."""
        tables = list(map(tf.constant, (self.dataset.train.targets, *(self.guidance or ()))))

        def look_up(inputs: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, ...]:
            return inputs, *(tf.gather(table, rows) for table in tables)

        return batches.map(without_autograph(look_up))

    @property
    def own_validation(self) -> Split:
        """This worker's part of the validation set."""
        cluster, split = self.cluster, self.dataset.validation
        return split.take(np.arange(cluster.index, len(split), cluster.size))

    def validation(self, size: int) -> Batches:
        return validation_batches(self.own_validation, self.model.resize_rule, size)

    def plain(self, split: Split, rows: np.ndarray) -> Batches:
        """Gives those images as evaluation sees them, with their positions."""
        return evaluation_batches(_numbered(split).take(rows), self.model.resize_rule, BATCH_SIZE)

    def augmented(self, count: int) -> Batches:
        """Gives about so many views of the training images, with their positions."""
        split, rule, recipe = _numbered(self.dataset.train), self.model.resize_rule, self.recipe
        stream = training_batches(split, rule, augmentation_of(recipe), BATCH_SIZE, seed=self.seed)
        return itertools.islice(stream.as_numpy_iterator(), math.ceil(count / BATCH_SIZE))


class CachedFeed:
    """Runs the frozen stages once on what a `LiveFeed` gives, and has the same methods.

    The views depend only on the seed, so a run that resumes computes the same ones again.
    """

    def __init__(self, live: LiveFeed, last_frozen: str | None) -> None:
        self._live = live
        self._frozen, self.trained = split_model(live.model, last_frozen)
        self._shape = self._frozen.output_shape[1:]
        self._caches: dict[Split, FeatureCache] = {}

    def training(self, start: int, shard: int, shards: int) -> tf.data.Dataset:
        views, recipe, seed = self._views, self._live.recipe, self._live.seed
        size, rows = recipe.batch_size // shards, tf.constant(views.targets)

        def read(_: tf.Tensor, indices: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            own = indices[shard * size : (shard + 1) * size]
            maps = tf.numpy_function(views.read, [own], DTYPE, stateful=False)
            return tf.ensure_shape(maps, [size, *views.shape]), tf.gather(rows, own)

        strata = self._live.dataset.train.truth.take(views.targets).strata()
        steps = batch_indices(strata, recipe.batch_size, seed, start, recipe.balanced)
        return self._live.with_targets(steps.map(without_autograph(read))).prefetch(2)

    def validation(self, size: int) -> Batches:
        return self._validation.batches(np.arange(len(self._validation.targets)), size)

    def plain(self, split: Split, rows: np.ndarray) -> Batches:
        return self._cache_of(split).batches(rows, BATCH_SIZE)

    def augmented(self, count: int) -> Batches:
        # The last ones, which are the plain ones if there are no others.
        return self._views.batches(np.arange(len(self._views.targets))[-count:], BATCH_SIZE)

    def _cache_of(self, split: Split) -> FeatureCache:
        """Returns a cache that starts with each image as evaluation sees it."""
        if split not in self._caches:
            batches = self._live.plain(split, np.arange(len(split)))
            self._caches[split] = self._add(FeatureCache(self._shape), batches, len(split))
        return self._caches[split]

    @cached_property
    def _views(self) -> FeatureCache:
        train = self._live.dataset.train
        count = (self._live.recipe.cached_views - 1) * len(train)
        return self._add(self._cache_of(train), self._live.augmented(count), count)

    @cached_property
    def _validation(self) -> FeatureCache:
        # It is read only once, so it can have the very pixels of the final evaluation.
        own, rule = self._live.own_validation, self._live.model.resize_rule
        batches = evaluation_batches(own, rule, BATCH_SIZE)
        return self._add(FeatureCache(self._shape), batches, len(own))

    @cached_property
    def _forward(self) -> Forward:
        # On first use, since LiteRT copies the weights, which a run first fits or restores.
        compile_frozen = litert_forward if _gains_from_litert(self._live) else compile_forward
        return compile_frozen(self._frozen, self._live.model.resize_rule)

    def _add(self, cache: FeatureCache, batches: Batches, total: int) -> FeatureCache:
        largest = np.finfo(DTYPE).max
        with progress(None, "Running the frozen stages", total=total) as bar:
            for images, targets in batches:
                maps = tf.clip_by_value(run_forward(self._forward, images), -largest, largest)
                cache.append(tf.cast(maps, DTYPE).numpy(), targets)
                bar.update(len(images))
        return cache


def _gains_from_litert(live: LiveFeed) -> bool:
    """TensorFlow is faster in 16 bits and on a GPU. Other networks may not convert, or run well."""
    network = ARCHITECTURES.get(live.recipe.arch)
    is_convolutional = network is not None and not network.is_transformer
    is_plain = live.model.compute_dtype == "float32" and not tf.config.get_visible_devices("GPU")
    views = live.recipe.cached_views * len(live.dataset.train)
    return is_convolutional and is_plain and views >= VIEWS_WORTH_CONVERTING


def split_model(model: Classifier, last_frozen: str | None) -> tuple[keras.Model, Classifier]:
    """Returns the model up to that layer, and what follows it. They share its layers."""
    if last_frozen is None:
        raise InputError("`cached_views` keeps what frozen stages give. Name a `frozen_stage`.")
    # A nested model's own `output` is that of its inner graph.
    layer = model.get_layer(last_frozen)
    maps = next(node.outputs for node in graph.nodes(model) if node.operation is layer)
    try:
        trained = Classifier(maps, model.outputs, name=model.name)
    except (AttributeError, ValueError) as error:
        raise InputError(
            f"`cached_views` needs all of the model's data to pass through `frozen_stage="
            f"{last_frozen}`, and some goes round it. Name another layer, or drop `cached_views`."
        ) from error
    return keras.Model(model.inputs[0], maps[0]), trained
