"""Training batches of crops with their boxes. A step's depends only on its number."""

import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from nin_keras.data.dataset import Split
from nin_keras.data.pipeline.augmentation import Augmentation
from nin_keras.data.pipeline.colour import COLOUR_DRAWS, distort_colours
from nin_keras.data.pipeline.decoding import ALIASED_CHANCE, LARGEST_PLAIN_SHRINK, Reader, reader_of
from nin_keras.data.pipeline.order import AUGMENT, Plan, batch_indices, batch_plans, load_each
from nin_keras.detection.boxes import area
from nin_keras.resizing import ResizeRule
from nin_keras.weights.stored import PIXEL_MEAN

IGNORED, PADDING = -1, -2
"""In place of a class."""
LEAST_VISIBLE = 0.4
AIMED_SHARE = 0.7
"""Of the crops, those that are aimed at an object. The others lie anywhere in any photo."""
DRAWS = {"aim": 1, "window": 4, "resize": 1, "mirror": 1, "colour": COLOUR_DRAWS}


class DetectionBatch(NamedTuple):
    images: tf.Tensor
    boxes: tf.Tensor
    classes: tf.Tensor


def detection_batches(
    data: Split,
    rule: ResizeRule,
    crop: tuple[int, int],
    augmentation: Augmentation,
    batch_size: int,
    *,
    seed: int,
    start: int,
    shard: int,
    shards: int,
) -> tf.data.Dataset:
    """Returns an endless stream of `DetectionBatch`. The keywords are as for `training_batches`.

    Args:
        rule: How the detector resizes a whole photo. The crops show objects at about that scale.
        crop: The crops' height and width.
    """
    reader = reader_of(data)
    counts = np.array([len(each.classes) for each in data.targets])
    most, ends = int(counts.max()), tf.constant(np.cumsum([0, *counts]), tf.int32)
    all_boxes = tf.constant(np.concatenate([each.boxes for each in data.targets]))
    wanted = [np.where(each.counted, each.classes, IGNORED) for each in data.targets]
    all_classes = tf.constant(np.concatenate(wanted), tf.int32)
    photos, aims, shares = map(tf.constant, _aims(data))
    usual_sides = tf.constant([crop[1] / rule.width, crop[0] / rule.height])

    def load(plan: Plan) -> DetectionBatch:
        # Each index stands for an equal slice of the shares, so a pass gives every aim its due.
        place = (tf.cast(plan["index"], tf.float64) + tf.cast(plan["aim"], tf.float64)) / len(data)
        row = tf.searchsorted(shares[:-1], place, side="right")[0]
        window = _window(aims[row], usual_sides, plan["window"], augmentation.min_area)
        image, window = _view(reader, photos[row], window, crop, plan["resize"][0])
        own = slice(ends[photos[row]], ends[photos[row] + 1])
        boxes, classes = _seen_through(window, all_boxes[own], all_classes[own])
        image, is_mirrored = vary(image, plan, augmentation)
        left, top, right, bottom = tf.unstack(boxes, 4, axis=1)
        boxes = tf.where(is_mirrored, tf.stack([1 - right, top, 1 - left, bottom], 1), boxes)
        spare = most - tf.size(classes)
        boxes = tf.ensure_shape(tf.pad(boxes, [(0, spare), (0, 0)]), [most, 4])
        classes = tf.ensure_shape(tf.pad(classes, [(0, spare)], constant_values=PADDING), [most])
        return DetectionBatch(image, boxes, classes)

    steps = batch_indices(np.zeros(len(data)), batch_size, seed, start, balanced=False)
    plans = batch_plans(steps, {AUGMENT: DRAWS}, batch_size, seed, shard, shards)
    return load_each(plans, load, batch_size // shards).prefetch(2)


def vary(image: tf.Tensor, plan: Plan, augmentation: Augmentation) -> tuple[tf.Tensor, tf.Tensor]:
    """Changes the colours and may mirror the image. Also tells whether it did."""
    if augmentation.photometric:
        image = distort_colours(image[None], plan["colour"][None], augmentation.photometric)[0]
    is_mirrored = (plan["mirror"][0] < 0.5) & augmentation.mirror
    image = tf.cond(is_mirrored, lambda: tf.reverse(image, [1]), lambda: image)
    return tf.clip_by_value(image, 0, 255), is_mirrored


def _aims(data: Split) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns what crops are aimed at: each one's photo, its box and the running share of crops.

    They are the whole photos and the objects. An object gets more if its class is rare, and less
    if its photo is crowded, since crops of its neighbours show it too.
    """
    classes = [each.classes[each.counted] for each in data.targets]
    sizes = np.bincount(np.concatenate(classes))
    weights = [1 / np.sqrt(sizes[own] * len(own)) for own in classes]
    scale = AIMED_SHARE / np.concatenate(weights).sum()
    shares = [np.append(scale * own, (1 - AIMED_SHARE) / len(data)) for own in weights]
    boxes = [np.vstack([each.boxes[each.counted], [0, 0, 1, 1]]) for each in data.targets]
    photos = np.repeat(np.arange(len(data), dtype=np.int32), list(map(len, boxes)))
    return photos, np.concatenate(boxes, dtype=np.float32), np.cumsum(np.concatenate(shares))


def _window(aim: tf.Tensor, sides: tf.Tensor, draws: tf.Tensor, min_area: float) -> tf.Tensor:
    """Returns a window round the box `aim`, or within a larger one, moved into the photo.

    It is zoomed in as far as `min_area` of its usual `sides`, or as far out, and stretched.
    """
    reach = -math.log(min_area) / 2
    zoom, stretch = reach * (2 * draws[0] - 1), reach * (draws[1] - 0.5) / 2
    sides *= tf.exp(zoom + stretch * tf.constant([1.0, -1.0]))
    corner = aim[:2] + (aim[2:] - aim[:2] - sides) * draws[2:]
    corner = tf.clip_by_value(corner, tf.minimum(1 - sides, 0), tf.maximum(1 - sides, 0))
    return tf.concat([corner, corner + sides], 0)


def _view(
    reader: Reader, photo: tf.Tensor, window: tf.Tensor, crop: tuple[int, int], draw: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the window's image, and the window as it is after rounding to whole pixels."""
    pixels = tf.cast(tf.tile(tf.gather(reader.sizes, photo), [2]), tf.float32)
    wanted = tf.gather(window, [1, 0, 3, 2]) * pixels
    start = tf.floor(tf.clip_by_value(wanted[:2], 0, pixels[:2] - 1))
    end = tf.clip_by_value(tf.round(wanted[2:]), start + 1, pixels[:2])
    size = tf.clip_by_value(tf.round((end - start) * crop / (wanted[2:] - wanted[:2])), 1, crop)
    scale = size / (end - start)
    before = tf.clip_by_value(tf.round((start - wanted[:2]) * scale), 0, crop - size)
    shown = tf.concat([start - before / scale, start + (crop - before) / scale], 0) / pixels

    cut, size, before = (tf.cast(x, tf.int32) for x in ([start, end - start], size, before))
    # MediaPipe shrinks without antialiasing, and so from every pixel.
    is_aliased = draw < ALIASED_CHANCE
    part = reader.window(photo, tf.reshape(cut, [4]), tf.where(is_aliased, cut[1], size))
    image = tf.cond(
        is_aliased | tf.reduce_all(tf.shape(part)[:2] <= LARGEST_PLAIN_SHRINK * size),
        lambda: tf.image.resize(part, size),
        lambda: tf.image.resize(part, size, antialias=True),
    )
    margins = [*tf.unstack(tf.stack([before, crop - size - before], 1)), [0, 0]]
    image = tf.cond(
        tf.reduce_all(size == crop),
        lambda: image,
        lambda: tf.pad(image - PIXEL_MEAN, margins) + PIXEL_MEAN,
    )
    return tf.ensure_shape(image, [*crop, 3]), tf.gather(shown, [1, 0, 3, 2])


def _seen_through(window: tf.Tensor, boxes: tf.Tensor, classes: tf.Tensor) -> tuple[Any, Any]:
    """Returns the objects that the window shows, with their boxes as fractions of it."""
    whole = (boxes - tf.tile(window[:2], [2])) / tf.tile(window[2:] - window[:2], [2])
    boxes = tf.clip_by_value(whole, 0, 1)
    classes = tf.where(area(boxes) < LEAST_VISIBLE * area(whole), IGNORED, classes)
    return tf.boolean_mask(boxes, area(boxes) > 0), tf.boolean_mask(classes, area(boxes) > 0)
