"""Finds the photos that a file names, though they have been moved or renamed since."""

import os
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path, PureWindowsPath

from nin_keras.data.layouts.folder_tree import name_of, parent_of
from nin_keras.data.layouts.image_files import PICTURE_SUFFIXES, has_picture_suffix
from nin_keras.data.layouts.masks import MASKS, PREVIEWS
from nin_keras.data.layouts.naming import Role, as_text

Parts = tuple[str, ...]
Wanted = tuple[str, Role | None]
"""A photo's name or path as it is written, and its split if that is known."""

SUFFIXES = (*PICTURE_SUFFIXES, ".xml")
COPY_NUMBER = re.compile(r"_\((\d+)\)")


def stem_of(name: str) -> str:
    """Returns what a photo's name has in common with its annotation's."""
    stem = as_text(name.replace("\\", "/").rpartition("/")[2]).casefold().strip()
    while stem.endswith(SUFFIXES):
        stem = stem.rpartition(".")[0]
    return COPY_NUMBER.sub(r"_\1", "_".join(stem.split()))  # as uploading does


def own_photo_names(file: Path, stated: str = "") -> tuple[str, ...]:
    """Returns the file's own name as a photo's, and then the `stated` one, which is often stale."""
    own = str(file.with_suffix(""))
    if not has_picture_suffix(own):
        own += PureWindowsPath(stated).suffix if has_picture_suffix(stated) else ".jpg"
    return (own, stated) if stated else (own,)


def uploaded_names(path: str) -> tuple[str, ...]:
    """Label Studio puts eight digits before a photo's name, which the user's own copy lacks."""
    path = re.sub(r"^.*[?&]d=|\?.*", "", path)  # /data/local-files/?d=PATH, or a signed address
    return path, re.sub(r"(?<![^/\\])[\da-f]{8}(-|__)(?=[^/\\]+$)", "", path)


def under(paths: list[str], folder: Path) -> list[str]:
    """Returns those of the sorted `paths` that lie under `folder`."""
    start = str(folder).rstrip(os.sep)
    first, end = (bisect_left(paths, start + chr(ord(os.sep) + n)) for n in (0, 1))
    return paths[first:end]


