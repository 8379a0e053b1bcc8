"""What the files of a layout say about each photo, before the photo is seen."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from nin_keras.data.layouts.image_files import has_picture_suffix
from nin_keras.data.layouts.naming import Role, as_text
from nin_keras.data.layouts.source import Source
from nin_keras.data.layouts.spreadsheets import CONTROL_CHARACTER
from nin_keras.data.splits import Collection
from nin_keras.data.wording import LeftOut, lines, printable
from nin_keras.errors import InputError
from nin_keras.files import UnreadableError

MOST_OBJECTS = 5_000
YES = ("1", "1.0", "true", "yes")
NO = ("0", "0.0", "-1", "false", "no", "", "none", "unspecified")
NO_AREA = "Points, lines and regions that are no objects, left out"
DETECTOR = (
    "For photos with boxes, use `python -m trainers.detector`, or set `multi_label=true` to learn "
    "only which objects a photo shows."
)

Corners = tuple[float, ...]


class StrayTableError(InputError):
    """The table is about something else than these photos' labels."""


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
        """Makes a box of a file's values, in any of the ways that tools write them."""
        flags = flag(difficult, "difficult"), flag(crowd, "iscrowd")
        return cls(class_name(name), corners, *flags, number(rotation or 0, "rotation"))


@dataclass(slots=True)
class Annotation:
    file: Path
    photo_names: tuple[str, ...]
    """What the photo may be called, likeliest first."""
    size: tuple[Any, Any] | None = None
    """The stated width and height. It becomes None unless it is a real size, as 0 is not."""
    boxes: Sequence[Box] = ()
    role: Role | None = None
    classes: tuple[str, ...] = ()
    line: int = 0
    first_pixel: int = 0
    has_own_file: bool = False
    """If so, the first of `photo_names` is the whole path where the photo should be."""
    is_upright: bool = False
    """Whether the tool is known to show photos turned by their EXIF."""
    photo: str = ""
    """Its path, once that is found."""

    def __post_init__(self) -> None:
        if self.size:
            width, height = map(_as_float, self.size)
            self.size = (width, height) if width > 1 and height > 1 else None
        if len(self.boxes) > MOST_OBJECTS:
            raise UnreadableError(f"it has more than the limit of {MOST_OBJECTS:,} objects")

    @property
    def name(self) -> str:
        if self.line:
            return f"{self.file}, line {self.line}"
        is_part = self.photo_names and not self.has_own_file
        return f"{self.file}#{self.photo_names[0]}" if is_part else str(self.file)


class Certainty(IntEnum):
    """Whether what was read is meant as labels. A surer reading overrules a less sure one."""

    DOUBTFUL = 0  # folders such as images/ and its subfolders
    POSSIBLE = 1  # folders such as batch_1, or a column that nothing calls the labels
    STATED = 2


class Failure(NamedTuple):
    """It stops the run if nothing else gives labels, or gives them for the split `role`."""

    file: Path
    role: Role | None
    error: InputError

    @property
    def is_grave(self) -> bool:
        return self.file.is_file() and not isinstance(self.error, StrayTableError)


