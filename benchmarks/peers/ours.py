"""nin-keras as a contender: the trainer's own loop, plain `fit`, and the input pipeline."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.peers import stock_keras
from benchmarks.peers.work import SIZE, Photos, Work
from benchmarks.turns import Tick
from nin_keras import Classifier
from nin_keras.data import Augmentation, load_dataset, training_batches
from nin_keras.data.pipeline.batches import validation_batches
from nin_keras.labels import numbered_labels
from nin_keras.layers import winograd
from nin_keras.resizing import ResizeRule
from trainers.engine.distribute.strategies import connect
from trainers.engine.loop import Loop
from trainers.engine.precision import computing_in
from trainers.engine.schedule import Schedule
from trainers.options.recipe import Recipe
from trainers.tasks.classification import defaults
from trainers.tasks.classification.feeds import LiveFeed
from trainers.tasks.classification.task import Classification
from trainers.tasks.networks import build_network

ENDLESS = 10**9
VALIDATION_IMAGES = 50_000


def _recipe(work: Work) -> Recipe:
    """The ImageNet default, so with clipping and the Polyak average, which the peers are spared."""
    return replace(
        defaults.photos(ENDLESS),
        arch=work.arch,
        aux_heads=False,
        image_size=work.images.shape[2],
        batch_size=work.batch_size,
        learning_rate=work.rate,
        schedule="constant",
        warmup=0.0,
    )


def network(work: Work) -> Classifier:
    return build_network(_recipe(work), numbered_labels(work.classes), None)


def train(work: Work, precision: str, tick: Tick) -> None:
    class FromMemory(Classification):
        def batches(self, start: int, shard: int, shards: int) -> tf.data.Dataset:
            batches = tf.data.Dataset.from_tensor_slices((work.images, work.targets))
            return batches.repeat().prefetch(2)

        def after_update(self, step: int) -> None:
            tick(work.batch_size)

    cluster, recipe = connect("one_device"), _recipe(work)
    with computing_in(precision):
        model = network(work)
    # No epoch ends, so only its classes are read.
    dataset: Any = replace(load_dataset("sample"), labels=model.labels)
    task = FromMemory(LiveFeed(model, dataset, recipe, cluster, seed=0))
    with tempfile.TemporaryDirectory() as folder:
        schedule = Schedule(recipe, ENDLESS)
        Loop(task, schedule, cluster, Path(folder), checkpoint_seconds=ENDLESS).run()


def train_directly(work: Work, precision: str, tick: Tick) -> None:
    winograd.LEAST_GAIN = float("inf")
    train(work, precision, tick)


def fit(work: Work, tick: Tick) -> None:
    model = network(work)
    stock_keras.fit(model, work, tick, from_logits=False)


def load(photos: Photos, short_side: int | None, tick: Tick) -> None:
    augmentation = Augmentation(crop="area", mirror=True, photometric=1.0, short_side=short_side)
    split = load_dataset(photos.folder, validation_fraction=0).train
    for images, _ in training_batches(
        split, ResizeRule(SIZE, SIZE), augmentation, photos.batch_size
    ):
        tick(len(images))


def validate(photos: Photos, tick: Tick) -> None:
    split = load_dataset(photos.folder, validation_fraction=0).train
    many = split.take(np.arange(VALIDATION_IMAGES) % len(split))
    while True:
        for images, _ in validation_batches(many, ResizeRule(SIZE, SIZE, 0.875), photos.batch_size):
            tick(len(images))
