"""A folder for each class, alone or under train/ and val/."""

import itertools
import logging
from collections.abc import Iterator
from pathlib import Path

from nin_keras.data.dataset import LeftOut
from nin_keras.data.sources.image_files import Walker, children, has_photos
from nin_keras.data.sources.listing import Listing
from nin_keras.data.sources.naming import Role, as_text, held_out_role, role_of
from nin_keras.data.splits import Collection
from nin_keras.data.wording import some
from nin_keras.errors import InputError

log = logging.getLogger(__name__)

LAYOUT = "Give each class a folder of its own, as in photos/cats/1.jpg and photos/dogs/2.jpg."


def read_folders(root: Path) -> Collection:
    listing, walker = Listing(), Walker()
    splits = split_folders(root)
    if splits:
        _add_splits(listing, walker, root, splits)
    else:
        add_classes(listing, walker, root, held_out=False)
        _warn_of_misplaced_splits(root)
    if not listing.paths:
        found = "no images"
        if listing.unlabelled or has_photos(root):
            found = "images, but none in a class folder"
        elif walker.others:
            found += f", only other files ({some(list(walker.others))})"
        raise InputError(f"{root} holds {found}. {_remedy(root)}")
    if walker.others:
        counts = ", ".join(f"{kind} ({count:,})" for kind, count in walker.others.most_common(8))
        log.info(f"Passing over files that are not images: {counts}.")
    return listing.collect(root)


def split_folders(root: Path) -> dict[Role, Path]:
    """The folders of the splits, or nothing if `root`'s folders are classes."""
    folders = [Path(entry) for entry in children(root)[0]]
    named = [(role, path) for path in folders if (role := role_of(path.name)) and has_photos(path)]
    splits = dict(named)
    others = [path.name for path in folders if not role_of(path.name) and has_photos(path)]
    if others and not any(has_classes(path) for path in splits.values()):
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


def has_classes(folder: Path) -> bool:
    return any(_with_photos(folder))


def add_classes(listing: Listing, walker: Walker, folder: Path, held_out: bool) -> None:
    folders, files = children(folder)
    listing.unlabelled += [
        LeftOut(path, "it is in no class folder") for path in walker.among(files)
    ]
    empty = []
    for class_folder in folders:
        class_id, before = as_text(class_folder.name), len(listing.paths)
        for path in walker.under(class_folder.path, above=(folder.resolve(),)):
            listing.add(path, class_id, held_out)
        if len(listing.paths) == before:
            empty.append(class_id)
    if empty and listing.paths:
        log.warning(f"Folders of {folder} that hold no images are not classes: {some(empty)}.")


def _warn_of_misplaced_splits(root: Path) -> None:
    """Names like "val" where a split cannot be. A "train" alone may well be a vehicle."""
    classes = list(_with_photos(root))
    layout = "To keep splits apart, lay them out as photos/train/cats and photos/val/cats."
    if named := [path.name for path in classes if role_of(path.name) not in (None, "train")]:
        log.warning(f"In {root}, {some(named)} is read as a class, not as a split. {layout}")
    inner = [Path(folder) for path in classes for folder in children(path)[0]]
    if nested := [path for path in inner if role_of(path.name) not in (None, "train")]:
        log.warning(
            f"Folders inside a class, such as {nested[0]}, are not read as splits: all of a "
            f"class's images are pooled. {layout}"
        )


def _add_splits(listing: Listing, walker: Walker, root: Path, splits: dict[Role, Path]) -> None:
    if "train" in splits and not has_classes(splits["train"]):
        raise InputError(
            f"{splits['train']} holds images, but none in a class folder. {_remedy(root)}"
        )
    labelled = {role: path for role, path in splits.items() if has_classes(path)}
    scored = held_out_role(labelled)
    for role, path in splits.items():
        if role not in labelled:
            log.warning(f"{path} is left out, since its images are in no class folders.")
        elif role in ("train", scored):
            add_classes(listing, walker, path, held_out=role == scored)
        else:
            log.info(f"{path} is not used, since {root} has a validation split.")


def unwrapped(folder: Path) -> Path:
    """Unpacking an archive often adds a level: pets/pets/cats, or download/pets/train/cats."""
    inner = list(itertools.islice(_with_photos(folder), 2))
    if len(inner) != 1 or inner[0].is_symlink() or any(Walker().among(children(folder)[1])):
        return folder
    if inner[0].name == folder.name and has_classes(inner[0]):
        return unwrapped(inner[0])
    if role_of(inner[0].name):
        return folder
    # Without splits below it, a lone folder is one class, whose subfolders are mere nesting.
    core = unwrapped(inner[0])
    has_splits = any(role_of(f.name) and has_classes(Path(f)) for f in children(core)[0])
    return core if has_splits else folder


def _remedy(root: Path) -> str:
    if any(any(root.glob(pattern)) for pattern in ("*.xml", "*/*.xml", "*/*coco.json")):
        return f"{LAYOUT} For photos with boxes, use `python -m trainers.detector`."
    tables = [file.path for file in children(root)[1] if file.name.lower().endswith(".csv")]
    return LAYOUT + (f" Or, if {tables[0]} labels them, give it as the data." if tables else "")


def _with_photos(folder: Path) -> Iterator[Path]:
    return (Path(entry) for entry in children(folder)[0] if has_photos(entry.path))
