"""A table that lists photos with their classes."""

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from nin_keras.data.dataset import LeftOut
from nin_keras.data.sources.csv import json_lines
from nin_keras.data.sources.csv.columns import (
    ID_HEADINGS,
    ONE,
    PATH_HEADINGS,
    SCORE_HEADINGS,
    ZERO,
    Columns,
    Header,
    NoPhotosError,
    find_header,
    other_columns,
    path_column,
)
from nin_keras.data.sources.csv.photo_finder import PhotoFinder
from nin_keras.data.sources.csv.spreadsheets import (
    OPENING_ROWS,
    Row,
    heading,
    read_rows,
    require_plain_text,
)
from nin_keras.data.sources.csv.typed_labels import FORMULA_ERROR, class_ids
from nin_keras.data.sources.image_files import has_picture_suffix
from nin_keras.data.sources.listing import Listing
from nin_keras.data.sources.naming import Role, as_text, held_out_role, role_of
from nin_keras.data.splits import Collection
from nin_keras.data.wording import lines
from nin_keras.errors import InputError
from nin_keras.logs import get_logger

log = get_logger(__name__)


@dataclass
class Table:
    """The label of each photo, by its path and by the split that its row names, if any."""

    labels: dict[tuple[str, Role | None], str] = field(default_factory=dict)
    unlabelled: list[LeftOut] = field(default_factory=list)
    has_scores: bool = False


def read_table(file: Path, label_column: str | None = None) -> Collection:
    table = read_labels(file, PhotoFinder(file.parent), label_column)
    roles = {role or "train" for _, role in table.labels}
    if {"validation", "test"} <= roles:
        log.info(f"The test rows of {file} are not used, since it has a validation split.")
    scored, classes = held_out_role(roles), class_ids(table.labels.values(), file)
    listing = Listing(unlabelled=table.unlabelled)
    for path, role in sorted(table.labels, key=lambda key: folder_order(key[0])):
        if role in (None, "train", scored):
            listing.add(path, classes[table.labels[path, role]], role == scored)
    return listing.collect(file)


def folder_order(path: str) -> str:
    """Photos are sorted as folders are, so that sorting the spreadsheet changes nothing."""
    return as_text(path).replace(os.sep, "\0")


def read_labels(
    file: Path, finder: PhotoFinder, label_column: str | None, role: Role | None = None
) -> Table:
    """`role` tells between photos of the same name in several splits."""
    opening = list(itertools.islice(_rows(file), OPENING_ROWS))
    is_photo = _test_for_photos(file, opening, finder)
    header = find_header(file, opening, is_photo)
    path = path_column(header, is_photo)
    names = [name for row in header.body if (name := row.cell(path))]
    are_paths = any(_is_file(finder.follow(file, name)) for name in names)
    foreign_folders = None if are_paths else finder.foreign_folders(names)
    if names and not are_paths and foreign_folders is None:
        raise NoPhotosError(
            f"None of the listed images exists, such as {finder.follow(file, names[0])}. Put "
            f"{file.name} beside them, or give a folder that holds both it and them as the data."
        )
    columns = other_columns(header, path, _body(header), label_column)
    used = (path, *columns.labels)
    # With no header, a row that is longer than others has a delimiter inside a cell.
    lengths = [len(row.cells) for row in header.body if len(row.cells) > max(used)]
    width = max(len(header.cells) or min(lengths, default=0), max(used) + 1)

    has_scores = any(heading(cell) in SCORE_HEADINGS for cell in header.cells)
    table, repeats = Table(has_scores=has_scores and len(columns.labels) == 1), []
    first_lines: dict[tuple[str, Role | None], int] = {}
    for row in _body(header):
        _require_tidy(file, row, used, width)
        name, label = row.cell(path), as_text(_label(header, row, columns))
        if not (name and label) or FORMULA_ERROR.fullmatch(label):
            cause = f"{name or label or row.cells[-1]!r} has no {'label' if name else 'path'}"
            table.unlabelled.append(LeftOut(f"{file}, line {row.line}", cause))
            continue
        split = _role(header, row, columns)
        if foreign_folders is None:
            key = finder.follow(file, name), split
        else:
            key = finder.search(file, name, foreign_folders, split or role), split
        earlier, line = table.labels.setdefault(key, label), first_lines.setdefault(key, row.line)
        if earlier != label:
            raise InputError(
                f"{file} labels {name} as {earlier!r} on line {line} and as {label!r} on line "
                f"{row.line}. Keep one class for each image.{header.hint_of_boxes()}"
            )
        if line != row.line:
            repeats.append(f"line {row.line}: {name}")
    if not table.labels:
        raise InputError(f"{file} lists no image with a label. Add a row for each image.")
    if repeats:
        log.warning(f"{file} repeats images, and each counts once:{lines(repeats, 5)}")
    return table


def _is_file(path: str) -> bool:
    return os.path.lexists(path) and not Path(path).is_dir()


def _rows(file: Path) -> Iterator[Row]:
    if file.suffix.lower() in json_lines.SUFFIXES:
        return json_lines.read_json_lines(file)
    headings = (*PATH_HEADINGS, *ID_HEADINGS)
    return read_rows(file, lambda cell: has_picture_suffix(cell) or heading(cell) in headings)


def _test_for_photos(file: Path, opening: list[Row], finder: PhotoFinder) -> Callable[[str], bool]:
    """A cell names a photo by its suffix or, in a table of bare ids, by matching one."""
    named = {cell for row in opening for cell in row.cells if has_picture_suffix(cell)}
    # Beside an id there may be the address that its photo was downloaded from.
    if any("://" not in cell for cell in named):
        return has_picture_suffix
    return cache(lambda cell: finder.foreign_folders([cell]) is not None)


def _body(header: Header) -> Iterator[Row]:
    headings = list(map(heading, header.cells))
    for row in _rows(header.table):
        # Joining two files repeats the header.
        is_header = len(row.cells) == len(headings) and all(
            heading(cell) == text for cell, text in zip(row.cells, headings, strict=True)
        )
        if row.line >= header.body[0].line and not is_header:
            yield row


def _require_tidy(file: Path, row: Row, used: tuple[int, ...], width: int) -> None:
    if len(row.cells) > width:
        raise InputError(
            f"{file}, line {row.line}, has {len(row.cells)} cells where {width} are "
            "expected. Name every column, and put quotation marks around a path or label that "
            "holds the delimiter."
        )
    require_plain_text(file, row, used)


def _label(header: Header, row: Row, columns: Columns) -> str:
    if len(columns.labels) == 1:
        return row.cell(columns.labels[0])
    marked = [column for column in columns.labels if not ZERO.fullmatch(row.cell(column))]
    if odd := [column for column in marked if not ONE.fullmatch(row.cell(column))]:
        raise InputError(
            f"{header.table}, line {row.line}, has {row.cell(odd[0])!r} in its column "
            f"{header.name(odd[0])!r}. Write 0 or 1."
        )
    # Roboflow has a column for the photos that nobody labelled.
    return ",".join(name for name in map(header.name, marked) if name != "Unlabeled")


def _role(header: Header, row: Row, columns: Columns) -> Role | None:
    if columns.split is None:
        return None
    if role := role_of(row.cell(columns.split)):
        return role
    raise InputError(
        f"{header.table}, line {row.line}, has {row.cell(columns.split)!r} in its column "
        f"{header.name(columns.split)!r}. Write train, val or test, or rename the column."
    )
