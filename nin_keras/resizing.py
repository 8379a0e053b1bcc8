"""How a photo of any size becomes a model's input."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from nin_keras.errors import InputError

RANGE_EXAMPLES = "`input_range=0,255`, `input_range=0,1` or `input_range=-1,1`"


def checked_rgb(image: Any) -> np.ndarray:
    """Returns the image as an array. Another type or layout would give wrong answers silently."""
    image = np.asarray(image)
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise InputError(
            "An image must be uint8 RGB of shape [height, width, 3]. "
            f"Received {image.dtype} of shape {list(image.shape)}."
        )
    return image


def parse_input_range(given: Any) -> tuple[float, float]:
    """Reads an `input_range`: the values for black and white, as a pair or as "LOW,HIGH"."""
    try:
        low, high = map(float, given.strip("()[] ").split(",") if isinstance(given, str) else given)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise InputError(f"`input_range={given}` is not LOW,HIGH, as in {RANGE_EXAMPLES}.")
    return low, high


def resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Antialiased bilinear resize of a uint8 image."""
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))


def phone_resize(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Stretches the whole uint8 photo to `height` × `width`, as MediaPipe does on a CPU.

    It is a bilinear warp from corner to corner: no crop, no antialiasing and no half-pixel offset.
    """
    above, below, down = _neighbours(image.shape[0], height)
    left, right, across = _neighbours(image.shape[1], width)
    # NumPy is several times slower over an axis of three channels, so they are joined to the row.
    channels, rows = image.shape[2], image.reshape(len(image), -1)
    left, right = (np.add.outer(x * channels, range(channels)).ravel() for x in (left, right))
    down, across = down[:, None], across.repeat(channels)

    def blend(rows: np.ndarray) -> np.ndarray:
        return rows.take(left, 1) * (1 - across) + rows.take(right, 1) * across

    blended = blend(rows[above]) * (1 - down) + blend(rows[below]) * down
    return (blended + 0.5).astype(np.uint8).reshape(height, width, channels)


def _neighbours(source: int, target: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # OpenCV's warp rounds each position to a 32nd of a pixel.
    whole, part = np.divmod(np.rint(np.arange(target) * (32 * source / target)).astype(int), 32)
    weights = part.astype(np.float32) / 32
    return whole.clip(max=source - 1), (whole + 1).clip(max=source - 1), weights


def height_and_width(size: int | str) -> tuple[int, int]:
    """Reads an `image_size`: the side of a square, or "WIDTHxHEIGHT"."""
    width, _, height = str(size).partition("x")
    return int(height or width), int(width)


def image_size(height: int, width: int) -> int | str:
    """The reverse of `height_and_width`."""
    return width if width == height else f"{width}x{height}"


@dataclass(frozen=True)
class ResizeRule:
    """Fits a photo to `height` × `width`.

    With `stretch`, the whole photo is resized as MediaPipe does it. Otherwise it is scaled, keeping
    its shape, and its centre is cut out. The cut spans `crop_fraction` of the tighter side: 224 at
    0.875 scales the short side to 256.
    """

    height: int
    width: int
    crop_fraction: float = 1.0
    stretch: bool = False

    def window(self, rows: int, columns: int) -> tuple[float, float, float, float]:
        """The left, top, right and bottom of what is kept of a photo, in its own pixels."""
        if self.stretch:
            return 0, 0, columns, rows
        scale = max(self.height / rows, self.width / columns) / self.crop_fraction
        scaled_rows, scaled_columns = round(rows * scale), round(columns * scale)
        top, left = (scaled_rows - self.height) // 2, (scaled_columns - self.width) // 2
        return (
            left * columns / scaled_columns,
            top * rows / scaled_rows,
            (left + self.width) * columns / scaled_columns,
            (top + self.height) * rows / scaled_rows,
        )

    def describe(self) -> str:
        """Says in words what the model sees."""
        if self.stretch:
            return "the whole of each photo, stretched to the input's shape"
        return (
            "the centre of each photo, cut to the input's shape and spanning "
            f"{self.crop_fraction:.1%} of the tighter side"
        )

    def apply(self, image: np.ndarray) -> np.ndarray:
        """Takes a uint8 RGB image of any size and gives `[height, width, 3]` uint8."""
        if self.stretch:
            return phone_resize(image, self.height, self.width)
        # Only the part that is kept gets scaled, so a thin panorama needs no more memory.
        size, box = (self.width, self.height), self.window(*image.shape[:2])
        return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR, box))


class SmoothStretch(ResizeRule):
    """Stretches the whole photo with antialiasing, which `stretch` does without."""

    def window(self, rows: int, columns: int) -> tuple[float, float, float, float]:
        return 0, 0, columns, rows

    def describe(self) -> str:
        return "the whole of each photo, stretched smoothly to the input's shape"
