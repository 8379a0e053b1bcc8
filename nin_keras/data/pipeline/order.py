"""Which images each training step sees, and the random numbers that vary them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

# Separate streams of random numbers from one seed.
SHUFFLE, BALANCE, AUGMENT, CUTOUT, CAMERA = range(5)

# What is decided about a batch, or one image of it, before any pixel is read.
Plan = dict[str, tf.Tensor]


def random_key(seed: int, stream: int, counter: tf.Tensor) -> tf.Tensor:
    # The first four streams keep the two lowest bits, so that stored runs resume exactly.
    high, low = divmod(stream, 4)
    return tf.stack([tf.constant((high << 62) + seed % 2**60 * 4 + low, tf.int64), counter])


def batch_indices(
    targets: np.ndarray, batch_size: int, seed: int, start: int, balanced: bool
) -> tf.data.Dataset:
    """Endless `(step, indices)` from step `start`, cut from one whole shuffle after another.

    No shuffle buffer is involved, so it does not matter that sources are sorted by class.
    """
    count = len(targets)
    first_epoch, skipped = divmod(start * batch_size, count)
    _, classes, sizes = np.unique(targets, return_inverse=True, return_counts=True)
    # Captured as tensors, which tf.data does not copy into its graph.
    class_of = tf.constant(classes, tf.float64)
    class_sizes, class_starts = tf.constant(sizes), tf.constant(np.cumsum(sizes) - sizes)

    def noise(stream: int, epoch: tf.Tensor) -> tf.Tensor:
        return tf.random.stateless_uniform(
            [count], random_key(seed, stream, epoch), dtype=tf.float64
        )

    def order(epoch: tf.Tensor) -> tf.Tensor:
        indices = tf.argsort(noise(SHUFFLE, epoch))
        if balanced:
            # The classes take turns, and each deals from its own shuffled images.
            by_class = tf.argsort(class_of + noise(BALANCE, epoch) / 2)
            slots = tf.cast(indices, tf.int64)
            turn = (slots + epoch * count) % len(sizes)
            place = slots // len(sizes) % tf.gather(class_sizes, turn)
            indices = tf.gather(by_class, tf.gather(class_starts, turn) + place)
        return indices[tf.where(tf.equal(epoch, first_epoch), skipped, 0) :]

    epochs = tf.data.Dataset.counter(first_epoch).map(without_autograph(order))
    return epochs.rebatch(batch_size, drop_remainder=True).enumerate(start)


def batch_plans(
    steps: tf.data.Dataset,
    draws: Mapping[int, Mapping[str, int]],
    batch_size: int,
    seed: int,
    shard: int,
    shards: int,
) -> tf.data.Dataset:
    """Returns one worker's part of each of the `steps`: each image's "index", and its draws.

    Its "turn" counts the images that the run has had before it.

    Args:
        draws: For each stream, how many uniform numbers an image gets under each name.
    """
    size = batch_size // shards
    own = slice(shard * size, (shard + 1) * size)

    def plan(step: tf.Tensor, indices: tf.Tensor) -> Plan:
        turns = step * batch_size + tf.range(batch_size, dtype=tf.int64)
        planned = {"index": indices[own], "turn": turns[own]}
        for stream, counts in draws.items():
            shape = [batch_size, sum(counts.values())]
            uniform = tf.random.stateless_uniform(shape, random_key(seed, stream, step))[own]
            planned |= zip(counts, tf.split(uniform, list(counts.values()), axis=1), strict=True)
        return planned

    return steps.map(without_autograph(plan))


def load_each(plans: tf.data.Dataset, load: Callable[[Plan], Any], size: int) -> tf.data.Dataset:
    """Calls `load` on the plan of each image, in parallel, and gathers the batches again."""
    loaded = plans.unbatch().map(without_autograph(load), tf.data.AUTOTUNE, deterministic=True)
    return loaded.batch(size, drop_remainder=True)


# AutoGraph would spend seconds rewriting functions that have no control flow on tensors.
without_autograph = tf.autograph.experimental.do_not_convert
