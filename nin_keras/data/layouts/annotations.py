"""What the files of a layout say about each photo, before the photo is seen."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from nin_keras.data.images.storage import Images
from nin_keras.data.layouts.naming import Role
from nin_keras.data.layouts.source import Source
from nin_keras.data.layouts.values import Box, as_float
from nin_keras.data.splits import Collection
from nin_keras.data.wording import LeftOut, lines, printable
from nin_keras.errors import InputError
from nin_keras.files import UnreadableError

MOST_OBJECTS = 5_000
NO_AREA = "Points, lines and regions that are no objects, left out"
AGREEMENT = "validation on them measures agreement with that model, not accuracy"
DETECTOR = (
    "For photos with boxes, use `python -m trainers.detector`, or set `multi_label=true` to learn "
    "only which objects a photo shows."
)


class StrayTableError(InputError):
    """The table is about something else than these photos' labels."""


class RivalTableError(InputError):
    """The table's labels are unclear, and may be meant in place of class folders."""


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
            width, height = map(as_float, self.size)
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
    def is_stray(self) -> bool:
        return isinstance(self.error, StrayTableError)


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
    test_readers: tuple[Callable[[], Images], ...] = ()
    """As in `Dataset`."""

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

    def added_to(self, photos: Collection) -> Collection:
        """Returns the photos with what was left out, doubted or repaired."""
        repairs = [(what, names) for what, names in self.repaired.items() if names]
        texts = (f"{what} ({len(names):,}):{lines(names, 3)}" for what, names in repairs)
        return replace(
            photos,
            unreadable=[*self.unusable, *photos.unreadable],
            unlabelled=[*self.unused, *photos.unlabelled],
            warnings=list(map(printable, [*self.doubts, *texts])),
            test_readers=self.test_readers + photos.test_readers,
        )
