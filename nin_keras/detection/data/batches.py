"""Training batches of whole photos with their boxes. A step's depends only on its number."""

import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from nin_keras.data.dataset import Split
from nin_keras.data.pipeline.augmentation import Augmentation
from nin_keras.data.pipeline.colour import COLOUR_DRAWS, distort_colours
from nin_keras.data.pipeline.decoding import reader_of
from nin_keras.data.pipeline.order import AUGMENT, Plan, batch_indices, batch_plans, load_each
from nin_keras.detection.boxes import area
from nin_keras.detection.warping import warp

IGNORED, PADDING = -1, -2
"""In place of a class."""
LEAST_VISIBLE = 0.4
JITTERED_REGIONS = 28
JITTER = 0.2
DRAWS = {"window": 4, "mirror": 1, "colour": COLOUR_DRAWS, "jitter": 5 * JITTERED_REGIONS}


class DetectionBatch(NamedTuple):
    images: tf.Tensor
    boxes: tf.Tensor
    classes: tf.Tensor
    jittered: tf.Tensor
    """Regions near the true boxes, to learn from until the proposals are good."""


def detection_batches(
    data: Split,
    size: int,
    augmentation: Augmentation,
    batch_size: int,
    *,
    seed: int,
    start: int,
    shard: int,
    shards: int,
) -> tf.data.Dataset:
    """An endless stream of `DetectionBatch`. The keywords are as for `training_batches`."""
    reader = reader_of(data)
    counts = np.array([len(each.classes) for each in data.targets])
    most, ends = int(counts.max()), tf.constant(np.cumsum([0, *counts]), tf.int32)
    all_boxes = tf.constant(np.concatenate([each.boxes for each in data.targets]))
    wanted = [np.where(each.counted, each.classes, IGNORED) for each in data.targets]
    all_classes = tf.constant(np.concatenate(wanted), tf.int32)

    def load(plan: Plan) -> DetectionBatch:
        index = plan["index"]
        own = slice(ends[index], ends[index + 1])
        window = _window(plan["window"], augmentation.min_area)
        boxes, classes = _seen_through(window, all_boxes[own], all_classes[own])
        image, is_mirrored = vary(warp(reader.whole(index), window, size), plan, augmentation)
        left, top, right, bottom = tf.unstack(boxes, 4, axis=1)
        boxes = tf.where(is_mirrored, tf.stack([1 - right, top, 1 - left, bottom], 1), boxes)
        spare = most - tf.size(classes)
        boxes = tf.ensure_shape(tf.pad(boxes, [(0, spare), (0, 0)]), [most, 4])
        classes = tf.ensure_shape(tf.pad(classes, [(0, spare)], constant_values=PADDING), [most])
        return DetectionBatch(image, boxes, classes, _jittered(boxes, classes, plan["jitter"]))

    steps = batch_indices(np.zeros(len(data)), batch_size, seed, start, balanced=False)
    plans = batch_plans(steps, {AUGMENT: DRAWS}, batch_size, seed, shard, shards)
    return load_each(plans, load, batch_size // shards).prefetch(2)


def vary(image: tf.Tensor, plan: Plan, augmentation: Augmentation) -> tuple[tf.Tensor, tf.Tensor]:
    """Changes the colours and may mirror the image. Also tells whether it did."""
    if augmentation.photometric:
        image = distort_colours(image[None], plan["colour"][None], augmentation.photometric)[0]
    is_mirrored = (plan["mirror"][0] < 0.5) & augmentation.mirror
    return tf.clip_by_value(tf.where(is_mirrored, image[:, ::-1], image), 0, 255), is_mirrored


def _window(draws: tf.Tensor, min_area: float) -> tf.Tensor:
    """Zooms in as far as `min_area` of the photo, or out half as far, and stretches a little."""
    reach = -math.log(min_area) / 2
    zoom, stretch = reach * (1.5 * draws[0] - 1), reach * (draws[1] - 0.5) / 2
    sides = tf.exp(zoom + stretch * tf.constant([1.0, -1.0]))
    corner = (1 - sides) * draws[2:]
    return tf.concat([corner, corner + sides], 0)


def _seen_through(window: tf.Tensor, boxes: tf.Tensor, classes: tf.Tensor) -> tuple[Any, Any]:
    whole = (boxes - tf.tile(window[:2], [2])) / tf.tile(window[2:] - window[:2], [2])
    boxes = tf.clip_by_value(whole, 0, 1)
    classes = tf.where(area(boxes) < LEAST_VISIBLE * area(whole), IGNORED, classes)
    return boxes, tf.where(area(boxes) > 0, classes, PADDING)


def _jittered(boxes: tf.Tensor, classes: tf.Tensor, draws: tf.Tensor) -> tf.Tensor:
    draws = tf.reshape(draws, [JITTERED_REGIONS, 5])
    running = tf.cumsum(tf.cast(classes >= 0, tf.float32))
    chosen = tf.searchsorted(running, draws[:, 0] * running[-1], side="right")
    near = tf.gather(boxes, tf.minimum(chosen, boxes.shape[0] - 1))
    sizes = tf.tile(near[:, 2:] - near[:, :2], [1, 2])
    return tf.clip_by_value(near + JITTER * sizes * (2 * draws[:, 1:] - 1), 0, 1)
