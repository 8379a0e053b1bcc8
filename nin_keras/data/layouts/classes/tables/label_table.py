"""A table that lists photos with their classes."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

from nin_keras.data.layouts import headings
from nin_keras.data.layouts.classes.label_lists import labels_in
from nin_keras.data.layouts.classes.listing import Listing, Source
from nin_keras.data.layouts.classes.tables import columns
from nin_keras.data.layouts.classes.tables.photo_finder import PhotoFinder
from nin_keras.data.layouts.classes.tables.typed_labels import class_ids
from nin_keras.data.layouts.image_files import has_picture_suffix
from nin_keras.data.layouts.naming import Role, as_text, held_out_role
from nin_keras.data.layouts.spreadsheets import FORMULA_ERROR, Row, Table
from nin_keras.data.splits import Collection
from nin_keras.data.wording import LeftOut, lines
from nin_keras.errors import InputError
from nin_keras.logs import get_logger

log = get_logger(__name__)

# Each photo's label, by its path and by the split that its row names, if any.
TableLabels = dict[tuple[str, Role | None], str]


def read_table(source: Source) -> Collection:
    file = source.path
    labels, unlabelled = read_labels(source, PhotoFinder(file.parent), allow_scores=True)
    roles = {role or "train" for _, role in labels}
    if {"validation", "test"} <= roles:
        log.info(f"The test rows of {file} are not used, since it has a validation split.")
    scored, classes = held_out_role(roles), class_ids(labels.values(), file)
    listing = Listing(unlabelled=unlabelled)
    for path, role in sorted(labels, key=lambda key: folder_order(key[0])):
        if role in (None, "train", scored):
            listing.add(path, classes[labels[path, role]], role == scored)
    return listing.collect(file)


def folder_order(path: str) -> str:
    """Returns a key that sorts photos as folders do, so that the rows' order changes nothing."""
    return as_text(path).replace(os.sep, "\0")


def read_labels(
    source: Source, finder: PhotoFinder, role: Role | None = None, allow_scores: bool = False
) -> tuple[TableLabels, list[LeftOut]]:
    """Reads a table. Its `role` tells between photos of the same name in several splits."""
    file, label_column = source
    table = Table.read(file)
    is_photo = _test_for_photos(table.opening, finder)
    table = columns.with_header(table, is_photo)
    path = columns.path_column(table, is_photo)
    names = [name for row in table.opening if (name := row.cell(path))]
    are_paths = any(_is_file(finder.follow(file, name)) for name in names)
    foreign_folders = None if are_paths else finder.foreign_folders(names)
    if names and not are_paths and foreign_folders is None:
        raise columns.NoPhotosError(
            f"None of the listed images exists, such as {finder.follow(file, names[0])}. Put "
            f"{file.name} beside them, or give a folder that holds both it and them as the data."
        )
    label_columns, split_column = columns.other_columns(table, path, label_column)
    has_scores = any(headings.heading(cell) in headings.SCORE for cell in table.header)
    if has_scores and len(label_columns) == 1 and not (label_column or allow_scores):
        raise InputError(
            f"{file} has scores, as predictions do. To use it, name its column of labels with "
            "`label_column`, or give it as the data."
        )

    cells = {as_text(columns.label_in(table, row, label_columns)) for row in table.body()}
    lists = labels_in(cells, None, file)
    is_multi_label = any(len(each) > 1 for each in lists.values())
    labels: TableLabels = {}
    unlabelled, repeats = [], []
    first_lines: dict[tuple[str, Role | None], int] = {}
    for row in table.checked_body((path, *label_columns)):
        name, label = row.cell(path), as_text(columns.label_in(table, row, label_columns))
        if not (name and (label or is_multi_label)) or FORMULA_ERROR.fullmatch(label):
            cause = f"{name or label or row.cells[-1]!r} has no {'label' if name else 'path'}"
            unlabelled.append(LeftOut(table.place(row), cause))
            continue
        label = "\n".join(lists[label])
        split = table.role(row, split_column)
        if foreign_folders is None:
            key = finder.follow(file, name), split
        else:
            key = finder.search(file, name, foreign_folders, split or role), split
        earlier, line = labels.setdefault(key, label), first_lines.setdefault(key, row.line)
        if earlier != label:
            raise InputError(
                f"{file} labels {name} as {earlier!r} on line {line} and as {label!r} on line "
                f"{row.line}. Keep one class for each image.{columns.hint_of_boxes(table)}"
            )
        if line != row.line:
            repeats.append(f"line {row.line}: {name}")
    if not labels:
        raise InputError(f"{file} lists no image with a label. Add a row for each image.")
    if repeats:
        log.warning(f"{file} repeats images, and each counts once:{lines(repeats, 5)}")
    return labels, unlabelled


def _is_file(path: str) -> bool:
    return os.path.lexists(path) and not Path(path).is_dir()


def _test_for_photos(opening: list[Row], finder: PhotoFinder) -> Callable[[str], bool]:
    """Returns whether a cell names a photo: by its suffix or, among bare ids, by matching one."""
    named = {cell for row in opening for cell in row.cells if has_picture_suffix(cell)}
    # Beside an id there may be the address that its photo was downloaded from.
    if any("://" not in cell for cell in named):
        return has_picture_suffix
    return cache(lambda cell: finder.foreign_folders([cell]) is not None)
