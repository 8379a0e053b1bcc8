"""The one way from a photo's bytes to upright 8-bit RGB."""

import errno
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError

from nin_keras.data.images.colour_profiles import in_srgb
from nin_keras.errors import InputError
from nin_keras.files import UnreadableError
from nin_keras.logs import get_logger

log = get_logger(__name__)

MAX_PIXELS = 250_000_000  # phones reach 200 million
MAX_METADATA_BYTES = 60_000_000  # Photoshop's history reaches tens of megabytes
PIXELS_DECODED_ALONE = 50_000_000
PIXELS_DEVELOPED_WHOLE = 4_000_000
# Named one by one, since Pillow would also hand PostScript to an interpreter.
FORMATS = (
    *("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF"),
    *("JPEG2000", "PPM", "QOI", "ICO"),
)
# Most of these are TIFF files, in which Pillow would find only a thumbnail.
RAW_SUFFIXES = (".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".raf", ".orf", ".rw2", ".pef")
WHITE_IS_ZERO = 0
# What 4,095, the white of 12 bits, becomes when 65,535 is white.
DIM = 16
DIM_REMEDY = "If these are 12-bit or 8-bit values, scale them so that white is 65,535."

_one_large_photo = threading.Lock()


class AccessError(UnreadableError):
    """The system would not give the bytes, which may pass."""


def read_image(path: str | Path) -> np.ndarray:
    """Reads a photo as `[height, width, 3]` uint8 sRGB, upright, with transparency made white.

    Raises:
        InputError: The file is missing, damaged, too large or no image.
    """
    try:
        with Path(path).expanduser().open("rb") as file, opened(file) as photo:
            deep, pixels = is_deep(photo), np.asarray(upright_rgb(photo))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give an image file.") from error
    except UnreadableError as error:
        raise InputError(f"Cannot use {path}: {error}. Replace it, or leave it out.") from error
    if deep and pixels.max() <= DIM:
        log.warning(f"{path} has 16 bits or more, and is nearly black. {DIM_REMEDY}")
    return pixels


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
        file.seek(0)
        cause = "it is not in a known image format, or its header or EXIF is damaged"
        raise UnreadableError(cause if file.read(1) else "it is empty") from error
    except (MemoryError, UnreadableError):
        raise
    except Exception as error:  # Pillow's decoders raise a dozen unrelated types
        # A damaged offset makes Pillow seek to before the start, which is EINVAL.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise AccessError(f"it cannot be read ({error.strerror})") from error
        cause = " ".join(str(error).split())
        raise UnreadableError(f"it is damaged or unsupported ({cause})") from error


def upright_rgb(photo: Image.Image) -> Image.Image:
    photo.load()  # not verify(), which passes a truncated JPEG
    profile = photo.info.get("icc_profile")
    if orientation(photo) != 1:
        # Pillow turns the photo and then rewrites its EXIF, which fails on any odd entry.
        exif = photo.getexif()
        for tag in set(exif) - {ExifTags.Base.Orientation}:
            del exif[tag]
        ImageOps.exif_transpose(photo, in_place=True)
    if photo.mode.startswith(("I", "F")):
        photo = _eight_bit(photo)
    if photo.has_transparency_data:
        is_grey = photo.mode.startswith("L")
        white = Image.new("RGBA", photo.size, "white")
        photo = Image.alpha_composite(white, photo.convert("RGBA"))
        photo = photo.convert("L" if is_grey else "RGB")
    return in_srgb(photo, profile)


def orientation(photo: Image.Image) -> int:
    """EXIF's orientation, from 1 to 8. A photo whose EXIF is unreadable is taken as upright."""
    try:
        found = photo.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, TypeError, struct.error):
        return 1
    return int(found) if found in range(1, 9) else 1


def is_deep(photo: Image.Image) -> bool:
    """Whether its white is 65,535. Ask before it is loaded, which cuts colour to 8 bits."""
    return photo.mode.startswith("I") or ";16" in str(getattr(photo, "tile", [])[:1])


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
    tags = getattr(photo, "tag_v2", {})
    white = 4095 if tags.get(TiffImagePlugin.BITSPERSAMPLE) == (12,) else 65535
    white = 1 if photo.mode == "F" else white
    if not 0 <= values.min() <= values.max() <= white:
        raise UnreadableError(f"its values lie outside 0 to {white}, so they have no known scale")
    if tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == WHITE_IS_ZERO:
        values = white - values  # Pillow does this only for 8 bits
    grey = Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    if "transparency" in photo.info:
        grey.putalpha(Image.fromarray(values != photo.info["transparency"]))
    return grey


@cache
def _prepare_pillow() -> None:
    pillow_heif.register_heif_opener()
    PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, MAX_METADATA_BYTES)
    # Pillow knows 16-bit WhiteIsZero in only one of the two byte orders.
    big_endian = (TiffImagePlugin.MM, WHITE_IS_ZERO, (1,), 1, (16,), ())
    TiffImagePlugin.OPEN_INFO.setdefault(big_endian, ("I;16B", "I;16B"))
    if Image.MAX_IMAGE_PIXELS is not None:
        # Pillow's own limit is global, and would refuse a 200-megapixel photo.
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
