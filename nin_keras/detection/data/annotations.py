"""What a file says about one photo, before the photo is seen."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from nin_keras.data.dataset import LeftOut
from nin_keras.data.sources.naming import Role, as_text
from nin_keras.data.wording import lines, printable

MOST_OBJECTS = 5_000
YES = ("1", "1.0", "true", "yes")
NO = ("0", "0.0", "false", "no", "", "none", "unspecified")


class AnnotationError(Exception):
    """Says why an annotation cannot be used, as a phrase that follows its name."""


class Box(NamedTuple):
    name: str
    corners: tuple[float, ...]
    """Left, top, right and bottom, as the file has them."""
    difficult: bool
    crowd: bool
    category: int | None = None
    rotation: float = 0
    """In degrees about its centre, as CVAT writes it."""


@dataclass
class Annotation:
    file: Path
    name: str
    """For messages."""
    photo_names: tuple[str, ...]
    """What the photo may be called, likeliest first."""
    size: tuple[float, float] | None
    """The stated width and height."""
    boxes: list[Box]
    first_pixel: int = 0
    role: Role | None = None
    has_own_file: bool = False
    """If so, the first of `photo_names` is the whole path where the photo should be."""
    in_fractions: bool = False
    """Whether the format says so. Others may hold fractions too, which their values show."""

    def __post_init__(self) -> None:
        self.add([])

    def add(self, boxes: list[Box]) -> None:
        if len(self.boxes) + len(boxes) > MOST_OBJECTS:
            raise AnnotationError(f"it has more than the limit of {MOST_OBJECTS:,} objects")
        self.boxes += boxes


@dataclass
class Findings:
    """All that the user must hear about a data set."""

    unusable: list[LeftOut] = field(default_factory=list)
    """Faulty. Too many of these stop the run."""
    unused: list[LeftOut] = field(default_factory=list)
    repaired: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The annotations concerned, by what was done to them."""

    def warnings(self) -> tuple[str, ...]:
        return tuple(
            printable(f"{what} ({len(names):,}):{lines(names, 3)}")
            for what, names in self.repaired.items()
        )


def bounds(xs: Sequence[float], ys: Sequence[float]) -> tuple[float, ...]:
    return min(xs), min(ys), max(xs), max(ys)


def about_centre(x: float, y: float, width: float, height: float) -> tuple[float, ...]:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def number(value: Any, what: str) -> float:
    try:
        # Some tools write the locale's decimal comma.
        parsed = float(str(value).replace(",", "."))
    except ValueError:
        parsed = math.nan
    if not math.isfinite(parsed):
        raise AnnotationError(f"its {what} is {'missing' if value is None else repr(value)[:40]}")
    return parsed


def flag(value: Any, what: str) -> bool:
    text = str(value).strip().lower()
    if text not in YES + NO:
        raise AnnotationError(f"its {what} is {repr(value)[:40]}, not 0 or 1")
    return text in YES


def class_name(value: Any) -> str:
    name = "" if value is None else " ".join(as_text(str(value)).split())
    if not name:
        raise AnnotationError("one of its objects has no class name")
    return name


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """None unless it is a real size: some tools write 0, or nothing."""
    try:
        size = number(width, "width"), number(height, "height")
    except AnnotationError:
        return None
    return size if min(size) > 1 else None
