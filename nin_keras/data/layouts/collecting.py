"""Takes the splits to use from the labels that were read, and accounts for every other file."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np

from nin_keras.data.dataset import Dataset
from nin_keras.data.images.index import index_files
from nin_keras.data.images.storage import Images
from nin_keras.data.layouts.annotations import Annotation, Labelling
from nin_keras.data.layouts.archives import ARCHIVE_SUFFIXES, PAPERWORK
from nin_keras.data.layouts.folder_tree import parent_of
from nin_keras.data.layouts.image_files import has_picture_suffix
from nin_keras.data.layouts.naming import class_key, is_named_as_labels, role_in, usual_spellings
from nin_keras.data.wording import lines, listed, some
from nin_keras.errors import InputError
from nin_keras.files import peek
from nin_keras.logs import get_logger

log = get_logger(__name__)

MOST_NAMED = 3


def in_use(found: Labelling) -> tuple[list[Annotation], np.ndarray]:
    """Returns the annotations of training and of the split to score, and which are of the second.

    It logs what was read, and notes in `found` the photos and archives that are not used.
    """
    source = found.source
    annotations = found.annotations if found.is_of_boxes else _with_classes(found)
    roles = {each.role for each in annotations}
    scored = source.reading.scored(roles)
    # Lists of boxes leave photos out on purpose. A further table of classes adds to training.
    kept = {"train", scored} if found.is_of_boxes and "train" in roles else {None, "train", scored}
    for each in annotations:
        if each.role is None and None not in kept:
            found.leave_out(each.name, "it is in none of the splits")
    spare = "test" if scored == "validation" else "validation"
    if count := sum(each.role == spare for each in annotations):
        hint = " `split=test` scores it in `evaluate`." if spare == "test" else ""
        found.notes.append(f"The {spare} split ({count:,} photos) is not used.{hint}")
    used = [each for each in annotations if each.role in kept]
    if spare == "test":
        found.test_readers = readers_of_test(annotations)
    if source.folders:
        # A data.yaml may name the folder test/ for validation.
        is_spare = scored in roles and all(source.tree.role(a.photo) != spare for a in used)
        _note_unlabelled(found, spare if is_spare else None)
        _note_archives(found, {role or "train" for role in roles})
        _require_splits(found, {role or "train" for role in roles})
    report(found)
    is_scored = np.array([each.role == scored for each in used], bool)
    # With boxes, a validation split alone is divided.
    return used, is_scored & ~(is_scored.all() & found.is_of_boxes)


def readers_of_test(annotations: Iterable[Annotation]) -> tuple[Callable[[], Images], ...]:
    """Returns a reader of the annotations' test photos, if there are any."""
    paths = [each.photo for each in annotations if each.role == "test"]
    return (partial(_images_of, paths),) if paths else ()


def _images_of(paths: list[str]) -> Images:
    return index_files(Path(paths[0]).parent, paths).images


