"""Batches for training and for evaluation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from nin_keras.data.dataset import Split, places_in_class, shrunk
from nin_keras.data.images.storage import ArrayImages
from nin_keras.data.pipeline import augmentation as augment
from nin_keras.data.pipeline import decoding, order
from nin_keras.data.pipeline.augmentation import AREA_DRAWS, CUTOUT_DRAWS, SHIFT_DRAWS, Augmentation
from nin_keras.data.pipeline.camera import CAMERA_DRAWS, through_camera
from nin_keras.data.pipeline.colour import COLOUR_DRAWS, distort_colours
from nin_keras.data.pipeline.decoding import ArrayReader, Reader, reader_of, resize_by_rule
from nin_keras.data.pipeline.order import AUGMENT, CAMERA, CUTOUT, Plan, without_autograph
from nin_keras.errors import InputError
from nin_keras.resizing import ResizeRule
from nin_keras.threads import parallel_map

DRAWS = {"shift": SHIFT_DRAWS, "mirror": 1, "area": AREA_DRAWS, "kernel": 1, "colour": COLOUR_DRAWS}
# A large batch is varied in parts, since each step of that makes a copy.
PIXELS_AT_ONCE, PARTS_AT_ONCE = 2**20, 4


def training_batches(
    split: Split,
    resize_rule: ResizeRule,
    augmentation: Augmentation,
    batch_size: int,
    *,
    seed: int = 0,
    start: int = 0,
    shard: int = 0,
    shards: int = 1,
    balanced: bool = False,
    uint8: bool = False,
) -> tf.data.Dataset:
    """An endless stream of (float32 RGB images in 0–255, targets). Classes are int32.

    A step's batch depends only on `seed` and the step's number, so a run resumes exactly.

    Args:
        batch_size: The size of the global batch.
        start: The first step.
        shard: Which of `shards` equal, consecutive parts of every global batch to give.
        balanced: Whether to draw every class equally often, and not every image.
        uint8: Whether to round the images to that type, which takes a quarter of the memory.
    """
    if not len(split):
        raise InputError("There are no images to train on.")
    if batch_size < 1 or not 0 <= shard < shards or batch_size % shards:
        raise InputError(f"A batch of {batch_size} has no equal part {shard} of {shards}.")
    split = as_training_reads(split, resize_rule, augmentation)
    size, reader, targets = batch_size // shards, reader_of(split), tf.constant(split.targets)
    most = max(PIXELS_AT_ONCE // (resize_rule.height * resize_rule.width), 1)
    part = max(count for count in range(1, min(size, most) + 1) if size % count == 0)
    draws = {AUGMENT: DRAWS}
    if augmentation.tilt or augmentation.blur or augmentation.dim or augmentation.tint:
        draws[CAMERA] = {"camera": sum(CAMERA_DRAWS)}
    if augmentation.cutout:
        draws[CUTOUT] = {"cutout": CUTOUT_DRAWS}

    strata = split.truth.strata()
    if augmentation.alternate:
        # So that half of each class is flipped in an epoch, in whatever order the classes come.
        places = tf.constant(places_in_class(strata), tf.int32)

    def with_windows(plan: Plan) -> Plan:
        sizes, area_draws = tf.gather(reader.sizes, plan["index"]), plan.pop("area")
        if augmentation.crop == "area":
            aspect = resize_rule.width / resize_rule.height
            plan["window"] = augment.area_windows(sizes, area_draws, augmentation.min_area, aspect)
        elif augmentation.crop == "frame":
            plan["window"] = augment.frame_windows(sizes, area_draws, augmentation.min_area)
        if not augmentation.mirror:
            del plan["mirror"]
        elif augmentation.alternate:
            epochs = tf.cast(plan["turn"] // len(split), tf.int32)
            flips = tf.gather(places, plan["index"]) + epochs
            plan["mirror"] = tf.cast(flips[:, None] % 2, tf.float32)
        return plan

    def finish(pixels: tf.Tensor, plan: Plan) -> tuple[tf.Tensor, tf.Tensor]:
        pixels = _vary(pixels, plan, augmentation)
        pixels = _rounded(pixels) if uint8 else pixels
        shape = [part, resize_rule.height, resize_rule.width, 3]
        return tf.ensure_shape(pixels, shape), tf.gather(targets, plan["index"])

    steps = order.batch_indices(strata, batch_size, seed, start, balanced)
    plans = order.batch_plans(steps, draws, batch_size, seed, shard, shards)
    plans = plans.map(without_autograph(with_windows)).rebatch(part, drop_remainder=True)
    loaded = _load(plans, reader, resize_rule, augmentation, part)
    parts = loaded.map(without_autograph(finish), PARTS_AT_ONCE)
    return parts.rebatch(size, drop_remainder=True).prefetch(1)


def as_training_reads(split: Split, resize_rule: ResizeRule, augmentation: Augmentation) -> Split:
    """Returns the same photos at the size that training needs. Any copies go into the cache."""
    if augmentation.short_side:
        return shrunk(split, augmentation.short_side)
    zooms = augmentation.crop in ("area", "frame")
    return split.with_detail(resize_rule, min_area=augmentation.min_area if zooms else 1.0)


def evaluation_batches(
    split: Split, resize_rule: ResizeRule, batch_size: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(uint8 RGB images, targets) as NumPy arrays: every image once, in order."""
    split = split.with_detail(resize_rule)
    starts = range(0, len(split), batch_size)
    in_memory = isinstance(split._images, ArrayImages)

    def load(start: int) -> tuple[np.ndarray, np.ndarray]:
        images = map(split.image, range(start, min(start + batch_size, len(split))))
        resized = [x if _fits(x.shape[:2], resize_rule) else resize_rule.apply(x) for x in images]
        return np.stack(resized), split.targets[start : start + batch_size]

    # Keras's `evaluate` and `predict` take a generator, and no other iterator.
    yield from map(load, starts) if in_memory else parallel_map(load, starts)