@dataclass
class Labelling:
    """What the files of one layout say, and all that the user must hear if it is used."""

    source: Source
    name: str = ""
    title: str = ""
    annotations: list[Annotation] = field(default_factory=list)
    packed: Collection | None = None
    """In place of annotations, where the files hold the images too."""
    certainty: Certainty = Certainty.STATED
    declared: dict[str, Role] = field(default_factory=dict)
    """Each photo's split, if a file such as data.yaml has the last word on them."""
    splits: dict[str, tuple[Role | None, Path]] = field(default_factory=dict)
    """Each photo's split in a table that has no labels, and that table."""
    rivals_folders: bool = False
    """Whether it may be meant in place of class folders, however sure those are."""
    lists: Sequence[Path] = ()
    """Text files that may list the photos of each split, and that the reader has not applied."""
    omits_empty_photos: bool = False
    """Whether a photo with no objects may have no annotation."""
    has_category_ids: bool = False
    """Whether the boxes' categories are ids to keep, and not only an order."""
    used: set[Path] = field(default_factory=set)
    """The files that were read, besides those of the annotations."""
    claimed: set[str] = field(default_factory=set)
    """The photos that have labels, even if those are not used."""
    error: InputError | None = None
    """Why the whole layout cannot be read."""
    failures: list[Failure] = field(default_factory=list)
    unusable: list[LeftOut] = field(default_factory=list)
    """Faulty. Too many of these stop the run."""
    unused: list[LeftOut] = field(default_factory=list)
    repaired: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The annotations concerned, by what was done to them."""
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def has_boxes(self) -> bool:
        return any(each.boxes for each in self.annotations)

    @property
    def has_classes(self) -> bool:
        return any(each.classes for each in self.annotations)

    @property
    def is_of_boxes(self) -> bool:
        """Whether the boxes count, and not the classes of whole photos."""
        return self.source.wants_boxes or (not self.has_classes and self.has_boxes)

    def fail(self, file: str | Path, role: Role | None, error: InputError) -> None:
        self.failures.append(Failure(Path(file), role, error))

    def leave_out(self, name: object, cause: object, faulty: bool = False) -> None:
        (self.unusable if faulty else self.unused).append(LeftOut(str(name), str(cause)))

    @contextmanager
    def reading(self, name: object, faulty: bool = True) -> Iterator[None]:
        """Leaves an annotation out if the block finds it unreadable."""
        try:
            yield
        except UnreadableError as error:
            self.leave_out(name, error, faulty)

    def warnings(self) -> list[str]:
        repairs = [(what, names) for what, names in self.repaired.items() if names]
        texts = (f"{what} ({len(names):,}):{lines(names, 3)}" for what, names in repairs)
        return list(map(printable, [*self.doubts, *texts]))


def own_photo_names(file: Path, stated: str = "") -> tuple[str, ...]:
    """Returns the file's own name as a photo's, and then the `stated` one, which is often stale."""
    own = str(file.with_suffix(""))
    if not has_picture_suffix(own):
        own += PureWindowsPath(stated).suffix if has_picture_suffix(stated) else ".jpg"
    return (own, stated) if stated else (own,)


def uploaded_names(path: str) -> tuple[str, ...]:
    """Label Studio puts eight digits before a photo's name, which the user's own copy lacks."""
    path = re.sub(r".*[?&]d=|\?.*", "", path)  # /data/local-files/?d=PATH, or a signed address
    return path, re.sub(r"(?<![^/\\])[\da-f]{8}(-|__)(?=[^/\\]+$)", "", path)


def bounds(xs: Sequence[float], ys: Sequence[float]) -> Corners:
    return min(xs), min(ys), max(xs), max(ys)


def from_corner(x: float, y: float, width: float, height: float) -> Corners:
    return x, y, x + width, y + height


def about_centre(x: float, y: float, width: float, height: float) -> Corners:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def outline(points: Any) -> Corners:
    """Returns the bounds of a list of [x, y]."""
    is_list = isinstance(points, list) and len(points) > 1
    if not (is_list and all(isinstance(point, list) and len(point) == 2 for point in points)):
        raise UnreadableError(f"its points are {str(points)[:60]!r}, not two or more [x, y]")
    return bounds(*([number(point[axis], "point") for point in points] for axis in (0, 1)))


def numbers(entry: Any, keys: str) -> list[float]:
    """Returns the values of a JSON object or of an XML element's attributes."""
    if not hasattr(entry, "get"):
        raise UnreadableError(f"one of its boxes is {str(entry)[:40]!r}")
    return [number(entry.get(key), key) for key in keys.split()]


def number(value: Any, what: str) -> float:
    if math.isnan(parsed := _as_float(value)):
        raise UnreadableError(f"its {what} is {'missing' if value is None else repr(value)[:40]}")
    return parsed


def class_name(value: Any) -> str:
    name = "" if value is None else " ".join(as_text(str(value)).split())
    if not name or isinstance(value, list | dict):
        raise UnreadableError("one of its objects has no class name")
    if CONTROL_CHARACTER.search(name):
        raise UnreadableError(f"its class {name[:80]!r} has a control character")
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
