"""The folders that hold a source's photos, and which of them are splits."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from nin_keras.data.layouts.masks import IMAGES, MASKS
from nin_keras.data.layouts.naming import Role, role_and_rest, role_of


def name_of(folder: str) -> str:
    return folder.rpartition(os.sep)[2]


def parent_of(path: str) -> str:
    return path.rpartition(os.sep)[0]


class FolderTree:
    def __init__(self, root: Path, photos: Sequence[str], files: Iterable[str] = ()) -> None:
        self.root = str(root).rstrip(os.sep)
        self.photos: dict[str, list[str]] = {}
        """Each folder's own."""
        for photo in photos:
            self.photos.setdefault(parent_of(photo), []).append(photo)
        self._with_photos = self._subfolders(self.photos)
        self._with_files = self._subfolders([*self.photos, *map(parent_of, files)])
        self.splits_in = cache(self._splits_in)
        self._role = cache(self._role_of)

    def subfolders(self, folder: str) -> list[str]:
        """Returns those that hold photos, at any depth."""
        return self._with_photos.get(folder, [])

    def under(self, folder: str) -> Iterator[str]:
        yield from self.photos.get(folder, ())
        for subfolder in self.subfolders(folder):
            yield from self.under(subfolder)

    def role(self, path: str | Path) -> Role | None:
        """Returns the split that the folders above a file put it in."""
        return self._role(parent_of(str(path)))

    def shared_names(self, folders: Iterable[str]) -> list[str]:
        """Returns the subfolders that all of `folders` have, but for those like images/."""
        names = ({name_of(each).casefold() for each in self.subfolders(f)} for f in folders)
        shared = set.intersection(*names)
        return sorted(n for n in shared if not (IMAGES.fullmatch(n) or MASKS.fullmatch(n)))

    def _role_of(self, folder: str) -> Role | None:
        """The innermost split beside another one counts, as in training/val, or else the outer."""
        if not folder.startswith(self.root + os.sep):
            return None
        splits, outer = self.splits_in(parent_of(folder)), self._role(parent_of(folder))
        return splits[folder] if folder in splits and (len(splits) > 1 or not outer) else outer

    def _splits_in(self, folder: str) -> dict[str, Role]:
        """Returns the subfolders that are named for splits."""
        folders = self._with_files.get(folder, [])
        named = {each: role for each in folders if (role := role_of(name_of(each)))}
        return named if len(named) > 1 else self._loosely_named(self.subfolders(folder)) or named

    def _loosely_named(self, folders: list[str]) -> dict[str, Role]:
        """Finds pets_train beside pets_test, but not toy_train beside test_tube."""
        parts = {folder: role_and_rest(name_of(folder)) for folder in folders}
        named = {folder: role for folder, (role, _) in parts.items() if role}
        if "train" not in named.values() or not 1 < len(named) == len(set(named.values())):
            return {}
        are_alike = len({parts[folder][1] for folder in named}) == 1
        are_all = len(named) == len(folders)
        return named if are_alike + are_all + bool(self.shared_names(named)) > 1 else {}

    def _subfolders(self, folders: Iterable[str]) -> dict[str, list[str]]:
        found, seen = defaultdict(list), set()
        for folder in folders:
            while folder not in seen and len(folder) > len(self.root):
                seen.add(folder)
                found[parent_of(folder)].append(folder)
                folder = parent_of(folder)
        return found