def usable_split(found: Labelling, is_scored: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Returns which of the `usable` rows are scored, and refuses to lose all of those."""
    if is_scored.any() and len(usable) and not is_scored[usable].any():
        raise InputError(
            f"None of the validation images in {found.source.root} is usable. Replace or remove "
            f"them:{lines(found.unusable)}"
        )
    return is_scored[usable]


def _with_classes(found: Labelling) -> list[Annotation]:
    """Leaves out the splits that nobody labelled, though their rows are there."""
    classes = defaultdict[str, set[str]](set)
    for each in found.annotations:
        classes[each.role or "train"].update(each.classes)
    trained, tested = (set(map(class_key, classes.get(role, ()))) for role in ("train", "test"))
    if trained and tested and trained.isdisjoint(tested) and not classes.get("validation"):
        found.doubts.append(
            f"The test split of {found.source.root} is left out, since none of its labels is a "
            f"class of training: {some(sorted(classes.pop('test')))}."
        )
    if unlabelled := [role for role in classes if not classes[role]]:
        found.notes.append(f"Splits whose rows have no labels are not used: {some(unlabelled)}.")
    return [each for each in found.annotations if classes[each.role or "train"]]


def _note_unlabelled(found: Labelling, spare: str | None) -> None:
    """Reports the photos without labels, and forgets the faults of the `spare` split."""
    source, role = found.source, found.source.tree.role
    known = {each.photo for each in found.annotations} | found.claimed
    folders = set(map(parent_of, known))
    reported = {each.path for each in found.unused}
    for folder, photos in source.tree.photos.items():
        if not reported.isdisjoint(map(str, (folder, *Path(folder).parents))):
            continue
        if folder in folders:
            for photo in (each for each in photos if each not in known and each not in reported):
                found.leave_out(photo, "it has no label")
        elif not (spare and role(photos[0]) == spare) and not reported.issuperset(photos):
            found.leave_out(folder, f"none of its photos ({len(photos):,}) has a label")
    found.unused += source.walker.dangling.values()
    if spare:
        found.unused = [each for each in found.unused if role(each.path) != spare]
        found.unusable = [each for each in found.unusable if role(each.path) != spare]
        for names in found.repaired.values():
            names[:] = [name for name in names if role(name) != spare]


def _note_archives(found: Labelling, roles: set[str]) -> None:
    for file in found.source.files:
        name = re.sub(r"(\.tar)?\.\w+$", "", file.name)
        if file.suffix.lower() not in ARCHIVE_SUFFIXES or (file.parent / name).is_dir():
            continue
        if (role := role_in(name)) in ("train", "validation") and role not in roles:
            raise InputError(
                f"{file} may hold the {role} split, and an archive inside the data is not read. "
                "Unpack it where it lies, or move it away."
            )
        if role != "test" or "validation" not in roles:
            found.leave_out(file, "it is an archive: unpack it, if it holds more of the data")


def _require_splits(found: Labelling, roles: set[str]) -> None:
    """Refuses to go on without a split whose file of labels gave none."""
    source, tree = found.source, found.source.tree
    lost = {"train", "validation"} - roles
    with_photos = {tree.role(photos[0]) for photos in tree.photos.values()} if lost else set()
    for file in source.files if lost and not source.reading.format else ():
        if file.suffix == ".txt" or not is_named_as_labels(file):
            continue
        role = role_in(file.name) or tree.role(file)
        if role in lost and (role in with_photos or not peek(file, 100).strip()):
            raise InputError(
                f"{file} gives no labels, so the {role} split would be lost. Export it again, or "
                "move it away."
            )


def report(found: Labelling) -> None:
    """Logs the layout, its files and columns, and the files that may hold labels but are unused."""
    source = found.source
    used = found.used | {each.file for each in found.annotations}
    files = [file for file in used if file.is_file() and not has_picture_suffix(file.name)]
    said = f", from {_named(files, source.root, 6)}." if files else "."
    log.info(f"Reading {source.named or source.root} as {found.title}{said}")
    for note in dict.fromkeys(found.notes):
        log.info(note)
    used |= {Path(each.path) for each in found.unused + found.unusable}
    rest = [file for file in source.files if file not in used and not PAPERWORK.match(file.name)]
    if rest:
        log.info(f"Files that may hold labels, and are not used: {_named(rest, source.root)}.")
    if not found.packed:
        source.walker.log_others()


def _named(files: list[Path], root: Path, limit: int = 50) -> str:
    """Names the files, or counts those of one kind in one folder if they are many."""
    kinds, entries = defaultdict(list), list[object]()
    for file in sorted(files, key=lambda file: (file.parent, file.suffix, file)):
        kinds[f"{file.parent}/*{file.suffix}"].append(file)
    for kind, alike in kinds.items():
        entries += alike if len(alike) <= MOST_NAMED else [f"{kind} ({len(alike):,})"]
    return listed([str(each).removeprefix(f"{root}{os.sep}") for each in entries], limit)


def spellings(
    photos: Iterable[Iterable[str]], held_out: np.ndarray, found: Labelling
) -> dict[str, str]:
    """Returns the class of each name, given the names in each photo."""
    trained, scored = Counter[str](), Counter[str]()
    for names, is_scored in zip(photos, held_out.tolist(), strict=True):
        (scored if is_scored else trained).update(names)
    usual = usual_spellings(trained, scored)
    merged = [f"{name!r} into {usual[name]!r}" for name in usual if usual[name] != name]
    found.repaired["Class names that differ only in case or spacing, merged"] += merged
    return usual


def log_counts(dataset: Dataset) -> None:
    """Logs how many photos each split has, and how many of those show each class."""
    splits = (dataset.train, dataset.validation)
    train, scored = (Counter(split.truth.classes_shown()[:, 1].tolist()) for split in splits)
    counts = [
        f"{name}: {train[n]:,} + {scored[n]:,}" for n, name in enumerate(dataset.labels.names)
    ]
    total = " + ".join(f"{len(split):,}" for split in splits)
    log.info(f"Photos for training + validation: {total} ({listed(counts)}).")
