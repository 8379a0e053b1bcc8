"""Gives each annotation its photo and its split, and each photo one annotation."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

from nin_keras.data.layouts.annotations import Annotation, Labelling
from nin_keras.data.layouts.folder_tree import parent_of
from nin_keras.data.layouts.masks import masks_among
from nin_keras.data.layouts.naming import Role, class_key
from nin_keras.data.layouts.photo_finder import in_path_order, in_walk_order, stem_of
from nin_keras.data.layouts.source import with_suffix
from nin_keras.data.layouts.split_lists import listed_roles
from nin_keras.data.wording import some
from nin_keras.errors import InputError

DECODINGS: tuple[Callable[[str], str], ...] = (str, unquote)
Claims = dict[str, list[tuple[int, Annotation]]]
"""Each photo's annotations, after the position of the name by which they found it."""


def pair(found: Labelling) -> None:
    """Leaves in `found` the annotations to use, in an order that is the same in any copy."""
    source, is_of_boxes = found.source, found.is_of_boxes
    if is_of_boxes and not (source.folders or source.photos):  # annotations/ lies beside images/
        found.source = source = replace(source, root=source.root.parent)
    # A table of classes that is given as the data has no splits but those of its rows.
    has_folders = is_of_boxes or not source.named
    is_unpaired = not all(each.photo for each in found.annotations)
    if is_unpaired:
        if has_folders:
            _take_roles_from_folders(found, [each.file for each in found.annotations])
        claims = _claims(found, anywhere=bool(source.named) or not is_of_boxes)
        found.claimed.update(claims)
        settle = _one_set_of_boxes if is_of_boxes else _one_set_of_classes
        key: Callable[[str], Any] = in_walk_order if is_of_boxes else in_path_order
        order = sorted(claims, key=key)
        found.annotations = [each for photo in order for each in settle(claims[photo], found)]
    roles = found.declared or listed_roles(found.lists, source.finder, "photo", found)
    if found.omits_empty_photos:
        found.annotations += _backgrounds(found, roles)
        found.annotations.sort(key=lambda each: in_walk_order(each.photo))
    for each in found.annotations if roles else ():
        each.role = roles.get(each.photo, None if found.declared else each.role)
    has_roles = roles or (is_of_boxes and any(each.role for each in found.annotations))
    if is_unpaired and has_folders and not has_roles:
        _take_roles_from_folders(found, [each.photo for each in found.annotations])
    for each in found.annotations if is_of_boxes and not roles else ():
        if each.role and source.tree.role(each.photo) not in (None, each.role):
            what = "Paired with a photo in another split's folder"
            found.repaired[what].append(f"{each.name}: {each.photo}")


def _take_roles_from_folders(found: Labelling, paths: Sequence[str | Path]) -> None:
    pairs = list(zip(found.annotations, paths, strict=True))
    roles = [each.role or found.source.tree.role(path) for each, path in pairs]
    # A folder called "train" with nothing to score beside it may hold trains.
    if set(roles) - {"train", None}:
        for each, role in zip(found.annotations, roles, strict=True):
            each.role = role


def _claims(found: Labelling, anywhere: bool) -> Claims:
    groups, claims, absent = defaultdict(list), defaultdict(list), []
    for each in found.annotations:
        groups[each.file.parent if each.has_own_file else each.file].append(each)
    for group in groups.values():
        lost, names = group, max(len(each.photo_names) for each in group)
        for choice, decode in product(range(names), DECODINGS):
            wanted = [(decode(each.photo_names[: choice + 1][-1]), each.role) for each in lost]
            matches = found.source.finder.find(group[0].file, wanted, anywhere)
            # A second try may only find a photo where the first found the others.
            homes = {parent_of(each.photo) for each in group if each.photo}
            tried, lost = lost, []
            for each, name in zip(tried, wanted, strict=True):
                photos = [p for p in matches[name] if not homes or parent_of(p) in homes]
                if len(photos) == 1:
                    each.photo = photos[0]
                    claims[each.photo].append((choice, each))
                elif photos:
                    cause = f"its photo could be any of {some(photos, 3)}: move the others away"
                    found.leave_out(each.name, cause, faulty=True)
                else:
                    lost.append(each)
        is_absent = len(lost) == len(group) and not group[0].has_own_file
        absent += [(each, is_absent) for each in lost]
    is_of_boxes = found.is_of_boxes
    for each, is_absent in absent:
        called = some(list(dict.fromkeys(PureWindowsPath(name).name for name in each.photo_names)))
        # People download the annotations of all of COCO, and the photos of one split.
        if is_absent and claims:
            found.leave_out(each.file, "none of its photos is found")
        elif is_of_boxes or each.classes:
            found.leave_out(each.name, f"there is no photo called {called}", faulty=True)
        else:
            found.leave_out(each.name, f"{each.photo_names[0]!r} has no label")
    found.unused = list(dict.fromkeys(found.unused))
    return claims


