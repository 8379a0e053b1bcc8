"""What the user gave as the data: its photos, its other files, and how to read it."""

import difflib
import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from nin_keras.data.layouts.archives import ARCHIVE_SUFFIXES, unpacked
from nin_keras.data.layouts.folder_tree import FolderTree
from nin_keras.data.layouts.image_files import Walker, has_picture_suffix, walk
from nin_keras.data.layouts.naming import Role
from nin_keras.data.layouts.photo_finder import PhotoFinder, stem_of
from nin_keras.errors import InputError
from nin_keras.files import peek, refuse_address
from nin_keras.own_files import is_own_table

CSV_SUFFIXES = (".csv", ".tsv")
JSON_SUFFIXES = (".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
LABEL_SUFFIXES = (
    *(*CSV_SUFFIXES, *JSON_SUFFIXES, ".txt", ".json", ".xml", ".parquet"),
    *(".yaml", ".yml", ".data", ".names", ".labels", ".mat", *WORKBOOKS),
)
# A file that is given as the data may lie in a folder as large as the user's home.
DEPTH_BELOW_A_FILE = 5
CHOICES = {
    "box_format": ("xyxy", "xywh", "cxcywh", "polygon"),
    "box_frame": ("upright", "stored", "stated"),
}


@dataclass(frozen=True)
class Reading:
    """The user's choices between readings. `load_dataset` describes them."""

    format: str | None = None
    label_column: str | None = None
    multi_label: bool | None = None
    box_format: str | None = None
    box_frame: str | None = None
    test_split: bool = False

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"Set `{name}` to one of {', '.join(choices)}.")

    def scored(self, roles: Collection[Role | None]) -> Role:
        """Returns the split to score: the test split if it is asked for, or is the only one."""
        if self.test_split and "test" not in roles:
            raise InputError("The data has no test split with labels. Drop `split`.")
        return "validation" if "validation" in roles and not self.test_split else "test"


@dataclass(frozen=True)
class Source:
    root: Path
    reading: Reading
    wants_boxes: bool
    named: Path | None = None
    """The file that was given as the data, if it was no folder."""
    folders: Sequence[Path] = ()
    """Those that hold the data. A `named` file is alone, unless it names some."""

    @classmethod
    def open(cls, data: str, reading: Reading, wants_boxes: bool, remedy: str) -> Self:
        """Finds a folder or a file by its path, as it was typed. An archive is unpacked first."""
        if not data.strip():
            raise InputError(f"The data's path is empty. {remedy}")
        refuse_address(data)
        path = (Path(data).expanduser() if data[:2] in ("~", "~/") else Path(data)).absolute()
        if not (path.is_dir() or path.is_file()):
            beside = [sibling.name for sibling in path.parent.glob("*")]
            close = difflib.get_close_matches(path.name, beside, n=1, cutoff=0.8)
            hint = f" Did you mean {Path(data).with_name(close[0])}?" if close else ""
            raise InputError(f"{data} does not exist, as a folder or a file.{hint} {remedy}")
        path = unpacked(path.parent.resolve() / path.name if ".." in path.parts[:-1] else path)
        if path.is_file():
            return cls(path.parent, reading, wants_boxes, path)
        root = path.resolve() if path.name == ".." else path
        return cls(root, reading, wants_boxes, folders=[root])

    @cached_property
    def walker(self) -> Walker:
        return Walker((*LABEL_SUFFIXES, *ARCHIVE_SUFFIXES))

    @cached_property
    def photos(self) -> list[str]:
        if self.folders:
            return [photo for folder in self.folders for photo in self.walker.under(folder)]
        files = (file for files in walk(self.root, depth=DEPTH_BELOW_A_FILE) for file in files)
        return [file.path for file in files if has_picture_suffix(file.name)]

    @cached_property
    def files(self) -> list[Path]:
        """Those that may hold labels, without the tables that `predict` wrote."""
        if self.named and not self.folders:
            return [self.named]
        self.photos  # noqa: B018 (the walk finds both)
        return [file for file in self.walker.kept if not is_own_table(file)]

    @cached_property
    def tree(self) -> FolderTree:
        return FolderTree(self.root, self.photos, map(str, self.files))

    @cached_property
    def finder(self) -> PhotoFinder:
        return PhotoFinder(self.root, lambda: self.photos, lambda path: self.tree.role(path))

    def has_photo(self, file: Path) -> bool:
        return stem_of(file.stem) in self._stems

    @cached_property
    def _stems(self) -> set[str]:
        return set(map(stem_of, self.photos))


def with_suffix(files: Iterable[Path], *suffixes: str) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]


def marked(files: Iterable[Path], mark: str, *suffixes: str) -> list[Path]:
    """Returns the files in whose first 20 MB the pattern `mark` is found, in UTF-8 or UTF-16.

    Any stray file is searched. So a mark that skips ahead must start from one place, as in
    `(?s)^(?>.*?first).*?second`, or its time grows with the square of the file's size.
    """
    search = re.compile(os.fsencode(mark)).search
    return [f for f in with_suffix(files, *suffixes) if search(peek(f).replace(b"\0", b""))]
