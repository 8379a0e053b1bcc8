"""The one way from a photo's bytes to upright 8-bit RGB."""

import errno
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from nin_keras.errors import InputError

MAX_PIXELS = 250_000_000  # phones reach 200 million
PIXELS_DECODED_ALONE = 50_000_000
PIXELS_DEVELOPED_WHOLE = 4_000_000
# Named one by one, since Pillow would also hand PostScript to an interpreter.
FORMATS = (
    *("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF"),
    *("JPEG2000", "PPM", "QOI", "ICO"),
)
# Most of these are TIFF files, in which Pillow would find only a thumbnail.
RAW_SUFFIXES = (".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".raf", ".orf", ".rw2", ".pef")

_one_large_photo = threading.Lock()


class UnreadableError(Exception):
    """Says why some bytes are no usable photo, as a phrase that follows the file's name."""


class AccessError(UnreadableError):
    """The system would not give the bytes, which may pass."""


def read_image(path: str | Path) -> np.ndarray:
    """Reads a photo as `[height, width, 3]` uint8, upright, with transparency made white.

    Raises:
        InputError: The file is missing, damaged, too large or no image.
    """
    try:
        with Path(path).expanduser().open("rb") as file:
            return decode(file)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give an image file.") from error
    except UnreadableError as error:
        raise InputError(f"Cannot use {path}: {error}. Replace it, or leave it out.") from error


def decode(file: BinaryIO) -> np.ndarray:
    with opened(file) as photo:
        return np.asarray(upright_rgb(photo))


@contextmanager
def opened(file: BinaryIO) -> Iterator[Image.Image]:
    """Yields the photo with only its header read. Any failure in the block is the photo's."""
    _prepare_pillow()
    try:
        is_raw = str(getattr(file, "name", "")).lower().endswith(RAW_SUFFIXES)
        with _developed(file) if is_raw else Image.open(file, formats=FORMATS) as photo:
            pixels = photo.width * photo.height
            if pixels > MAX_PIXELS:
                raise Image.DecompressionBombError
            with _one_large_photo if pixels > PIXELS_DECODED_ALONE else nullcontext():
                yield photo
    except Image.DecompressionBombError as error:
        raise UnreadableError(f"it has more than the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        cause = (
            "it is damaged, or not in a known image format" if file.seek(0, 2) else "it is empty"
        )
        raise UnreadableError(cause) from error
    except (MemoryError, UnreadableError):
        raise
    except Exception as error:  # Pillow's decoders raise a dozen unrelated types
        # A damaged offset makes Pillow seek to before the start, which is EINVAL.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise AccessError(f"it cannot be read ({error.strerror})") from error
        raise UnreadableError(f"it is damaged ({' '.join(str(error).split())})") from error


def upright_rgb(photo: Image.Image) -> Image.Image:
    photo.load()  # not verify(), which passes a truncated JPEG
    ImageOps.exif_transpose(photo, in_place=True)
    if photo.mode.startswith(("I", "F")):
        photo = _eight_bit(photo)
    if photo.has_transparency_data:
        white = Image.new("RGBA", photo.size, "white")
        photo = Image.alpha_composite(white, photo.convert("RGBA"))
    return photo if photo.mode == "RGB" else photo.convert("RGB")


def _developed(file: BinaryIO) -> Image.Image:
    """A camera's raw file, with the camera's white balance."""
    import rawpy

    with _one_large_photo, rawpy.imread(file) as raw:
        pixels = raw.sizes.raw_width * raw.sizes.raw_height
        if pixels > MAX_PIXELS:
            raise Image.DecompressionBombError
        # At half size, each block of the sensor's mosaic is one pixel, which is many times faster.
        half_size = pixels > PIXELS_DEVELOPED_WHOLE
        return Image.fromarray(raw.postprocess(use_camera_wb=True, half_size=half_size))


def _eight_bit(photo: Image.Image) -> Image.Image:
    """Scales deep grey down, where Pillow's `convert` would clip it to white."""
    values = np.asarray(photo, np.float32)
    white = 1 if photo.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise UnreadableError(f"its values lie outside 0 to {white}, so they have no known scale")
    grey = Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    if "transparency" in photo.info:
        grey.putalpha(Image.fromarray(values != photo.info["transparency"]))
    return grey


@cache
def _prepare_pillow() -> None:
    pillow_heif.register_heif_opener()
    if Image.MAX_IMAGE_PIXELS is not None:
        # Pillow's own limit is global, and would refuse a 200-megapixel photo.
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