class PhotoFinder:
    """Follows a path as it is written, or else looks below `root` for one that ends the same.

    Args:
        photos: Lists them, which is put off until a path leads nowhere.
        role: Gives the split of a photo's folder.
    """

    def __init__(
        self, root: Path, photos: Callable[[], Iterable[str]], role: Callable[[str], Role | None]
    ) -> None:
        self._root, self._photos, self._role = str(root).rstrip(os.sep) + os.sep, photos, role

    def knows(self, name: str) -> bool:
        return self._parts(name)[-1:] in self._by_tail

    def find(self, file: Path, wanted: Iterable[Wanted], anywhere: bool) -> dict[Wanted, list[str]]:
        """Returns the photos that fit each of a file's names equally well, if any do.

        How the names relate to the photos is settled for all of them together, so that a name
        whose photo is missing does not take a namesake.

        Args:
            anywhere: Whether a path may lead to a file that is not among the photos.
        """
        written = {each: self._as_written(file, each[0], anywhere) for each in wanted}
        if all(written.values()):
            return {each: [path] for each, path in written.items()}
        by_depth, found = defaultdict[int, dict[Wanted, Parts]](dict), dict[Wanted, list[str]]()
        for each in written:
            parts = self._parts(each[0])
            by_depth[len(parts)][each] = parts
        for names in by_depth.values():
            found |= self._search(file, names, written)
        return found

    def _search(
        self, file: Path, names: dict[Wanted, Parts], written: dict[Wanted, str]
    ) -> dict[Wanted, list[str]]:
        # The same number of folders is dropped from the start of each path.
        start = min(0 if written[each] else self._foreign(parts) for each, parts in names.items())
        tails = {
            each: self._by_tail.get(self._parts(os.path.normpath(_joined(file, each[0]))))
            or self._by_tail.get(parts[start:], [])
            for each, parts in names.items()
        }
        # The photos lie under the nearest folder above the file that holds any of them.
        homes = (f for f in file.parents if any(under(paths, f) for paths in tails.values()))
        home = next(homes, Path(self._root))
        found, lone, passed_over, taken = {}, [], Counter[Wanted](), Counter[Wanted]()
        for (name, role), paths in tails.items():
            paths = under(paths, home)
            if has_picture_suffix(name):  # so no spreadsheet has dropped its zeros
                paths = [path for path in paths if stem_of(path) == stem_of(name)]
            best = [written[name, role]] if written[name, role] else paths
            found[name, role] = best = self._best(best, file, name, role)
            if len(paths) == 1 and not written[name, role]:
                lone.append(((name, role), (parent_of(paths[0]), role)))
            chosen = set(map(parent_of, best))
            taken.update((folder, role) for folder in chosen)
            passed_over.update((folder, role) for folder in set(map(parent_of, paths)) - chosen)
        # A folder that is passed over for other names, as test/ or previews/, is for all.
        return found | {each: [] for each, folder in lone if passed_over[folder] >= taken[folder]}

    def _best(self, paths: list[str], file: Path, name: str, role: Role | None) -> list[str]:
        last = name.replace("\\", "/").rpartition("/")[2]
        preferences: tuple[Callable[[str, str], object], ...] = (
            lambda path, _: self._role(path) == role,
            lambda path, _: self._role(path) != "test",  # Kaggle's test/1.png has no label
            lambda _, folder: folder == "JPEGImages",
            lambda _, folder: not (MASKS.fullmatch(folder) or PREVIEWS.search(folder)),
            lambda _, folder: folder in file.stem,  # val2017 for instances_val2017.json
            lambda path, _: stem_of(path) == stem_of(last),
            lambda path, _: name_of(path).casefold() == last.casefold(),
            lambda path, _: last in (name_of(path), Path(path).stem),
        )
        for holds in preferences if len(paths) > 1 else ():
            paths = [path for path in paths if holds(path, name_of(parent_of(path)))] or paths
        return paths

    def _as_written(self, file: Path, name: str, anywhere: bool) -> str:
        path = os.path.normpath(joined := _joined(file, name))
        if not anywhere:
            return path if path in self._all else ""
        return next(filter(os.path.isfile, (path, joined)), "")

    def _foreign(self, parts: Parts) -> int:
        """Counts the folders at the start of a path that are not here."""
        return next((n for n in range(len(parts)) if parts[n:] in self._by_tail), len(parts))

    def _parts(self, name: str) -> Parts:
        """Returns a path's folders and stem, whatever its slashes, letter case or accents."""
        if name.startswith(self._root):
            name = f"\0/{name[len(self._root) :]}"  # which no other path's tail can match
        *folders, last = re.split(r"[/\\]", as_text(name).casefold())
        stem = stem_of(last)
        stem = stem.lstrip("0") or "0" if stem.isdecimal() else stem
        return *(folder for folder in folders if folder not in ("", ".")), stem

    @cached_property
    def _all(self) -> set[str]:
        return set(self._photos())

    @cached_property
    def _by_tail(self) -> dict[Parts, list[str]]:
        found: dict[Parts, list[str]] = {}
        for path in sorted(self._photos()):
            parts = self._parts(path)
            for start in range(len(parts)):
                found.setdefault(parts[start:], []).append(path)
        return found


def _joined(file: Path, name: str) -> str:
    name = name.replace("\\", "/")
    return name if name.startswith("/") else f"{parent_of(str(file))}/{name}"


def in_path_order(path: str) -> str:
    """Returns a key that sorts by folder and name, so that the order of rows changes nothing."""
    return as_text(path).replace(os.sep, "\0")


def in_walk_order(path: str) -> list[str]:
    """Returns a key that sorts as a walk lists: a folder's own files before its subfolders."""
    *folders, name = in_path_order(path).split("\0")
    return [*(f"1{folder}" for folder in folders), f"0{name}"]
