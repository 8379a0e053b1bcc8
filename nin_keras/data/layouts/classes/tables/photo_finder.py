"""Finds the photo that a cell of a table names."""

import os
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path

from nin_keras.data.layouts.classes.masks import is_mask_folder
from nin_keras.data.layouts.image_files import Entries, children, has_picture_suffix, walk
from nin_keras.data.layouts.naming import Role, as_text, folder_roles
from nin_keras.data.layouts.path_index import Parts, PathIndex, parts_of
from nin_keras.data.wording import some
from nin_keras.errors import InputError

MAX_DEPTH = 3


class PhotoFinder:
    """Follows a path from the table, or else searches below `root` for one that ends the same.

    Args:
        splits: The folders of the splits, where their names alone do not tell.
    """

    def __init__(self, root: Path, splits: dict[Role, Path] | None = None) -> None:
        self.root = root
        self._splits = splits or {}
        self._listed = cache(_by_folded_name)

    @cached_property
    def files(self) -> list[str]:
        found = walk(self.root, depth=MAX_DEPTH, listed=_searched)
        return [file.path for files in found for file in files]

    def follow(self, table: Path, name: str) -> str:
        """Returns the file that Windows and macOS would open, whatever its case or accents."""
        path = table.parent / name.replace("\\", "/")
        if os.path.lexists(path):
            return str(path)
        folder = Path(path.anchor)
        for part in path.parts[1:]:
            matches = [folder / part]
            if not os.path.lexists(matches[0]):
                matches = self._listed(folder).get(as_text(part).casefold(), [])
            if len(matches) != 1:
                return str(path)
            folder = matches[0]
        return str(folder)

    def foreign_folders(self, names: Sequence[str]) -> int | None:
        """Counts the folders that start these paths on another computer. None if all fail."""
        depths = (n for name in names for n in range(len(_parts(name))) if self._matches(name, n))
        return min(depths, default=None)

    def search(self, table: Path, name: str, foreign_folders: int, role: Role | None) -> str:
        matches = self._matches(name, foreign_folders)
        # Kaggle's train/1.png and test/1.png are different photos.
        if self._splits_that_share_names and len(_parts(name)) == foreign_folders + 1:
            wanted = role if role in self._splits_that_share_names else "train"
            matches = [path for path in matches if self.role(path) == wanted]
        if len(matches) > 1:
            matches = [p for p in matches if Path(p).is_relative_to(table.parent)] or matches
            matches = [p for p in matches if Path(p).stem == Path(name).stem] or matches
        if len(matches) > 1:
            raise InputError(
                f"In {table}, {name!r} could be {some(matches, 3)}. Move the spare photos away."
            )
        return matches[0] if matches else self.follow(table, name)

    def role(self, path: str) -> Role | None:
        """Returns the split whose folder holds `path`."""
        known = [role for role, place in self._splits.items() if path.startswith(f"{place}/")]
        return next(iter(known or folder_roles(path, self.root)), None)

    def _matches(self, name: str, foreign_folders: int) -> list[str]:
        found = self._index.by_tail.get(_parts(name)[foreign_folders:], [])
        suffix = name[name.rfind(".") :].lower() if has_picture_suffix(name) else ""
        return [path for path in found if path.lower().endswith(suffix)]

    @cached_property
    def _index(self) -> PathIndex:
        return PathIndex(filter(has_picture_suffix, self.files), self.root, _parts)

    @cached_property
    def _splits_that_share_names(self) -> set[Role | None]:
        roles = (set(map(self.role, paths)) for paths in self._index.by_tail.values() if paths[1:])
        return {role for shared in roles if len(shared - {None}) > 1 for role in shared}


def _by_folded_name(folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for child in folder.glob("*"):
        found.setdefault(as_text(child.name).casefold(), []).append(child)
    return found


def _searched(folder: str | Path) -> tuple[Entries, Entries]:
    try:
        folders, files = children(folder)
    except InputError:  # a photo that cannot be found is reported by its table's row
        return [], []
    return [each for each in folders if not is_mask_folder(each.name, folders)], files


def _parts(name: str) -> Parts:
    """Returns `parts_of`, without the leading zeros that a spreadsheet takes from a number."""
    return tuple(part.lstrip("0") or "0" if part.isdigit() else part for part in parts_of(name))
