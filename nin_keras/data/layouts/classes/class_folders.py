"""A folder for each class, alone or under train/ and val/."""

import itertools
import os
from pathlib import Path

from nin_keras.data.layouts.classes.listing import Listing
from nin_keras.data.layouts.classes.masks import IMAGES, MASKS, without_masks
from nin_keras.data.layouts.classes.split_folders import with_photos
from nin_keras.data.layouts.image_files import children, hidden_folders
from nin_keras.data.layouts.naming import as_text, role_of
from nin_keras.data.wording import LeftOut, some
from nin_keras.logs import get_logger
from nin_keras.own_files import holds_own_files

log = get_logger(__name__)


def add_classes(listing: Listing, folder: Path, held_out: bool) -> None:
    folders, files = children(folder)
    for path in listing.walker.among(files):
        listing.unlabelled.append(LeftOut(path, "it is in no class folder"))
    for path in hidden_folders(folder):
        listing.unlabelled.append(LeftOut(path, "it is hidden: remove the dot to use it"))
    empty = []
    for class_folder in folders:
        class_id = as_text(os.fsencode(class_folder.name).decode(errors="backslashreplace"))
        found = list(listing.walker.under(class_folder.path, above=(folder.resolve(),)))
        photos, masks = without_masks(found, class_folder.path)
        listing.unlabelled += masks
        for path in photos:
            listing.add(path, class_id, held_out)
        if not photos and not holds_own_files(class_folder.path):
            empty.append(class_id)
    if empty and listing.paths:
        log.warning(f"Folders of {folder} that hold no images are not classes: {some(empty)}.")


def class_names(folder: Path) -> list[str]:
    """Returns a few classes, or none if the folders only name a kind of file, or a split."""
    names = [path.name for path in itertools.islice(with_photos(folder), 10)]
    if names == [folder.name] and role_of(folder.name):  # unpacking train.zip gives train/train
        return []
    kinds = [name for name in names if IMAGES.fullmatch(name) or MASKS.fullmatch(name)]
    return [] if kinds == names and any(map(IMAGES.fullmatch, names)) else names
