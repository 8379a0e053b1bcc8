"""The photos and the other files of a source, as every reader of boxes is given them."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

from nin_keras.data.layouts.image_files import has_picture_suffix
from nin_keras.data.layouts.naming import role_of
from nin_keras.data.layouts.path_index import stem_of
from nin_keras.files import UnreadableError
from nin_keras.progress import progress
from nin_keras.text_files import read_text

LARGEST_JSON = 2_000_000_000
# COCO's own download has these for the same photos.
OTHER_TASKS = ("captions", "person_keypoints", "stuff", "panoptic")


@dataclass
class Contents:
    root: Path
    photos: list[str]
    files: list[Path]
    named: Path | None = None
    """The file that the user gave as the data, if it was no folder."""

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() in suffixes]

    def has_photo(self, file: Path) -> bool:
        return stem_of(file.stem) in self._stems

    @cached_property
    def documents(self) -> dict[Path, Any]:
        """Each JSON file, parsed once for all the readers, or else its `UnreadableError`."""
        files = self.with_suffix(".json")
        beside = {file.parent for file in files if file.name.startswith("instances")}
        files = [f for f in files if not (f.parent in beside and f.name.startswith(OTHER_TASKS))]
        return {file: _parsed(file) for file in with_progress(files)}

    @cached_property
    def _stems(self) -> set[str]:
        return set(map(stem_of, self.photos))


def with_progress(files: list[Path]) -> Iterable[Path]:
    return progress(files, "Reading annotations", unit=" files")


def may_hold_a_split(file: Path) -> bool:
    """Returns whether a fault in the file must stop the run, since going on would mislead."""
    return bool(role_of(file.stem) or re.search("annotations|instances|coco", file.name.lower()))


def photo_names(file: Path, stated: str = "") -> tuple[str, ...]:
    """Returns the file's own name as a photo's, and then the `stated` one, which is often stale."""
    own = str(file.with_suffix(""))
    if not has_picture_suffix(own):
        own += PureWindowsPath(stated).suffix if has_picture_suffix(stated) else ".jpg"
    return (own, stated) if stated else (own,)


def _parsed(file: Path) -> Any:
    try:
        return json.loads(read_text(file, LARGEST_JSON), object_hook=_without_bulk)
    except UnreadableError as error:
        return error
    except (ValueError, RecursionError) as error:
        return UnreadableError(f"it is not valid JSON ({error})")


def _without_bulk(entry: dict[str, Any]) -> dict[str, Any]:
    """Drops what is most of a file, and is not needed: photos, and outlines that have a box."""
    entry.pop("imageData", None)
    if entry.get("bbox"):
        entry.pop("segmentation", None)
    return entry
