"""Reads, crops and resizes images inside tf.data, with no call back into Python."""

import os
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import tensorflow as tf

from nin_keras.data.dataset import Split
from nin_keras.data.images.storage import EncodedImages
from nin_keras.data.pipeline.augmentation import pick
from nin_keras.data.pipeline.srgb import srgb_converter
from nin_keras.resizing import ResizeRule

METHODS = ("bilinear", "area", "bicubic")
# Up to here every pixel counts without antialiasing, which takes three times as long.
LARGEST_PLAIN_SHRINK = 2
ALIASED_CHANCE = 0.6
# A JPEG can be decoded this many times smaller, for less work.
JPEG_RATIOS = (1, 2, 4, 8)


class Reader(ABC):
    """Gives a split's images, by their positions in it."""

    size: tuple[int, int] | None = None
    """Height and width, if all the images have the same."""
    sizes: tf.Tensor

    @abstractmethod
    def whole(self, index: tf.Tensor) -> tf.Tensor: ...

    def window(self, index: tf.Tensor, window: tf.Tensor, least: tf.Tensor) -> tf.Tensor:
        return _cut(self.whole(index), window)


def reader_of(split: Split) -> Reader:
    images, rows = split._images, split._rows
    if isinstance(images, EncodedImages):
        return EncodedReader(images, rows)
    if isinstance(images.pixels, list):
        return RaggedReader([images.pixels[row] for row in rows])
    return ArrayReader(images.pixels[rows])


