"""Tells the folders of splits from the folders of classes."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from nin_keras.data.layouts.classes.masks import IMAGES, MASKS
from nin_keras.data.layouts.image_files import Walker, children, has_photos
from nin_keras.data.layouts.naming import ROLES, Role, role_of
from nin_keras.data.wording import some
from nin_keras.errors import InputError
from nin_keras.logs import get_logger
from nin_keras.own_files import holds_own_files, is_own_table

log = get_logger(__name__)

WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_A-Za-z]+")
MOST_SPLITS = 4
LAYOUT = "To keep splits apart, lay them out as photos/train/cats and photos/val/cats."


def split_folders(root: Path) -> dict[Role, Path]:
    """The folders of the splits, or nothing if `root`'s folders are classes."""
    folders = list(with_photos(root))
    named = [(role, path) for path in folders if (role := role_of(path.name))]
    loose = _loosely_named(folders) if len(named) < 2 else {}
    named = list(loose.items()) or named
    splits = dict(named)
    others = [path.name for path in folders if path not in {path for _, path in named}]
    if others and not loose and not any(has_classes(path) for path in splits.values()):
        return {}  # a "train" among buses and cars
    if len(splits) < len(named):
        raise InputError(
            f"{root} has several folders for the same split among "
            f"{some([path.name for _, path in named])}. Merge them, or move the spare ones away."
        )
    if others and len(splits) == 1:
        name = named[0][1].name
        raise InputError(
            f"In {root}, {name!r} could be a split, or a class like {some(others)}. If it is a "
            f"split, use {root / name} as the data. If it is a class, rename it."
        )
    if others:
        log.warning(f"Folders of {root} that are not splits are left out: {some(others)}.")
    return {role: unwrapped(path) for role, path in splits.items()}


def unwrapped(folder: Path) -> Path:
    """Unpacking an archive often adds a level: pets/pets/cats, or download/pets/train/cats."""
    inner = list(itertools.islice(with_photos(folder), 2))
    if len(inner) != 1 or inner[0].is_symlink() or any(Walker().among(children(folder)[1])):
        return folder
    if inner[0].name == folder.name and has_classes(inner[0]):
        return unwrapped(inner[0])
    if role_of(inner[0].name):
        return folder
    # Without splits below it, a lone folder is one class, whose subfolders are mere nesting.
    core = unwrapped(inner[0])
    below = list(with_photos(core))
    splits = [path for path in below if role_of(path.name)]
    loose = list(_loosely_named(below).values())
    # Flat splits may be labelled by what lies beside them, as images/train is by labels/train.
    is_wrapped = any(map(has_classes, splits + loose)) or (loose and _is_alone(inner[0]))
    return core if is_wrapped else folder


def _is_alone(folder: Path) -> bool:
    """Whether nothing lies beside it but what nin-keras wrote."""
    beside = {Path(entry) for entries in children(folder.parent) for entry in entries} - {folder}
    return all(is_own_table(path) or holds_own_files(path) for path in beside)


def with_photos(folder: Path) -> Iterator[Path]:
    return (Path(entry) for entry in children(folder)[0] if has_photos(entry.path))


def has_classes(folder: Path) -> bool:
    return any(with_photos(folder))


def warn_of_misplaced_splits(root: Path) -> None:
    """Signs of splits among what is read as classes. A "train" alone may well be a vehicle."""
    classes = list(with_photos(root))
    inner = [Path(folder) for path in classes for folder in children(path)[0]]
    roles = {path.name: role for path in classes if (role := _role_and_rest(path.name)[0])}
    named = [name for name in roles if role_of(name) not in (None, "train")]
    if len(set(roles.values())) > 1 and "train" in roles.values():
        named = named or list(roles)
    if named:
        log.warning(f"In {root}, {some(named)} is read as a class, not as a split. {LAYOUT}")
    if nested := [path for path in inner if role_of(path.name) not in (None, "train")]:
        log.warning(
            f"Folders inside a class, such as {nested[0]}, are not read as splits: all of a "
            f"class's images are pooled. {LAYOUT}"
        )
    elif 1 < len(classes) <= MOST_SPLITS and len(shared := _shared_folders(classes)) > 1:
        log.warning(
            f"The classes of {root} are {some([path.name for path in classes])}, and each holds "
            f"the folders {some(shared)}. If those are the classes instead, call the folders "
            "above them train and val."
        )


def _loosely_named(folders: list[Path]) -> dict[Role, Path]:
    """pets_train beside pets_test, but not toy_train beside test_tube."""
    named = [(*_role_and_rest(path.name), path) for path in folders]
    splits = {role: path for role, _, path in named if role}
    rests = [rest for role, rest, _ in named if role]
    if "train" not in splits or not 1 < len(splits) == len(rests):
        return {}
    are_alike = len(set(rests)) == 1
    are_parallel = bool(_shared_folders(list(splits.values())))
    is_everything = len(splits) == len(folders)
    return splits if are_alike + are_parallel + is_everything > 1 else {}


def _role_and_rest(name: str) -> tuple[Role | None, str]:
    words = [word.lower() for word in WORDS.findall(name)]
    role = next((ROLES[word] for word in words if word in ROLES), None)
    return role_of(name) or role, " ".join(word for word in words if word not in ROLES)


def _shared_folders(folders: list[Path]) -> list[str]:
    shared = set.intersection(*({p.name.casefold() for p in with_photos(f)} for f in folders))
    return sorted(name for name in shared if not (IMAGES.fullmatch(name) or MASKS.fullmatch(name)))
