"""Finds the annotations and the photos under a path, and the split that each belongs to."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from nin_keras.data.layouts.boxes.annotations import Annotation, Findings, Labelling
from nin_keras.data.layouts.boxes.contents import Contents
from nin_keras.data.layouts.boxes.image_sets import listed_roles
from nin_keras.data.layouts.boxes.pairing import backgrounds, pair, role_by_folders
from nin_keras.data.layouts.boxes.unconfirmed import set_aside_unconfirmed
from nin_keras.data.layouts.boxes.yolo_config import CONFIG_SUFFIXES, folders_of
from nin_keras.data.layouts.image_files import Walker, without_labels
from nin_keras.data.layouts.locate import locate
from nin_keras.data.layouts.naming import held_out_role
from nin_keras.data.layouts.path_index import PathIndex
from nin_keras.data.wording import lines
from nin_keras.errors import InputError
from nin_keras.own_files import is_own_table

LAYOUTS = (
    "The data is a folder or an archive with photos and their boxes, as YOLO, Pascal VOC, COCO, "
    "labelme or CSV files. It may also be one data.yaml, COCO .json or .csv file."
)


class BoxLayout(NamedTuple):
    name: str
    readers: tuple[Callable[[Contents, Labelling], None], ...]
    data_suffixes: tuple[str, ...]
    """Of the files that may be given as the data."""
    other_suffixes: tuple[str, ...] = ()


def find(data: str, layouts: Sequence[BoxLayout]) -> tuple[Path, dict[str, Annotation], Findings]:
    """Returns the data's folder, each photo to use with its annotation, and what to report."""
    source, found = _read(locate(data, LAYOUTS), layouts)
    root, photos = source.root, source.photos
    if not found.annotations:
        causes = lines(list(dict.fromkeys(found.unusable + found.unused)), 5)
        raise InputError(
            f"{data} has no usable annotations, and {len(photos):,} photos. {LAYOUTS}{causes}"
        )
    if not photos:
        raise InputError(f"{root} has annotations but no photos. Give the folder that holds both.")

    _take_roles_from_folders([(each.file, each) for each in found.annotations], root)
    paired, unclaimed = pair(found.annotations, photos, root, found)
    roles = found.declared or listed_roles(list(map(Path, photos)), found.lists, "photo", found)
    if found.omits_empty_photos:
        empty = backgrounds(source, paired, unclaimed, roles, found)
        paired = {p: each for p in photos if (each := paired.get(p) or empty.get(p))}
    # Such a photo may be empty or just not labelled yet, and only its owner knows which.
    found.unused += without_labels((photo for photo in unclaimed if photo not in paired), paired)
    for photo, annotation in paired.items():
        annotation.role = roles.get(photo, None if found.declared else annotation.role)
    if not found.declared and not any(annotation.role for annotation in found.annotations):
        _take_roles_from_folders([(Path(photo), each) for photo, each in paired.items()], root)
    for photo, each in paired.items():
        is_elsewhere = role_by_folders(photo, root) not in (None, each.role)
        if each.role and photo not in roles and is_elsewhere:
            what = "Paired with a photo in another split's folder"
            found.repaired[what].append(f"{each.name}: {photo}")
    return root, _in_use(root, paired, found), found


def _read(path: Path, layouts: Sequence[BoxLayout]) -> tuple[Contents, Labelling]:
    walker = Walker(tuple(s for each in layouts for s in each.data_suffixes + each.other_suffixes))
    named = None if path.is_dir() else Path(os.path.normpath(path))
    folders, is_config = [path], False
    if named:
        layouts = [layout for layout in layouts if named.suffix.lower() in layout.data_suffixes]
        if not layouts:
            raise InputError(f"{path} is neither a folder nor a file of all the labels. {LAYOUTS}")
        is_config = named.suffix.lower() in CONFIG_SUFFIXES
        folders = folders_of(named) if is_config else [named.parent]
    photos = [photo for folder in folders for photo in walker.under(folder)]
    if is_config and not photos:
        raise InputError(
            f"The photos that {path} names are not found, and nothing is downloaded. Put them "
            "beside it, or write their folder as its path."
        )
    predictions = set(filter(is_own_table, walker.kept))
    files = [named] if named and not is_config else [f for f in walker.kept if f not in predictions]
    source = Contents(Path(os.path.commonpath(folders)), photos, files, named)
    unconfirmed = set_aside_unconfirmed(source)
    found = _best_layout(source, layouts)
    found.unused += unconfirmed.unused
    found.repaired.update(unconfirmed.repaired)
    if named and not is_config and found.annotations:
        index = PathIndex(photos, source.root)
        if not any(index.matches(each.photo_names[0])[0] for each in found.annotations):
            source.root = source.root.parent  # as for annotations/instances.json beside images/
            source.photos = list(walker.under(source.root))
    found.unused += walker.dangling.values()
    for file in () if found.annotations else sorted(predictions):
        found.leave_out(file, "it holds a detector's predictions")
    return source, found


def _best_layout(source: Contents, layouts: Sequence[BoxLayout]) -> Labelling:
    """Reads the first layout that the source has, unless a later one describes far more photos.

    People convert their labels, and keep both.
    """
    best, best_name, tried = Labelling(), "", {}
    for layout in layouts:
        if best.annotations and 2 * len(best.annotations) >= len(source.photos):
            break
        try:
            other = Labelling()
            for read in layout.readers:
                read(source, other)
        except InputError as error:
            if not best.annotations:
                raise
            best.leave_out(source.root, error)
            continue
        tried[layout.name] = other
        if len(other.annotations) > 2 * len(best.annotations):
            best, best_name = other, layout.name
    for name, other in tried.items():
        if not best.annotations:  # any of them may say why
            best.unusable += other.unusable
            best.unused += other.unused
        elif other.annotations and other is not best:
            among = f"it is among {len(other.annotations):,} annotations in {name} format"
            cause = f"{among}, and those in {best_name} format are used"
            best.leave_out(other.annotations[0].name, cause)
    return best


def _take_roles_from_folders(files: list[tuple[Path, Annotation]], root: Path) -> None:
    roles = [annotation.role or role_by_folders(file, root) for file, annotation in files]
    # A folder called "train" with nothing to score beside it may hold trains.
    if set(roles) - {"train", None}:
        for (_, annotation), role in zip(files, roles, strict=True):
            annotation.role = role


def _in_use(root: Path, paired: dict[str, Annotation], findings: Findings) -> dict[str, Annotation]:
    roles = {annotation.role for annotation in paired.values()}
    scored = held_out_role({role for role in roles if role})
    trained = "train" if "train" in roles else None
    used = {}
    for photo, annotation in paired.items():
        if annotation.role in (trained, scored):
            used[photo] = annotation
        elif annotation.role is None:
            findings.leave_out(annotation.name, "it is in none of the splits")
    if spare := sum(each.role == "test" != scored for each in paired.values()):
        cause = f"its test split ({spare:,} photos) is not used, since it has a validation split"
        findings.leave_out(root, cause)
    return used
