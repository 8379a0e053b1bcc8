"""Finds the photo that a cell of a table names."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from nin_keras.data.sources.image_files import children, has_picture_suffix
from nin_keras.data.sources.masks import is_mask_folder
from nin_keras.data.sources.naming import Role, role_of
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
        self._splits = {str(path): role for role, path in (splits or {}).items()}
        self._roles: dict[str, Role | None] = {str(root): None}
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    @cached_property
    def files(self) -> list[str]:
        return list(_files(str(self.root), MAX_DEPTH))

    def follow(self, table: Path, name: str) -> str:
        """As Windows and macOS would, whatever the slashes, letter case or accents."""
        path = table.parent / name.replace("\\", "/")
        if os.path.lexists(path):
            return str(path)
        folder = Path(path.anchor)
        for part in path.parts[1:]:
            matches = [folder / part]
            if not os.path.lexists(matches[0]):
                matches = self._listing(folder).get(_fold(part), [])
            if len(matches) != 1:
                return str(path)
            folder = matches[0]
        return str(folder)

    def foreign_folders(self, names: Sequence[str]) -> int | None:
        """How many folders at the start of these paths are another computer's. None if all fail."""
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
        """The split whose folder holds `path`."""
        folder, _, _ = path.rpartition(os.sep)
        if folder not in self._roles:
            is_below = Path(folder).is_relative_to(self.root)
            own = self._splits.get(folder) or role_of(Path(folder).name)
            self._roles[folder] = (self.role(folder) or own) if is_below else None
        return self._roles[folder]

    def _matches(self, name: str, foreign_folders: int) -> list[str]:
        found = self._endings.get("/".join(_parts(name)[foreign_folders:]), [])
        suffix = name[name.rfind(".") :].lower() if has_picture_suffix(name) else ""
        return [path for path in found if path.lower().endswith(suffix)]

    @cached_property
    def _endings(self) -> dict[str, list[str]]:
        """images/cats/1.jpg is under "1", "cats/1" and "images/cats/1"."""
        endings = defaultdict(list)
        for path in filter(has_picture_suffix, self.files):
            parts = _parts(path[len(str(self.root)) :])
            for start in range(len(parts)):
                endings["/".join(parts[start:])].append(path)
        return endings

    @cached_property
    def _splits_that_share_names(self) -> set[Role | None]:
        roles = (set(map(self.role, paths)) for paths in self._endings.values() if len(paths) > 1)
        return {role for shared in roles if len(shared - {None}) > 1 for role in shared}

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            listing = self._listings.setdefault(folder, {})
            for child in folder.glob("*"):
                listing.setdefault(_fold(child.name), []).append(child)
        return self._listings[folder]


def _files(folder: str, depth: int) -> Iterator[str]:
    with suppress(InputError):  # a photo that cannot be found is reported by its table's row
        folders, files = children(folder)
        yield from (file.path for file in files)
        for subfolder in folders if depth else ():
            if not is_mask_folder(subfolder.name, folders):
                yield from _files(subfolder.path, depth - 1)


def _parts(name: str) -> list[str]:
    """Without the suffix, or the leading zeros that a spreadsheet takes from a number."""
    stem = name.rpartition(".")[0] if has_picture_suffix(name) else name
    parts = (part for part in re.split(r"[/\\]", _fold(stem)) if part not in ("", "."))
    return [part.lstrip("0") or "0" if part.isdigit() else part for part in parts]


def _fold(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()
