"""A folder for each class, alone or under train/ and val/."""

import os
import re
import sys
from pathlib import Path

from nin_keras.data.layouts.annotations import Annotation, Certainty, Labelling
from nin_keras.data.layouts.folder_tree import FolderTree, name_of, parent_of
from nin_keras.data.layouts.image_files import children, hidden_folders
from nin_keras.data.layouts.masks import IMAGES, MASKS, masks_among
from nin_keras.data.layouts.naming import Role, as_text, role_of
from nin_keras.data.layouts.source import Source
from nin_keras.data.layouts.split_lists import split_lists
from nin_keras.data.wording import some
from nin_keras.errors import InputError
from nin_keras.own_files import holds_own_files

# Folders that may only divide the photos, as batch_2, 2024-05-01 or images_2.
BATCH = re.compile(
    r"(?i)(.*[\W_])?(batch|part|chunk|shard|folder|set|day|session|cam(era)?|task|job)[\W_]*\d+"
    rf"|(task|job|project|export)[_-].*|\d{{4}}\W\d\d\W\d\d.*|{IMAGES.pattern}"
)
YEAR = re.compile(r"(19|20)\d\d")
UNLABELLED = re.compile(r"(?i)unlabell?ed")
MOST_SPLITS = 4
LAYOUT = (
    "Give each class a folder of its own, as in photos/cats/1.jpg and photos/dogs/2.jpg, or add a "
    'CSV file with the columns "path" and "label".'
)
SPLITS = "To keep splits apart, lay them out as photos/train/cats and photos/val/cats."


def recognise(source: Source, files: list[Path]) -> list[Path]:
    return [source.root] if not source.named and source.tree.subfolders(source.tree.root) else []


def read(files: list[Path], found: Labelling) -> None:
    tree = found.source.tree
    root = _unwrapped(tree, tree.root)
    try:
        parts = _split_folders(tree, root, found)
    except InputError as error:
        found.fail(root, None, error)
        return
    classes = {role: _class_names(tree, folder) for role, folder in parts.items()}
    names = {name for each in classes.values() for name in each}
    for role, folder in parts.items():
        if classes[role] or (not names and len(tree.subfolders(folder)) == 1):
            _add_classes(folder, role, found)
        if role == "train" or (role == "validation" and tree.subfolders(folder)):
            cause = f"{folder} holds images, but none in a class folder or a table. {LAYOUT}"
            found.fail(folder, role, InputError(cause))
    wrapper = name_of(root) if None in parts and name_of(root) != name_of(tree.root) else ""
    if len(names) < 2 or IMAGES.fullmatch(wrapper) or len(set(map(role_of, names)) - {None}) > 1:
        found.certainty = Certainty.DOUBTFUL
    elif wrapper or any(map(BATCH.fullmatch, names)) or found.source.reading.label_column:
        found.certainty = Certainty.POSSIBLE
    if None in parts:
        found.lists = lists if len(lists := split_lists(found.source.files)) > 1 else []
    if None in parts and found.certainty and not any(map(BATCH.fullmatch, names)):
        splits = _inner_splits(tree, root)
        for each in found.annotations if splits else ():
            inner = each.photo.find(os.sep, len(str(each.file)) + 1)
            each.role = splits.get(each.photo[:inner], "train")
        if found.certainty == Certainty.STATED and not found.source.reading.format:
            _check_classes(root, sorted(names), tree)


def _unwrapped(tree: FolderTree, folder: str) -> str:
    """Passes the levels that unpacking adds: pets/pets/cats, or download/pets/train/cats."""
    inner = tree.subfolders(folder)
    if len(inner) != 1 or folder in tree.photos or not tree.subfolders(inner[0]):
        return folder
    if name_of(inner[0]) == name_of(folder):
        return _unwrapped(tree, inner[0])
    if role_of(name_of(inner[0])):
        return folder
    # A lone folder is one class, unless it holds nothing but several folders.
    core = _unwrapped(tree, inner[0])
    has_splits = any(map(tree.subfolders, tree.splits_in(core)))
    is_bare = len(tree.subfolders(core)) > 1 and core not in tree.photos
    return core if has_splits or is_bare else folder


