"""Draws boxes on a photo."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from nin_keras.detection.boxes import intersection
from nin_keras.detection.libraries import to_ascii

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#56b4e9", "#e69f00", "#009e73", "#f0e442", "#cc79a7", "#d55e00", "#ffffff")
LONGEST_TEXT = 28


class Mark(NamedTuple):
    box: np.ndarray
    text: str
    colour: str
    dashed: bool = False


def colour_of(class_index: int) -> str:
    return PALETTE[class_index % len(PALETTE)]


def draw_boxes(photo: np.ndarray, marks: Iterable[Mark], long_side: int) -> Image.Image:
    """A copy of at most `long_side` pixels. Later marks lie on top, and all text above any line."""
    picture = Image.fromarray(photo)
    picture.thumbnail((long_side, long_side))
    pen, width = ImageDraw.Draw(picture), max(2, round(max(picture.size) / 160))
    marks = [mark._replace(box=mark.box * (picture.size * 2)) for mark in marks]
    for mark in marks:
        _outline(pen, mark, width)

    font = _font(picture)
    labelled = [mark._replace(text=_fitted(mark.text)) for mark in marks if mark.text]
    places = np.empty((0, 4))
    for mark in reversed(labelled):
        size = np.add(pen.textbbox((0, 0), mark.text, font)[2:], (2 * width, width))
        places = np.vstack([_clearest_place(mark.box, size, picture.size, places), places])
    for mark, place in zip(labelled, places.tolist(), strict=True):
        pen.rectangle(place, mark.colour, "black")
        pen.text((place[0] + width, place[1]), mark.text, "black", font)
    return picture


def draw_captions(picture: Image.Image, captions: Iterable[tuple[str, str]]) -> None:
    """Lists each text on its colour, from the top left corner down."""
    pen, font, top = ImageDraw.Draw(picture), _font(picture), 0.0
    margin, height = font.size / 4, font.size * 1.4
    for text, colour in captions:
        width = pen.textlength(_fitted(text), font) + 2 * margin
        pen.rectangle((0, top, width, top + height), colour, "black")
        pen.text((margin, top + height / 2), _fitted(text), "black", font, anchor="lm")
        top += height


def _font(picture: Image.Image) -> Any:
    return ImageFont.load_default(max(10, max(picture.size) // 42))


def _outline(pen: ImageDraw.ImageDraw, mark: Mark, width: int) -> None:
    """On a black edge, which sets it off from the photo and from the boxes that it crosses."""
    left, top, right, bottom = box = mark.box.round().tolist()
    pen.rectangle((left - 1, top - 1, right + 1, bottom + 1), outline="black", width=width + 2)
    pen.rectangle(box, outline=mark.colour, width=width)
    if mark.dashed:
        for x in np.arange(left + 3 * width, right - 2 * width, 5 * width).tolist():
            for y in (top, bottom - width + 1):
                pen.rectangle((x, y, x + 2 * width - 1, y + width - 1), "black")
        for y in np.arange(top + 3 * width, bottom - 2 * width, 5 * width).tolist():
            for x in (left, right - width + 1):
                pen.rectangle((x, y, x + width - 1, y + 2 * width - 1), "black")


def _fitted(text: str) -> str:
    """One short line in the letters that the font has. Its end stays, where the score is."""
    text, half = " ".join(to_ascii(text).split()), LONGEST_TEXT // 2
    return text if len(text) <= LONGEST_TEXT else f"{text[: half - 1]}…{text[-half:]}"


def _clearest_place(
    box: np.ndarray, size: np.ndarray, picture: tuple[int, int], taken: np.ndarray
) -> np.ndarray:
    """At the corner of the box, inside it or out, where a label hides least of the others."""
    (left, top, right, bottom), (width, height) = box, size
    corners = [
        (x, y) for y in (top - height, top, bottom, bottom - height) for x in (left, right - width)
    ]
    starts = np.minimum(corners, picture - size - 1).clip(0).round()
    places = np.hstack([starts, starts + size])
    return places[intersection(places[:, None], taken).sum(1).argmin()]
