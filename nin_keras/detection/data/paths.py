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
    for folder in file.parents:
        first, end = (bisect_left(paths, f"{folder}{chr(ord(os.sep) + n)}") for n in (0, 1))
        if first < end:
            return paths[first:end]
    return paths


def parts_of(name: str) -> tuple[str, ...]:
    path = PureWindowsPath(as_text(name).casefold())
    while has_picture_suffix(path.suffix) or path.suffix == ".xml":
        path = path.with_suffix("")
    return path.parts
