"""From a photo's own colours to sRGB, in which a phone hands it to a model."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

# The many sRGB profiles differ by rounding, which is not worth a copy in the cache.
SRGB_TOLERANCE = 2
# A shaper's curve is rounded, which shows only in the darkest channel of the most vivid colours.
SHAPER_MEAN_ERROR, SHAPER_LARGEST_ERROR = 1, 8
SHAPER = np.dtype([("curve", np.uint8, 256), ("matrix", "<f4", (3, 3))])
"""Most profiles are a curve to sRGB's levels, and then a matrix on linear light."""


def in_srgb(pixels: Image.Image, profile: bytes | None) -> Image.Image:
    """`pixels` are opaque. If they are RGB, they are changed in place."""
    mode = "CMYK" if pixels.mode == "CMYK" else Image.getmodebase(pixels.mode).replace("P", "RGB")
    transform = transform_to_srgb(profile, mode)
    if transform is None:
        return pixels if pixels.mode == "RGB" else pixels.convert("RGB")
    pixels = pixels if pixels.mode == mode else pixels.convert(mode)
    in_place = mode == "RGB" and not pixels.readonly
    return ImageCms.applyTransform(pixels, transform, inPlace=in_place) or pixels


@lru_cache(maxsize=32)
def transform_to_srgb(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if it would change nothing. As in browsers, a broken or unfitting profile is ignored."""
    if not isinstance(profile, bytes) or not profile:
        return None
    try:
        srgb = ImageCms.createProfile("sRGB")
        # The default table for grey is too coarse near black.
        flags = ImageCms.Flags.GRIDPOINTS(255) if mode == "L" else ImageCms.Flags.NONE
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB", flags=flags)
    except ImageCms.PyCMSError:
        return None
    if mode == "CMYK":
        return transform
    chart = _chart(mode)
    change = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"))
    return transform if np.abs(change).max() > SRGB_TOLERANCE else None


@lru_cache(maxsize=32)
def shaper_of(profile: bytes | None, mode: str) -> bytes | None:
    """Returns the bytes of the `SHAPER` that fits, if any. They are empty if none is needed."""
    if not (profile and (transform := transform_to_srgb(profile, mode))):
        return b""
    greys = Image.fromarray(np.arange(256, dtype=np.uint8)[None]).convert(mode)
    curve, matrix = np.asarray(transform.apply(greys))[0, :, 1], np.eye(3)
    if mode == "RGB":
        profiles = (
            ImageCms.getOpenProfile(io.BytesIO(profile)).profile,
            ImageCms.createProfile("sRGB"),
        )
        colorants = [(x.red_colorant, x.green_colorant, x.blue_colorant) for x in profiles]
        if None in colorants[0]:
            return None
        own, srgb = np.array(colorants)[:, :, 0]
        matrix = own @ np.linalg.inv(srgb)
    chart = _chart(mode)
    light = to_linear(curve[np.asarray(chart.convert("RGB"))]) @ matrix
    errors = abs(from_linear(light) - np.asarray(transform.apply(chart)))
    if not (errors.mean() <= SHAPER_MEAN_ERROR and errors.max() <= SHAPER_LARGEST_ERROR):
        return None
    return np.array((curve, matrix), SHAPER).tobytes()


def to_linear(levels: np.ndarray) -> np.ndarray:
    """Returns the light, from 0 to 1, of sRGB's levels from 0 to 255."""
    return np.where(levels > 10, ((levels / 255 + 0.055) / 1.055) ** 2.4, levels / 255 / 12.92)


def from_linear(light: np.ndarray) -> np.ndarray:
    light = light.clip(0, 1)
    return 255 * np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)


def _chart(mode: str) -> Image.Image:
    levels = np.arange(0, 256, 15, dtype=np.uint8)
    colours = np.stack(np.meshgrid(levels, levels, levels), -1).reshape(1, -1, 3)
    return Image.fromarray(colours).convert(mode)
