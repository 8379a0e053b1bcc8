"""Adds photos to a data set and corrects its labels, from tables. No photo changes its split."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nin_keras.data.dataset import Dataset, Split, joined
from nin_keras.data.images.index import index_files
from nin_keras.data.images.joining import concatenated
from nin_keras.data.images.storage import Images
from nin_keras.data.layouts import choosing
from nin_keras.data.layouts.classes import answers
from nin_keras.data.layouts.classes.answers import CONFIRMED, SKIPPED, Answer, Answers
from nin_keras.data.layouts.collecting import readers_of_test
from nin_keras.data.layouts.naming import class_key
from nin_keras.data.layouts.source import Reading, Source
from nin_keras.data.splits import compare_classes, fingerprint, reserved_photos
from nin_keras.data.targets import Classes, LabelSets
from nin_keras.data.wording import LeftOut, lines, some
from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.logs import get_logger

log = get_logger(__name__)

CHECKED = "checked"
"""In `Dataset.answers`: a person has confirmed or corrected a label that the photo already had."""
REMEDY = "`more_labels` is a table of paths and labels, such as a labelling page saves."


def read_table(path: str | Path, multi_label: bool) -> Answers:
    """Reads a labelling page's table, or any other file that labels photos."""
    source = Source.open(str(path), Reading(multi_label=multi_label), False, REMEDY)
    if not (file := source.named):
        raise InputError(f"{path} is a folder or an archive. {REMEDY}")
    if answers.holds_answers(file):
        return answers.read_answers(source, file)
    found = choosing.read_labels(source)
    if found.is_of_boxes:
        raise InputError(f"{path} holds boxes. {REMEDY}")
    for doubt in found.doubts:
        log.warning(doubt)
    rows = []
    for each in found.annotations:
        if each.role != "test" and (each.classes or multi_label):
            rows.append(Answer(each.name, each.photo, CONFIRMED, each.classes, each.role))
        else:
            found.leave_out(each.name, "it is a test photo" if each.classes else "it has no label")
    test = readers_of_test(each for each in found.annotations if each.classes or multi_label)
    return Answers(file, rows, multi_label, [*found.unusable, *found.unused], test)


def with_more_labels(dataset: Dataset, tables: Sequence[Answers], adds: bool = True) -> Dataset:
    """Returns the data set with the tables' answers, of which a later one overrides an earlier.

    An answer for a photo of the data replaces its label, and that of its identical copies, or
    removes it. If `adds`, any other photo joins training, unless its first row says validation.
    A test photo never does.
    """
    if not tables:
        return dataset
    if (photos := joined(dataset.train, dataset.validation)) is None:
        raise InputError("The two splits come from different data sets. Drop `more_labels`.")
    images, said, left_out = photos._images, dict[int, Answer](), list[LeftOut]()
    listed = set(images.pixel_hashes().tolist())
    checked = set[int]()
    readers = (read for table in tables for read in table.test_readers)
    dataset = replace(dataset, test_readers=(*dataset.test_readers, *readers))
    tested = {photo for each in reserved_photos(dataset) for photo in each.pixel_hashes().tolist()}
    tested -= listed
    for table in tables:
        images, found, lost = _located(table, images, tested)
        left_out += lost
        earlier = listed | {photo for photo in said if said[photo].kind == CONFIRMED}
        for photo, answer in found:
            if answer.kind == CONFIRMED and not dataset.labels.multi_label:
                answers.require_one_class(answer)
            if answer.kind == CONFIRMED and photo in earlier:
                checked.add(photo)
            if photo not in said or said[photo].kind == SKIPPED:
                said[photo] = answer
            elif answer.kind != SKIPPED:
                said[photo] = answer._replace(role=said[photo].role)
    if left_out:
        log.warning(f"Rows that are left out ({len(left_out):,}):{lines(left_out)}")
    kinds = {photo: each.kind for photo, each in said.items() if each.kind != CONFIRMED}
    kinds = dict.fromkeys(checked, CHECKED) | kinds
    dataset = replace(dataset, left_out=(*dataset.left_out, *left_out), answers=kinds)
    if all(each.kind == SKIPPED for each in said.values()):
        return dataset
    amended = _amended(dataset, images, said, len((photos._images if adds else images).sizes()))
    if new := [name for name in amended.labels.ids if name not in dataset.labels.ids]:
        log.info(f"Classes that the tables add: {some(new, 20)}.")
        compare_classes(amended, str(tables[-1].file))
    return amended