def _one_set_of_classes(claims: list[tuple[int, Annotation]], found: Labelling) -> list[Annotation]:
    """Returns a photo's annotation, or one for each split that lists it."""
    first, *others = annotations = [each for _, each in claims]
    for other in others:
        if set(map(class_key, other.classes)) == set(map(class_key, first.classes)):
            if (other.file, other.role) == (first.file, first.role):
                found.repaired["Listed twice, and counted once"].append(other.name)
        elif first.classes and other.classes and not found.source.reading.multi_label:
            remedy = "Keep one, or set `multi_label=true` if it has both."
            if other.file != first.file:
                remedy = "Give one of the files as `data`, or move the other away."
            raise InputError(
                f"{first.photo} is {some(first.classes)} in {first.name}, and "
                f"{some(other.classes)} in {other.name}. {remedy}"
            )
    classes = tuple(dict.fromkeys(name for each in annotations for name in each.classes))
    # The tables of single splits may have been cut from a whole one.
    kept = list({each.role: each for each in annotations if each.role}.values()) or [first]
    for each in kept:
        each.classes = classes if found.source.reading.multi_label else first.classes or classes
    return kept


def _one_set_of_boxes(claims: list[tuple[int, Annotation]], found: Labelling) -> list[Annotation]:
    """Returns the strongest claim. Of equals that agree, one that keeps it out of training."""

    def is_in_place(each: Annotation) -> bool:
        return each.has_own_file and parent_of(each.photo_names[0]) == parent_of(each.photo)

    def strength(choice: int, each: Annotation) -> tuple[int, ...]:
        # A file of one split outranks the whole file that it was cut from.
        shared = os.path.commonpath([each.photo, each.file])
        return -choice, is_in_place(each), each.role is not None, len(shared)

    if len(claims) == 1:
        return [claims[0][1]]
    best = max(strength(*claim) for claim in claims)
    tied = [each for choice, each in claims if strength(choice, each) == best]
    winner = max(tied, key=lambda each: each.role not in ("train", None))
    rival = next((each for each in tied if not _agree(winner, each)), None)
    for _, each in claims:
        if rival or not _agree(winner, each):
            other = rival if rival and each is winner else winner
            is_aside = (winner.role and not each.role) or is_in_place(winner) > is_in_place(each)
            is_faulty = bool(rival or not is_aside)
            found.leave_out(each.name, f"{other.name} also describes {each.photo}", is_faulty)
    return [] if rival else [winner]


def _agree(a: Annotation, b: Annotation) -> bool:
    first, second = (sorted(box[:2] for box in each.boxes) for each in (a, b))
    return len(first) == len(second) and all(
        one[0] == other[0] and math.dist(one[1], other[1]) <= 2 * (max(one[1]) > 2) + 0.002
        for one, other in zip(first, second, strict=True)
    )


def _backgrounds(found: Labelling, roles: dict[str, Role]) -> list[Annotation]:
    """Returns an empty annotation for each photo with no label file, unless its split has none."""
    source, annotations = found.source, found.annotations
    by_folder = {parent_of(each.photo): each.role for each in annotations}
    labelled = {roles[each.photo] for each in annotations if each.photo in roles}
    # Such a photo has labels, though they are faulty, in another format or given to its twin.
    unread = set(with_suffix(source.files, ".txt", ".xml", ".json")) - {a.file for a in annotations}
    stems = {stem_of(file.stem) for file in unread}
    twins = {photo.rpartition(".")[0] for photo in found.claimed}
    masks, empty = set(masks_among(source.photos, str(source.root))), []
    for photo in source.photos:
        is_in_use = parent_of(photo) in by_folder or roles.get(photo) in labelled
        is_free = not (photo.rpartition(".")[0] in twins or photo in masks)
        if is_in_use and is_free and stem_of(photo) not in stems:
            role = by_folder.get(parent_of(photo))
            empty.append(Annotation(Path(photo), (), role=role, photo=photo))
            found.repaired["Photos without a label file, used as background"].append(photo)
    return empty
