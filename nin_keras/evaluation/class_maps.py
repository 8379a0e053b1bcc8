"""Shows where in a photo a network sees each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from nin_keras.predictor import Predictor
from nin_keras.resizing import ResizeRule

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in pixels."""

# A region is where a map is at least this far from its lowest value to its highest.
REGION_THRESHOLD = 0.5
REGION_GRID = 128
# From no confidence to most: lightness rises, so the order survives colour blindness.
HEAT_COLOURS = np.array([(20, 11, 52), (132, 32, 107), (229, 92, 48), (246, 215, 70)])
HEAT_OPACITY = 0.55
UNSEEN_BRIGHTNESS = 0.3
LARGEST_PICTURE = 1024
SMALLEST_PICTURE = 256


@dataclass(frozen=True, eq=False)
class ClassMap:
    """One class's confidence over a photo. The mean of `values` is the class's logit."""

    photo: np.ndarray
    rule: ResizeRule
    values: np.ndarray

    @property
    def window(self) -> Box:
        """The part of the photo that the model saw, which is what `values` spans."""
        return self.rule.window(*self.photo.shape[:2])

    @property
    def box(self) -> Box:
        """Bounds the strong region that holds the map's peak, in the photo's pixels."""
        heat = self._heat(REGION_GRID, REGION_GRID)
        regions, _ = ndimage.label(heat >= REGION_THRESHOLD * heat.max())
        rows, columns = np.nonzero(regions == regions.flat[heat.argmax()])
        xs, ys = np.linspace(self.window[:2], self.window[2:], REGION_GRID + 1).T.tolist()
        return xs[columns.min()], ys[rows.min()], xs[columns.max() + 1], ys[rows.max() + 1]

    def draw(self, long_side: int | None = None) -> Image.Image:
        """Draws the map and its box over the photo. What the resize rule cut off is dimmed.

        Args:
            long_side: The picture's size. By default the photo's own, kept within 256 to 1,024.
        """
        rows, columns = self.photo.shape[:2]
        long_side = long_side or min(max(rows, columns, SMALLEST_PICTURE), LARGEST_PICTURE)
        scale = long_side / max(rows, columns)
        size = (max(1, round(columns * scale)), max(1, round(rows * scale)))
        photo = Image.fromarray(self.photo).resize(size, Image.Resampling.BILINEAR)
        picture = photo.point(lambda value: value * UNSEEN_BRIGHTNESS)

        seen = photo.crop(window := _in_whole_pixels(self.window, scale))
        heat, stops = self._heat(*seen.size), np.linspace(0, 1, len(HEAT_COLOURS))
        channels = [np.interp(heat, stops, channel) for channel in HEAT_COLOURS.T]
        colours = Image.fromarray(np.dstack(channels).astype(np.uint8))
        picture.paste(Image.blend(seen, colours, HEAT_OPACITY), window[:2])

        left, top, right, bottom = _in_whole_pixels(self.box, scale)
        outline = (left, top, right - 1, bottom - 1)
        ImageDraw.Draw(picture).rectangle(outline, outline="white", width=max(2, long_side // 160))
        return picture

    def _heat(self, width: int, height: int) -> np.ndarray:
        """Enlarges `values` smoothly, and scales them to run from 0 to 1."""
        unit = (self.values - self.values.min()) / (np.ptp(self.values) or 1)
        enlarged = Image.fromarray(unit.astype(np.float32))
        return np.asarray(enlarged.resize((width, height), Image.Resampling.BICUBIC)).clip(0, 1)


class MapPredictor(Predictor, Protocol):
    """A `KerasPredictor` or a `TFLitePredictor`."""

    def class_maps(self, images: np.ndarray) -> np.ndarray: ...


def map_classes(
    predictor: MapPredictor, photo: np.ndarray, classes: Sequence[int]
) -> list[ClassMap]:
    """Returns the maps of a NIN, a GoogLeNet or another network that ends in average pooling.

    Args:
        predictor: A Keras model, or a TFLite file that was exported with its class maps.
        photo: uint8 RGB of any size.
        classes: Positions in the predictor's labels.

    Raises:
        InputError: The model has no class maps.
    """
    rule = predictor.resize_rule
    maps = predictor.class_maps(rule.apply(photo)[None])[0]
    return [ClassMap(photo, rule, maps[..., index]) for index in classes]


def _in_whole_pixels(box: Box, scale: float) -> tuple[int, int, int, int]:
    left, top, right, bottom = (round(edge * scale) for edge in box)
    return left, top, max(right, left + 1), max(bottom, top + 1)