def _located(
    table: Answers, images: Images, tested: set[int]
) -> tuple[Images, list[tuple[int, Answer]], list[LeftOut]]:
    """Returns the images with the table's new ones, each row's pixel hash, and the rows lost."""
    hashes = images.pixel_hashes()
    wanted = {each.photo for each in table.rows}
    named = ((images.name(row), photo) for row, photo in enumerate(hashes.tolist()))
    photos = {name: photo for name, photo in named if name in wanted}
    index = index_files(table.file, sorted(wanted - photos.keys()))
    photos |= zip(index.images.names, index.images.pixel_hashes().tolist(), strict=True)
    confirmed = {each.photo for each in table.rows if each.kind == CONFIRMED}
    lost = [each for each in index.unreadable if each.path in confirmed]
    if lost and confirmed.isdisjoint(photos):
        raise InputError(
            f"None of the photos that {table.file} labels can be read. Put them back, or move "
            f"the table into the folder above them:{lines(lost, 5)}"
        )
    reserved = {name for name in confirmed if photos.get(name) in tested}
    lost += [LeftOut(name, "it is a test photo, or a copy of one") for name in sorted(reserved)]
    confirmed -= reserved
    photos = {name: photo for name, photo in photos.items() if name not in reserved}
    is_new = ~np.isin(index.images.pixel_hashes(), hashes)
    is_new &= np.array([name in confirmed for name in index.images.names], bool)
    if is_new.any():
        images = concatenated(images, index.images.take(np.flatnonzero(is_new)))
    if confirmed:
        log.info(f"Reading {table.file}: labels for {len(confirmed):,} photos.")
    found = [(photos[each.photo], each) for each in table.rows if each.photo in photos]
    return images, found, [*table.left_out, *lost]


def _amended(dataset: Dataset, images: Images, said: dict[int, Answer], first_new: int) -> Dataset:
    """`images` are the data's, and from `first_new` on those that the tables add."""
    hashes, labels = images.pixel_hashes().tolist(), dataset.labels
    given = {photo: each for photo, each in said.items() if each.kind == CONFIRMED}
    usual = _spellings(labels, (name for each in given.values() for name in each.classes))
    answered = {p: tuple(usual[name] for name in each.classes) for p, each in given.items()}
    sides: tuple[dict[int, tuple[str, ...]], ...] = ({}, {})  # each row's classes, by split
    for side, split in zip(sides, (dataset.train, dataset.validation), strict=True):
        for row, classes in zip(split._rows.tolist(), split.truth.classes_of_each(), strict=True):
            if hashes[row] not in said or said[hashes[row]].kind in (CONFIRMED, SKIPPED):
                side[row] = answered.get(hashes[row], tuple(labels.ids[x] for x in classes))
    added = {hashes[row]: row for row in reversed(range(first_new, len(hashes)))}
    trained = {name for classes in sides[0].values() for name in classes}
    for photo in sorted(added.keys() & given.keys(), key=added.__getitem__):
        # A class's first photo is for training, or the class could not be learnt.
        is_scored = given[photo].role == "validation" and trained.issuperset(answered[photo])
        sides[is_scored or not len(dataset.train)][added[photo]] = answered[photo]
        trained.update(answered[photo])
    if len(dataset.validation) and not sides[1]:
        raise InputError("The tables remove every validation photo. Add some to the data.")

    rows, classes_of = ([*sides[0], *sides[1]], [*sides[0].values(), *sides[1].values()])
    present = {name for classes in classes_of for name in classes}
    names = dict(zip(labels.ids, labels.names, strict=True))
    ids = [*filter(present.__contains__, labels.ids), *sorted(present - names.keys())]
    labels = replace(labels, ids=tuple(ids), names=tuple(names.get(each, each) for each in ids))
    truth = (
        LabelSets.from_ids(classes_of, labels)
        if labels.multi_label
        else Classes.from_ids((classes[0] for classes in classes_of), labels)
    )
    everything = Split(images, np.array(rows, np.int64), truth)
    held_out = np.arange(len(rows)) >= len(sides[0])
    content = dataset.fingerprint + fingerprint(everything, labels, held_out) + str(rows)
    used = set(map(images.name, added.values()))
    return replace(
        dataset,
        train=everything.take(np.flatnonzero(~held_out)),
        validation=everything.take(np.flatnonzero(held_out)),
        labels=labels,
        image_size=images.common_size(),
        fingerprint=hashlib.sha256(content.encode()).hexdigest(),
        left_out=tuple(each for each in dataset.left_out if each.path not in used),
        as_listed=dataset.as_listed
        and _amended(replace(dataset.as_listed, answers=dataset.answers), images, said, first_new),
    )


def _spellings(labels: Labels, names: Iterable[str]) -> dict[str, str]:
    """Maps each name to the class that has its id or name, in any case, or else to a new one."""

    def key(name: str) -> str:
        return name if len(name) == 1 else class_key(name)  # "a" and "A" may be two classes

    pairs = [*zip(labels.names, labels.ids, strict=True), *zip(labels.ids, labels.ids, strict=True)]
    usual, ids = {key(name): class_id for name, class_id in pairs}, set(labels.ids)
    return {name: name if name in ids else usual.setdefault(key(name), name) for name in names}