def validation_batches(
    split: Split, resize_rule: ResizeRule, batch_size: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """As `evaluation_batches`, to a few levels of each pixel, but it can use any number of cores.

    Those decode in Pillow, where Python's lock allows only a few thousand photos a second.
    """
    if isinstance(split._images, ArrayImages) or not len(split):
        yield from evaluation_batches(split, resize_rule, batch_size)
        return
    reader = reader_of(split.with_detail(resize_rule))

    def load(index: tf.Tensor) -> tf.Tensor:
        return _rounded(resize_by_rule(reader.whole(index)[None], resize_rule)[0])

    images = tf.data.Dataset.range(len(split)).map(without_autograph(load), tf.data.AUTOTUNE)
    batches = images.batch(batch_size).prefetch(2).as_numpy_iterator()
    for start, batch in zip(range(0, len(split), batch_size), batches, strict=True):
        yield batch, split.targets[start : start + batch_size]


def _load(
    plans: tf.data.Dataset, reader: Reader, rule: ResizeRule, augmentation: Augmentation, size: int
) -> tf.data.Dataset:
    """Gives each batch's plan its pixels, at the model's size."""
    unchanged = _fits(reader.size, rule)

    def whole_batch(plan: Plan) -> tuple[Any, Plan]:
        images = reader.whole(plan["index"])
        return images if unchanged else resize_by_rule(images, rule), plan

    def one_image(plan: Plan) -> tuple[Any, Plan]:
        if "window" in plan:
            view = decoding.frame_view if augmentation.crop == "frame" else decoding.area_view
            image = view(reader, plan["index"], plan["window"], rule, plan["kernel"][0])
            # Here, while the image is in the CPU's cache.
            image = augment.mirror(image, plan.pop("mirror")) if "mirror" in plan else image
        else:
            image = reader.whole(plan["index"])
            image = image if unchanged else resize_by_rule(image[None], rule)[0]
        image = tf.ensure_shape(image, [rule.height, rule.width, image.shape[-1]])
        if "camera" in plan:
            image = through_camera(_float_rgb(image), plan["camera"], augmentation)
        return image, plan

    if isinstance(reader, ArrayReader) and not plans.element_spec.keys() & {"window", "camera"}:
        return plans.map(without_autograph(whole_batch))
    return order.load_each(plans, one_image, size)


def _vary(images: tf.Tensor, plan: Plan, augmentation: Augmentation) -> tf.Tensor:
    if augmentation.crop == "pad":
        images = augment.shift(images, plan["shift"], augmentation.pad)
    if "mirror" in plan:
        images = augment.mirror(images, plan["mirror"])
    images = _float_rgb(images)
    if augmentation.photometric:
        images = distort_colours(images, plan["colour"], augmentation.photometric)
    if augmentation.cutout:
        images = augment.cut_out(images, plan["cutout"], augmentation.cutout)
    # Bicubic resizing overshoots too. `tf.clip_by_value` would make two passes.
    return tf.raw_ops.ClipByValue(t=images, clip_value_min=0.0, clip_value_max=255.0)


def _rounded(images: tf.Tensor) -> tf.Tensor:
    return tf.cast(images + 0.5, tf.uint8)


def _float_rgb(images: tf.Tensor) -> tf.Tensor:
    images = tf.cast(images, tf.float32)
    return tf.stack([images[..., 0]] * 3, -1) if images.shape[-1] == 1 else images


def _fits(size: tuple[int, ...] | None, rule: ResizeRule) -> bool:
    return size == (rule.height, rule.width) and rule.crop_fraction == 1
