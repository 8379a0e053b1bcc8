"""The names, numbers and boxes in a file of labels, in any of the ways that tools write them."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from nin_keras.data.layouts.naming import as_text
from nin_keras.data.layouts.spreadsheets import CONTROL_CHARACTER, ONE, is_flag
from nin_keras.files import UnreadableError

Corners = tuple[float, ...]


class Box(NamedTuple):
    name: str
    corners: Corners
    """Left, top, right and bottom, as the file has them."""
    difficult: bool = False
    crowd: bool = False
    rotation: float = 0
    """In degrees about its centre, as CVAT writes it."""
    category: int | None = None
    in_fractions: bool = False
    """Whether the format says so. Others may hold fractions too, which their values show."""

    @classmethod
    def parse(
        cls, name: Any, corners: Corners, difficult: Any = 0, crowd: Any = 0, rotation: Any = 0
    ) -> "Box":
        flags = flag(difficult, "difficult"), flag(crowd, "iscrowd")
        return cls(class_name(name), corners, *flags, number(rotation or 0, "rotation"))


def to_corners(form: str, values: Iterable[Any], what: str = "box") -> Corners:
    """Returns the corners of a box in any `box_format`. Messages call its values `what`."""
    parsed = [number(value, what) for value in values]
    if form == "polygon":
        return min(parsed[::2]), min(parsed[1::2]), max(parsed[::2]), max(parsed[1::2])
    x, y, a, b = parsed
    if form == "cxcywh":
        return x - a / 2, y - b / 2, x + a / 2, y + b / 2
    return (x, y, x + a, y + b) if form == "xywh" else (x, y, a, b)


def outline(points: Any) -> Corners:
    """Returns the bounds of a list of [x, y]."""
    is_list = isinstance(points, list) and len(points) > 1
    if not (is_list and all(isinstance(point, list) and len(point) == 2 for point in points)):
        raise UnreadableError(f"its points are {str(points)[:60]!r}, not two or more [x, y]")
    return to_corners("polygon", (value for point in points for value in point), "point")


def numbers(entry: Any, keys: str) -> list[float]:
    """Returns the values of a JSON object or of an XML element's attributes."""
    if not hasattr(entry, "get"):
        raise UnreadableError(f"one of its boxes is {str(entry)[:40]!r}")
    return [number(entry.get(key), key) for key in keys.split()]


def number(value: Any, what: str) -> float:
    if math.isnan(parsed := as_float(value)):
        raise UnreadableError(f"its {what} is {'missing' if value is None else repr(value)[:40]}")
    return parsed


def class_name(value: Any) -> str:
    name = "" if value is None else " ".join(as_text(str(value)).split())
    if not name or isinstance(value, list | dict):
        raise UnreadableError("one of its objects has no class name")
    if CONTROL_CHARACTER.search(name):
        raise UnreadableError(f"its class {name[:80]!r} has a control character")
    return name


def as_float(value: Any) -> float:
    """Returns a finite number, or else NaN. Some tools write the locale's decimal comma."""
    try:
        parsed = float(str(value).replace(",", "."))
    except ValueError:
        return math.nan
    return parsed if math.isfinite(parsed) else math.nan


def flag(value: Any, what: str) -> bool:
    text = str(value).strip().lower()
    if not (is_flag(text) or text in ("-1", "none", "unspecified")):
        raise UnreadableError(f"its {what} is {repr(value)[:40]}, not 0 or 1")
    return bool(ONE.fullmatch(text))
