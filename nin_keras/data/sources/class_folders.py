"""A folder for each class, alone or under train/ and val/."""

import itertools
from pathlib import Path

from nin_keras.data.dataset import LeftOut
from nin_keras.data.sources.image_files import Walker, children, hidden_folders
from nin_keras.data.sources.listing import Listing
from nin_keras.data.sources.masks import IMAGES, MASKS, without_masks
from nin_keras.data.sources.naming import Role, as_text, held_out_role, role_of
from nin_keras.data.sources.split_folders import (
    has_classes,
    with_photos,
)
from nin_keras.data.wording import some
from nin_keras.errors import InputError
from nin_keras.logs import get_logger
from nin_keras.own_files import holds_own_files

log = get_logger(__name__)

LAYOUT = (
    "Give each class a folder of its own, as in photos/cats/1.jpg and photos/dogs/2.jpg, or add a "
    'CSV file with the columns "path" and "label".'
)


def add_splits(listing: Listing, walker: Walker, root: Path, splits: dict[Role, Path]) -> None:
    if "train" in splits and not has_classes(splits["train"]):
        raise InputError(f"{splits['train']} holds images, but none in a class folder. {LAYOUT}")
    labelled = {role: path for role, path in splits.items() if has_classes(path)}
    scored = held_out_role(labelled)
    for role, path in splits.items():
        if role not in labelled:
            log.warning(f"{path} is left out, since its images are in no class folders.")
        elif role in ("train", scored):
            add_classes(listing, walker, path, held_out=role == scored)
        else:
            log.info(f"{path} is not used, since {root} has a validation split.")


def add_classes(listing: Listing, walker: Walker, folder: Path, held_out: bool) -> None:
    folders, files = children(folder)
    listing.unlabelled += [
        *(LeftOut(path, "it is in no class folder") for path in walker.among(files)),
        *(
            LeftOut(path, "it is hidden: remove the dot to use it")
            for path in hidden_folders(folder)
        ),
    ]
    empty = []
    for class_folder in folders:
        class_id = as_text(class_folder.name)
        found = list(walker.under(class_folder.path, above=(folder.resolve(),)))
        photos, masks = without_masks(found, class_folder.path)
        listing.unlabelled += masks
        for path in photos:
            listing.add(path, class_id, held_out)
        if not photos and not holds_own_files(class_folder.path):
            empty.append(class_id)
    if empty and listing.paths:
        log.warning(f"Folders of {folder} that hold no images are not classes: {some(empty)}.")


def with_class_folders(parts: dict[Role, Path]) -> dict[Role, Path]:
    """The parts whose folders are surely classes: several, and not just images/ or train/."""
    names = {role: class_names(folder) for role, folder in parts.items()}
    are_several = len({name for found in names.values() for name in found}) > 1
    return {
        role: parts[role]
        for role, found in names.items()
        if found and are_several and len(set(map(role_of, found)) - {None}) < 2
    }


def class_names(folder: Path) -> list[str]:
    """A few of them, or none if all only say what kind of file they hold, or which split."""
    names = [path.name for path in itertools.islice(with_photos(folder), 10)]
    if names == [folder.name] and role_of(folder.name):  # unpacking train.zip gives train/train
        return []
    kinds = [name for name in names if IMAGES.fullmatch(name) or MASKS.fullmatch(name)]
    return [] if kinds == names and any(map(IMAGES.fullmatch, names)) else names
