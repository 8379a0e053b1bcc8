"""Decodes a photo once, and makes a plain copy if TensorFlow could not use it as it is."""

import hashlib
import io
import math
from typing import BinaryIO

import numpy as np
import tensorflow as tf
from PIL import Image

from nin_keras.data.images.cache import Entry
from nin_keras.data.images.colour_profiles import shaper_of
from nin_keras.data.images.photos import DIM, is_deep, opened, orientation, upright_rgb

MAX_PIXELS_IN_PLACE = 2_100_000
SHRUNK_PIXELS = 1024 * 768
MAX_LOSSLESS_PIXELS = 512 * 512
MAX_JPEG_SIDE = 65_500


def check(file: BinaryIO, long_side: int | None = None) -> tuple[Entry, bytes | None]:
    """Returns a photo's entry in the cache, and the copy that training must read, if any.

    Args:
        long_side: The most pixels to keep along the longer side. By default a large photo is
            shrunk to `SHRUNK_PIXELS`. Stored runs know it by the hash of exactly those pixels.

    Raises:
        UnreadableError: The whole photo does not decode.
    """
    with opened(file) as photo:
        is_jpeg, deep = photo.format in ("JPEG", "MPO"), is_deep(photo)
        profile = photo.info.get("icc_profile")
        scale = long_side / max(photo.size) if long_side else _usual_scale(*photo.size)
        full_size, (short, long) = None, sorted(photo.size)
        if scale < 1:
            in_place, pixels = False, _shrunk(photo, scale)
            full_size = (short, long) if pixels.width > pixels.height else (long, short)
        else:
            in_place, pixels = _is_plain(photo), upright_rgb(photo)
        shaper = shaper_of(profile, photo.mode) if in_place else None
        file.seek(0)
        copy = None
        if shaper is None or not _tensorflow_decodes(file.read(), is_jpeg):
            is_jpeg, copy = _encode(pixels, was_jpeg=is_jpeg)
        file.seek(0)
        return Entry(
            height=pixels.height,
            width=pixels.width,
            is_jpeg=is_jpeg,
            digest=hashlib.file_digest(file, "sha256").hexdigest()[:32],  # type: ignore[call-overload]
            pixel_hash=pixel_hash(pixels.tobytes()),
            is_dim=deep and bool(np.asarray(pixels).max() <= DIM),
            copy_length=len(copy or b""),
            full_size=full_size,
            shaper=shaper.hex() if shaper and copy is None else "",
        ), copy


def pixel_hash(pixels: bytes) -> int:
    return int.from_bytes(hashlib.sha256(pixels).digest()[:8])


def _is_plain(photo: Image.Image) -> bool:
    """Whether TensorFlow sees the same pixels. It ignores rotation and transparency."""
    photo.load()  # a PNG may hold its EXIF after its pixels
    return (
        photo.format in ("JPEG", "MPO", "PNG")
        and photo.mode in ("RGB", "L")
        and not photo.has_transparency_data
        and orientation(photo) == 1
    )


def _tensorflow_decodes(content: bytes, is_jpeg: bool) -> bool:
    """Pillow forgives faults that TensorFlow does not, and one of them would end a run."""
    try:
        if is_jpeg:
            tf.raw_ops.DecodeJpeg(contents=content, channels=3, ratio=8)
        else:
            tf.raw_ops.DecodePng(contents=content, channels=3)
    except tf.errors.InvalidArgumentError:
        return False
    return True


def _usual_scale(width: int, height: int) -> float:
    pixels = width * height
    return math.sqrt(SHRUNK_PIXELS / pixels) if pixels > MAX_PIXELS_IN_PLACE else 1


def _shrunk(photo: Image.Image, scale: float) -> Image.Image:
    width, height = (max(1, round(side * scale)) for side in photo.size)
    photo.draft(None, (width, height))  # a JPEG then decodes at a fraction of its size
    pixels = upright_rgb(photo)
    if (pixels.width > pixels.height) != (width > height):
        width, height = height, width
    return pixels.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=2)


def _encode(pixels: Image.Image, was_jpeg: bool) -> tuple[bool, bytes]:
    pixels.info.clear()  # or its orientation and colour profile would be saved along
    is_jpeg = pixels.width * pixels.height > MAX_LOSSLESS_PIXELS
    is_jpeg &= max(pixels.size) <= MAX_JPEG_SIDE
    encoded = io.BytesIO()
    if is_jpeg:
        pixels.save(encoded, "JPEG", quality=95, subsampling="4:4:4")
    else:
        # Deflate hardly shrinks a camera's photo, and makes it four times as slow to read.
        pixels.save(encoded, "PNG", compress_level=0 if was_jpeg else 1)
    return is_jpeg, encoded.getvalue()
