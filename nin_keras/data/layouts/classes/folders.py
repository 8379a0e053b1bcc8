"""Photos in a folder, labelled by a folder for each class or else by tables."""

import os
import re
from pathlib import Path

from nin_keras.data.layouts.classes import split_folders
from nin_keras.data.layouts.classes.class_folders import add_classes, class_names
from nin_keras.data.layouts.classes.listing import DETECTOR, Listing, Source
from nin_keras.data.layouts.classes.masks import IMAGES, MASKS
from nin_keras.data.layouts.classes.tables import folder_tables
from nin_keras.data.layouts.classes.tables.columns import NoPhotosError
from nin_keras.data.layouts.classes.tables.folder_tables import FolderTables, is_table
from nin_keras.data.layouts.classes.tables.label_table import folder_order
from nin_keras.data.layouts.classes.tables.typed_labels import class_ids, gist
from nin_keras.data.layouts.image_files import Walker, children, has_photos, without_labels
from nin_keras.data.layouts.naming import Role, role_of
from nin_keras.data.splits import Collection
from nin_keras.data.wording import some
from nin_keras.errors import InputError
from nin_keras.files import peek
from nin_keras.logs import get_logger
from nin_keras.own_files import is_own_table

log = get_logger(__name__)

LAYOUT = (
    "Give each class a folder of its own, as in photos/cats/1.jpg and photos/dogs/2.jpg, or add a "
    'CSV file with the columns "path" and "label".'
)
# A line of YOLO's, or a mark of VOC's, labelme's or COCO's.
BOXES = re.compile(rb'(?m)^\W{0,3}\d+([ \t]+-?[01](\.\d+)?){4}\b|<bndbox>|"(shapes|bbox|licenses)"')


def read_folders(source: Source) -> Collection:
    root, label_column = source
    splits = split_folders.split_folders(root)
    parts = splits or {"train": root}
    by_class = _with_class_folders(parts)
    is_complete = len(by_class) == len(parts) or ("train" in by_class and len(by_class) > 1)
    tables = FolderTables()
    if label_column or not is_complete:
        settled = {} if label_column else by_class
        tables = folder_tables.read_folder_tables(root, splits, label_column, settled)
        _require_labels(source, parts, settled, tables)
    else:
        _report_unused_labels(root, parts)
    if not tables.labels:  # any folders must be classes, then
        by_class = {r: f for r, f in parts.items() if not splits or split_folders.has_classes(f)}

    listing = _listing(root, parts, by_class, tables)
    if splits:
        listing.walker.note_dangling(children(root)[1])
    elif not tables.labels:
        split_folders.warn_of_misplaced_splits(root)
    if not listing.paths:
        raise InputError(f"{root} holds {_what_else(root, listing.walker)}. {LAYOUT}")
    listing.walker.log_others()
    return listing.collect(root)


def _with_class_folders(parts: dict[Role, Path]) -> dict[Role, Path]:
    """Returns the parts whose folders are surely classes: several, and not images/ or train/."""
    names = {role: class_names(folder) for role, folder in parts.items()}
    are_several = len({name for found in names.values() for name in found}) > 1
    return {
        role: parts[role]
        for role, found in names.items()
        if found and are_several and len(set(map(role_of, found)) - {None}) < 2
    }


def _what_else(root: Path, walker: Walker) -> str:
    if has_photos(root):
        return "images, but none in a class folder"
    if walker.dangling:
        return f"no images, and links that lead nowhere ({some(list(walker.dangling))})"
    if walker.others:
        return f"no images, only other files ({some(list(walker.others))})"
    return "no images"


def _report_unused_labels(root: Path, parts: dict[Role, Path]) -> None:
    """Names the tables and boxes that class folders win over. images_part_1 may be no class."""
    names = [name for folder in parts.values() for name in class_names(folder)]
    is_doubtful = any(map(IMAGES.search, names))
    classes = f"The folders of {root}, such as {some(names, 3)}, are read as classes"
    tables = (Path(file) for file in children(root)[1] if is_table(file.name))
    if stray := [table.name for table in tables if not is_own_table(table)]:
        say = log.warning if is_doubtful else log.info
        say(f"{classes}, so {some(stray)} is used only with `label_column`.")
    if is_doubtful and (file := _file_of_boxes(root)):
        log.warning(f"{classes}, though {file} holds boxes. {DETECTOR}")


