"""Looks files up by a name that was written elsewhere, or before they were moved."""

import os
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from nin_keras.data.layouts.image_files import PICTURE_SUFFIXES
from nin_keras.data.layouts.naming import as_text

Parts = tuple[str, ...]


def parts_of(name: str) -> Parts:
    """Returns a path's folders and stem, whatever its slashes, letter case or accents."""
    stem = as_text(name).casefold()
    while stem.endswith((*PICTURE_SUFFIXES, ".xml")):
        stem = stem.rpartition(".")[0]
    return tuple(part for part in re.split(r"[/\\]", stem) if part not in ("", "."))


def stem_of(name: str) -> str:
    """Returns what a photo's name has in common with its annotation's."""
    return "".join(parts_of(name)[-1:])


class PathIndex:
    """Files by each tail of their paths below `root`: images/1.jpg is "1" and "images/1"."""

    def __init__(
        self, paths: Iterable[str], root: Path, parted: Callable[[str], Parts] = parts_of
    ) -> None:
        self.by_tail: dict[Parts, list[str]] = defaultdict(list)
        for path in sorted(paths):
            parts = parted(os.path.relpath(path, root))
            for start in range(len(parts)):
                self.by_tail[parts[start:]].append(path)

    def matches(self, name: str) -> tuple[list[str], int]:
        """Returns the files that share the longest tail with `name`, and that tail's length."""
        parts = parts_of(name)
        tails = (parts[start:] for start in range(len(parts)))
        tail = next((tail for tail in tails if tail in self.by_tail), ())
        return self.by_tail.get(tail, []), len(tail)


def nearest(paths: list[str], file: Path) -> list[str]:
    """Returns those of the sorted `paths` under the deepest folder that also holds `file`."""
    return next(filter(None, (under(paths, folder) for folder in file.parents)), paths)


def under(paths: list[str], folder: Path) -> list[str]:
    """Returns those of the sorted `paths` that lie under `folder`."""
    first, end = (bisect_left(paths, f"{folder}{chr(ord(os.sep) + n)}") for n in (0, 1))
    return paths[first:end]