class ArrayReader(Reader):
    """Of images of one size. It gives whole batches too, with one channel if they are grey."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.size = pixels.shape[1:3]
        self.sizes = tf.tile([self.size], [len(pixels), 1])
        self._pixels = tf.constant(pixels)

    def whole(self, index: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._pixels, index)


class RaggedReader(Reader):
    """Of RGB arrays of several sizes."""

    def __init__(self, images: list[np.ndarray]) -> None:
        self.sizes = tf.constant([image.shape[:2] for image in images])
        self._bytes = tf.constant([image.tobytes() for image in images])

    def whole(self, index: tf.Tensor) -> tf.Tensor:
        pixels = tf.io.decode_raw(tf.gather(self._bytes, index), tf.uint8)
        return tf.reshape(pixels, [*tf.unstack(tf.gather(self.sizes, index)), 3])


class EncodedReader(Reader):
    """Of JPEG and PNG files."""

    def __init__(self, images: EncodedImages, rows: np.ndarray) -> None:
        table = images.table[rows]
        self.size = images.common_size()
        self.sizes = tf.constant(np.stack([table["height"], table["width"]], 1))
        self._path = _paths_by_index(map(images.paths.__getitem__, rows))
        self._is_jpeg = tf.constant(table["is_jpeg"].copy())
        self._in_srgb = srgb_converter(images, rows)
        self._spans = None
        if (table["length"] != table["file_size"]).any():
            after = table["file_size"] - table["offset"] - table["length"]
            self._spans = tf.constant(np.stack([table["offset"], table["length"], after], 1))

    def whole(self, index: tf.Tensor) -> tf.Tensor:
        # This operator reads PNG too. Its default, fast transform differs visibly from Pillow's.
        pixels = tf.io.decode_jpeg(self._read(index), channels=3, dct_method="INTEGER_ACCURATE")
        return self._in_srgb(index, pixels)

    def window(self, index: tf.Tensor, window: tf.Tensor, least: tf.Tensor) -> tf.Tensor:
        """A part of a JPEG may come shrunk, though never below the height and width in `least`."""
        content = self._read(index)

        def jpeg(ratio: int) -> tf.Tensor:
            part = (window + tf.constant([0, 0, ratio // 2, ratio // 2])) // ratio
            # libjpeg-turbo 2's smooth upsampling of colour misreads some shrunk crops.
            return tf.io.decode_and_crop_jpeg(
                content, part, 3, ratio, fancy_upscaling=ratio == 1, dct_method="INTEGER_ACCURATE"
            )

        def png() -> tf.Tensor:
            return _cut(tf.io.decode_png(content, channels=3), window)

        shrink = tf.reduce_min(window[2:] // least)
        halvings = tf.reduce_sum(tf.cast(shrink >= JPEG_RATIOS[1:], tf.int32))
        chosen = tf.where(tf.gather(self._is_jpeg, index), halvings, len(JPEG_RATIOS))
        decoders = [*(partial(jpeg, ratio) for ratio in JPEG_RATIOS), png]
        return self._in_srgb(index, tf.switch_case(chosen, decoders))

    def _read(self, index: tf.Tensor) -> tf.Tensor:
        path = self._path(index)
        if self._spans is None:
            return tf.io.read_file(path)
        # TensorFlow's only way to read a part of a file: as one record amid a header and a footer.
        before, length, after = tf.unstack(tf.gather(self._spans, index))
        span = tf.data.FixedLengthRecordDataset(path, length, before, after, buffer_size=length)
        return span.get_single_element()


def _paths_by_index(paths: Iterable[str]) -> Callable[[tf.Tensor], tf.Tensor]:
    """Keeps them as one array of bytes, in half the memory of a string for each."""
    content, ends = bytearray(), array("q", [0])
    for path in paths:
        content += os.fsencode(path)
        ends.append(len(content))
    codes, bounds = tf.constant(np.frombuffer(content, np.uint8)), tf.constant(np.array(ends))
    letters = tf.constant([bytes([code]) for code in range(256)])

    def path_at(index: tf.Tensor) -> tf.Tensor:
        own = tf.gather(codes, tf.range(tf.gather(bounds, index), tf.gather(bounds, index + 1)))
        return tf.strings.reduce_join(tf.gather(letters, tf.cast(own, tf.int32)))

    return path_at


def resize_by_rule(images: tf.Tensor, rule: ResizeRule) -> tf.Tensor:
    """`ResizeRule.apply` for a batch, giving float32."""
    if rule.stretch:
        # Without half-pixel centres or antialiasing, as in MediaPipe.
        return tf.raw_ops.ResizeBilinear(images=images, size=[rule.height, rule.width])
    size = tf.cast(tf.shape(images)[1:3], tf.float64)
    target = tf.constant([rule.height, rule.width], tf.float64)
    scaled = tf.round(size * (tf.reduce_max(target / size) / rule.crop_fraction))
    resized = tf.raw_ops.ScaleAndTranslate(
        images=images,
        size=[rule.height, rule.width],
        scale=tf.cast(scaled / size, tf.float32),
        translation=tf.cast(-((scaled - target) // 2), tf.float32),
        kernel_type="triangle",
        antialias=True,
    )
    return tf.ensure_shape(resized, [images.shape[0], rule.height, rule.width, images.shape[3]])


def area_view(
    reader: Reader, index: tf.Tensor, window: tf.Tensor, rule: ResizeRule, draw: tf.Tensor
) -> tf.Tensor:
    """Returns a window of an image at the rule's size, resized by the method that `draw` picks."""
    size = [rule.height, rule.width]
    part = reader.window(index, window, tf.constant(size))

    def resize(method: str, antialias: bool) -> tf.Tensor:
        # The other two read each pixel several times, and would convert it each time.
        pixels = part if method == "bilinear" else tf.cast(part, tf.float32)
        return tf.image.resize(pixels, size, method, antialias=antialias)

    resizes = [partial(resize, method, smooth) for smooth in (False, True) for method in METHODS]
    chosen = pick(draw, len(METHODS)) + len(METHODS) * _needs_antialiasing(part, size)
    return tf.ensure_shape(tf.switch_case(chosen, resizes), [*size, part.shape[-1]])


def frame_view(
    reader: Reader, index: tf.Tensor, window: tf.Tensor, rule: ResizeRule, draw: tf.Tensor
) -> tf.Tensor:
    """Like `area_view`, but mostly from every pixel and with no antialiasing, as on a phone."""
    size, is_aliased = [rule.height, rule.width], draw < ALIASED_CHANCE
    part = reader.window(index, window, tf.where(is_aliased, window[2:], size))
    resizes = [
        lambda: tf.raw_ops.ResizeBilinear(images=part[None], size=size)[0],
        *(partial(tf.image.resize, part, size, antialias=smooth) for smooth in (False, True)),
    ]
    return tf.switch_case(tf.where(is_aliased, 0, 1 + _needs_antialiasing(part, size)), resizes)


def _needs_antialiasing(image: tf.Tensor, size: list[int]) -> tf.Tensor:
    """Returns 1 if so, and 0 if not."""
    is_large = tf.shape(image)[:2] > LARGEST_PLAIN_SHRINK * tf.constant(size)
    return tf.cast(tf.reduce_any(is_large), tf.int32)


def _cut(image: tf.Tensor, window: tf.Tensor) -> tf.Tensor:
    top, left, height, width = tf.unstack(window)
    return image[top : top + height, left : left + width]
