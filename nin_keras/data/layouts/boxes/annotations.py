"""What a file says about one photo, before the photo is seen."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from nin_keras.data.layouts.naming import Role, as_text
from nin_keras.data.wording import LeftOut, lines, printable
from nin_keras.files import UnreadableError

MOST_OBJECTS = 5_000
YES = ("1", "1.0", "true", "yes")
NO = ("0", "0.0", "false", "no", "", "none", "unspecified")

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

    @classmethod
    def parse(
        cls, name: Any, corners: Corners, difficult: Any, crowd: Any = None, rotation: Any = None
    ) -> "Box":
        """Makes a box of a file's values, in any of the ways that tools write them."""
        flags = flag(difficult, "difficult"), flag(crowd, "iscrowd")
        return cls(class_name(name), corners, *flags, number(rotation or 0, "rotation"))


@dataclass
class Annotation:
    file: Path
    photo_names: tuple[str, ...]
    """What the photo may be called, likeliest first."""
    size: tuple[Any, Any] | None
    """The stated width and height. It becomes None unless it is a real size, as 0 is not."""
    boxes: list[Box]
    role: Role | None = None
    first_pixel: int = 0
    has_own_file: bool = False
    """If so, the first of `photo_names` is the whole path where the photo should be."""
    in_fractions: bool = False
    """Whether the format says so. Others may hold fractions too, which their values show."""

    def __post_init__(self) -> None:
        width, height = map(_as_float, self.size or (0, 0))
        self.size = (width, height) if width > 1 and height > 1 else None
        self.add([])

    @property
    def name(self) -> str:
        return str(self.file) if self.has_own_file else f"{self.file}#{self.photo_names[0]}"

    def add(self, boxes: list[Box]) -> None:
        if len(self.boxes) + len(boxes) > MOST_OBJECTS:
            raise UnreadableError(f"it has more than the limit of {MOST_OBJECTS:,} objects")
        self.boxes += boxes


@dataclass
class Findings:
    """All that the user must hear about a data set."""

    unusable: list[LeftOut] = field(default_factory=list)
    """Faulty. Too many of these stop the run."""
    unused: list[LeftOut] = field(default_factory=list)
    repaired: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The annotations concerned, by what was done to them."""

    def leave_out(self, name: object, cause: object, faulty: bool = False) -> None:
        (self.unusable if faulty else self.unused).append(LeftOut(str(name), str(cause)))

    @contextmanager
    def reading(self, name: object, faulty: bool = True) -> Iterator[None]:
        """Leaves an annotation out if the block finds it unreadable."""
        try:
            yield
        except UnreadableError as error:
            self.leave_out(name, error, faulty)

    def warnings(self) -> tuple[str, ...]:
        return tuple(
            printable(f"{what} ({len(names):,}):{lines(names, 3)}")
            for what, names in self.repaired.items()
        )


@dataclass
class Labelling(Findings):
    """What the files of one layout say."""

    annotations: list[Annotation] = field(default_factory=list)
    declared: dict[str, Role] = field(default_factory=dict)
    """Each photo's split, if a file such as data.yaml has the last word on them."""
    lists: Sequence[Path] = ()
    """Text files that may list the photos of each split, and that the reader has not applied."""
    omits_empty_photos: bool = False
    """Whether a photo with no objects may have no annotation."""


def number(value: Any, what: str) -> float:
    if math.isnan(parsed := _as_float(value)):
        raise UnreadableError(f"its {what} is {'missing' if value is None else repr(value)[:40]}")
    return parsed


def class_name(value: Any) -> str:
    name = "" if value is None else " ".join(as_text(str(value)).split())
    if not name:
        raise UnreadableError("one of its objects has no class name")
    return name


def _as_float(value: Any) -> float:
    """Returns a finite number, or else NaN. Some tools write the locale's decimal comma."""
    try:
        parsed = float(str(value).replace(",", "."))
    except ValueError:
        return math.nan
    return parsed if math.isfinite(parsed) else math.nan


def flag(value: Any, what: str) -> bool:
    text = str(value).strip().lower()
    if text not in YES + NO:
        raise UnreadableError(f"its {what} is {repr(value)[:40]}, not 0 or 1")
    return text in YES
