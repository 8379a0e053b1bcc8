"""Looks files up by a name that was written elsewhere, or before they were moved."""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from nin_keras.data.sources.image_files import has_picture_suffix
from nin_keras.data.sources.naming import as_text


class PathIndex:
    """Files by each tail of their paths below `root`, whatever the letter case or the suffix."""

    def __init__(self, paths: Iterable[str], root: Path) -> None:
        self._by_tail: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for path in sorted(paths):
            parts = parts_of(os.path.relpath(path, root))
            for start in range(len(parts)):
                self._by_tail[parts[start:]].append(path)

    def matches(self, name: str) -> tuple[list[str], int]:
        """The files that share the longest tail with `name`, in order, and that tail's length."""
        parts = parts_of(name)
        tails = (parts[start:] for start in range(len(parts)))
        tail = next((tail for tail in tails if tail in self._by_tail), ())
        return self._by_tail.get(tail, []), len(tail)


def nearest(paths: list[str], file: Path) -> list[str]:
    """Those of the sorted `paths` that lie under the deepest folder that also holds `file`."""
    return next(filter(None, (under(paths, folder) for folder in file.parents)), paths)


def under(paths: list[str], folder: Path) -> list[str]:
    """Those of the sorted `paths` that lie under `folder`."""
    first, end = (bisect_left(paths, f"{folder}{chr(ord(os.sep) + n)}") for n in (0, 1))
    return paths[first:end]


def parts_of(name: str) -> tuple[str, ...]:
    path = PureWindowsPath(as_text(name).casefold())
    while has_picture_suffix(path.suffix) or path.suffix == ".xml":
        path = path.with_suffix("")
    return path.parts


def stem_of(name: str) -> str:
    """What a photo's name has in common with its annotation's."""
    return "".join(parts_of(name.rpartition(os.sep)[2])[-1:])


def photo_names(file: Path, stated: str = "") -> tuple[str, ...]:
    """Files get renamed together far more often than the name `stated` within is kept up."""
    own = str(file.with_suffix(""))
    if not has_picture_suffix(own):
        own += PureWindowsPath(stated).suffix if has_picture_suffix(stated) else ".jpg"
    return (own, stated) if stated else (own,)