def _file_of_boxes(root: Path) -> Path | None:
    walker = Walker(kept_suffixes=(".txt", ".xml", ".json"))
    photos = list(walker.under(root))
    return next((f for f in walker.kept if photos and BOXES.search(peek(f, 1_000_000))), None)


def _require_labels(
    source: Source, parts: dict[Role, Path], by_class: dict[Role, Path], tables: FolderTables
) -> None:
    """Refuses what would otherwise train on nonsense, or lose a split. Warns of the rest."""
    (root, label_column), has_labels = source, bool(by_class or tables.labels)
    if not has_labels and (file := _file_of_boxes(root)):
        raise InputError(f"{root} has no class folders, and {file} holds boxes. {DETECTOR}")
    may_be_classes = not label_column and any(map(class_names, parts.values()))
    for role, error in tables.failures:
        is_stray = isinstance(error, NoPhotosError)
        is_needed = role in ("train", "validation") and role not in tables.labels
        is_needed = not has_labels or (is_needed and "train" not in by_class)
        if is_needed and not (is_stray and may_be_classes):
            raise error
        (log.info if is_stray and not role else log.warning)(f"Not used: {error}")
    if label_column and not has_labels:
        raise InputError(f"{root} holds no table. Drop `label_column`.")
    names = (path.name for folder in parts.values() for path in split_folders.with_photos(folder))
    if not has_labels and not may_be_classes and any(map(MASKS.fullmatch, names)):
        raise InputError(f"{root} holds images and masks, but no classes. {LAYOUT}")


def _listing(
    root: Path, parts: dict[Role, Path], by_class: dict[Role, Path], tables: FolderTables
) -> Listing:
    """Labels each split from the tables, or from its class folders if no table lists it."""
    listing = Listing(unlabelled=tables.unlabelled)
    listed = {os.path.normpath(path) for labels in tables.labels.values() for path in labels}
    by_class = {
        role: folder
        for role, folder in by_class.items()
        if not any(path.startswith(f"{folder}{os.sep}") for path in listed)
    }
    if "train" in parts and "train" not in {*by_class, *tables.labels} and len(parts) > 1:
        folder = parts["train"]
        raise InputError(f"{folder} holds images, but none in a class folder or a table. {LAYOUT}")
    for folder in (folder for role, folder in parts.items() if role not in by_class):
        photos = map(os.path.normpath, listing.walker.under(folder))
        listing.unlabelled += without_labels((p for p in photos if p not in listed), listed)
    for role in ("train", "validation", "test"):
        labels = tables.labels.get(role, {})
        if any(listing.held_out) and (labels or role in by_class):
            log.info(f"The test split of {root} is not used, since it has a validation split.")
        elif role in by_class:
            add_classes(listing, by_class[role], held_out=role != "train")
        elif labels:
            _add_rows(listing, labels, root, role)
    return listing


def _add_rows(listing: Listing, labels: dict[str, str], root: Path, role: Role) -> None:
    classes = class_ids(labels.values(), f"The {role} split of {root}")
    # A table's 7 is the class folder 00007.
    trained = {gist(class_id): class_id for class_id in sorted(set(listing.class_ids))}
    if trained and trained.keys().isdisjoint(map(gist, classes.values())):
        log.warning(
            f"The {role} split of {root} is left out, since none of its labels is a class of "
            f"training: {some(sorted(classes))}."
        )
        return
    known = set(listing.class_ids)
    classes = {k: v if v in known else trained.get(gist(v), v) for k, v in classes.items()}
    for path in sorted(labels, key=folder_order):
        listing.add(path, classes[labels[path]], held_out=role != "train")
