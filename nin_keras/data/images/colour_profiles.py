"""From a photo's own colours to sRGB, in which a phone hands it to a model."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

# The many sRGB profiles differ by rounding, which is not worth a copy in the cache.
SRGB_TOLERANCE = 2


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
    levels = np.arange(0, 256, 15, dtype=np.uint8)
    chart = Image.fromarray(np.stack(np.meshgrid(levels, levels, levels), -1).reshape(1, -1, 3))
    chart = chart.convert(mode)
    change = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"))
    return transform if np.abs(change).max() > SRGB_TOLERANCE else None