def _split_folders(tree: FolderTree, root: str, found: Labelling) -> dict[Role | None, str]:
    """Returns the folder of each split, or `root` with no split if its folders are classes."""
    folders = tree.subfolders(root)
    named = {each: role for each, role in tree.splits_in(root).items() if each in folders}
    others = [folder for folder in folders if folder not in named]
    is_loose = not all(role_of(name_of(folder)) for folder in named)
    if others and not is_loose and not any(map(tree.subfolders, named)):
        return {None: root}  # a "train" among buses and cars
    if len(set(named.values())) < len(named):
        raise InputError(
            f"{root} has several folders for the same split among {some([*map(name_of, named)])}. "
            "Merge them, or move the spare ones away."
        )
    if others and len(named) == 1:
        raise InputError(
            f"{min(named)} could be a split, or a class like {some([*map(name_of, others)])}. If "
            "it is a split, give it as the data. If it is a class, rename it."
        )
    for folder in others:
        found.leave_out(folder, "it lies beside the splits, and is none of them")
    return {role: _unwrapped(tree, folder) for folder, role in named.items()}


def _class_names(tree: FolderTree, folder: str) -> list[str]:
    """Returns none if the folders only name a kind of file, or a split."""
    names = list(map(name_of, tree.subfolders(folder)))
    if names == [name_of(folder)] and role_of(names[0]):  # unpacking train.zip gives train/train
        return []
    kinds = [name for name in names if IMAGES.fullmatch(name) or MASKS.fullmatch(name)]
    return [] if kinds == names and any(map(IMAGES.fullmatch, names)) else names


def _add_classes(folder: str, role: Role | None, found: Labelling) -> None:
    tree = found.source.tree
    for photo in tree.photos.get(folder, ()):
        found.leave_out(photo, "it is in no class folder")
    for hidden in hidden_folders(Path(folder)):
        found.leave_out(hidden, "it is hidden: remove the dot to use it")
    for each in tree.subfolders(folder):
        name = as_text(os.fsencode(name_of(each)).decode(errors="backslashreplace"))
        file, classes = Path(each), (sys.intern(name),)
        photos = _without_masks(each, found)
        masks = set(masks_among(photos, each))
        for mask in sorted(masks):
            found.leave_out(mask, "it is named as another photo's mask: rename it if it is none")
        found.annotations += [
            Annotation(file, (), role=role, classes=classes, photo=photo)
            for photo in photos
            if photo not in masks
        ]
    empty = [each for each in children(folder)[0] if not any(tree.under(each.path))]
    if names := [each.name for each in empty if not holds_own_files(each.path)]:
        found.doubts.append(f"Folders of {folder} with no images are not classes: {some(names)}.")


def _without_masks(folder: str, found: Labelling) -> list[str]:
    """A folder of masks counts only beside one of images, since masks are photographed too."""
    tree = found.source.tree
    photos, inner = list(tree.photos.get(folder, ())), tree.subfolders(folder)
    has_images = any(IMAGES.fullmatch(name_of(each)) for each in inner)
    for each in inner:
        if has_images and MASKS.fullmatch(name_of(each)):
            found.leave_out(each, f"its images ({len([*tree.under(each)]):,}) are masks")
        else:
            photos += _without_masks(each, found)
    return photos


def _inner_splits(tree: FolderTree, root: str) -> dict[str, Role]:
    """Returns the splits inside the classes, as cats/train and cats/val."""
    classes, splits = tree.subfolders(root), dict[str, Role]()
    for each in classes:
        inner = {f: role for f, role in tree.splits_in(each).items() if any(tree.under(f))}
        is_divided = each in tree.photos or len(tree.subfolders(each)) > 1
        # A lone "train" may be a vehicle, and test1 beside test2 are two experiments.
        if is_divided and {*inner.values()} - {"train"} and len({*inner.values()}) == len(inner):
            splits |= inner
    if 0 < 2 * len(set(map(parent_of, splits))) < len(classes):
        raise InputError(
            f"{max(splits)} may be a split, but most classes have none. If it is, give them one "
            "too. If it is not, rename it."
        )
    return splits


def _check_classes(root: str, names: list[str], tree: FolderTree) -> None:
    """Refuses classes that may be splits, by their names or by the folders that they share."""
    if odd := [n for n in names if role_of(n) not in (None, "train") or UNLABELLED.fullmatch(n)]:
        raise InputError(
            f"In {root}, {odd[0]!r} may be a class, or hold photos of any class. If it is a class, "
            f"set `format=folders`. If it is not, move it away. {SPLITS}"
        )
    shared = tree.shared_names(tree.subfolders(root))
    shared = [n for n in shared if not (role_of(n) or BATCH.fullmatch(n) or YEAR.fullmatch(n))]
    if len(names) <= MOST_SPLITS and len(shared) > 1:
        raise InputError(
            f"In {root}, the classes may be {some(names)}, or the folders {some(shared)} in each. "
            "For the first, set `format=folders`. For the second, call the outer folders train, "
            "val and test, or merge them."
        )
