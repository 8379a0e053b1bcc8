"""Which columns of a table hold the paths, the labels and the splits."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from nin_keras.data.layouts import headings
from nin_keras.data.layouts.classes.listing import DETECTOR
from nin_keras.data.layouts.headings import heading
from nin_keras.data.layouts.image_files import has_picture_suffix
from nin_keras.data.layouts.naming import role_of
from nin_keras.data.layouts.spreadsheets import Row, Table
from nin_keras.data.wording import some
from nin_keras.errors import InputError
from nin_keras.logs import get_logger

log = get_logger(__name__)

KNOWN_HEADINGS = {*headings.CLASS_PATH, *headings.LABEL}
ONE = re.compile(r"1([.,]0*)?(e\+?0+)?|true", re.IGNORECASE)
ZERO = re.compile(r"0([.,]0*)?(e\+?0+)?|false|", re.IGNORECASE)
FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
# A column with more different values than this names or describes the photos.
MAX_CLASSES_PER_PHOTO = 0.9


class NoPhotosError(InputError):
    """The table is about something else, or its photos are missing."""


def hint_of_boxes(table: Table) -> str:
    return f" {DETECTOR}" if {"xmin", "x1", "bbox"} & set(map(heading, table.header)) else ""


def with_header(table: Table, is_photo: Callable[[str], bool]) -> Table:
    """Returns the table below its header, or below its title if it has no header."""
    opening = table.opening
    photos = (row for row in opening if any(map(is_photo, row.cells)))
    # A 0/1 column may be headed by a number, and so may a photo.
    first = next((row for row in photos if not _is_header(row)), None)
    above = [row for row in opening if first is None or row.line < first.line]
    candidates = [row for row in above if sum(map(bool, row.cells)) > 1]
    if named := [row for row in candidates if KNOWN_HEADINGS & set(map(heading, row.cells))]:
        return table.below(named[-1])
    body = [row for row in opening if first is None or row.line >= first.line]
    # A header in another language is the row just above the images. Unlike the row of a missing
    # photo, it has no value in common with them.
    values = {cell for row in body for cell in enumerate(row.cells)}
    while first and candidates and not any(map(has_picture_suffix, first.cells)):
        cells = candidates[-1].cells
        if cells in (row.cells for row in body) or values.isdisjoint(enumerate(cells)):
            break
        body.insert(0, candidates.pop())
    return replace(table, opening=body, header=candidates[-1].cells if first and candidates else [])


def path_column(table: Table, is_photo: Callable[[str], bool]) -> int:
    if not table.opening:
        raise NoPhotosError(f"{table.path} lists no images. Add a row of path and label for each.")
    photos = {c: sum(map(is_photo, cells)) for c, cells in _values(table.opening).items()}
    named, most = table.find(headings.CLASS_PATH), max(photos.values(), default=0)
    found = [column for column, count in photos.items() if count == most > 0]
    # pandas writes its row numbers under no heading, and they may be numbers of photos too.
    found = [column for column in found if any(table.header[column : column + 1])] or found
    found = [column for column in named if photos.get(column)][:1] or found or named[:1]
    if len(found) != 1:
        raise (InputError if found else NoPhotosError)(
            f"It is not clear which column of {table.path} has the paths. Start it with a row "
            'that names the columns "path" and "label", and keep it beside its photos.'
        )
    return found[0]


def other_columns(table: Table, path: int, wanted: str | None) -> tuple[list[int], int | None]:
    """Returns the column of labels, or a 0/1 column for each class, and any column of splits."""
    split = next(iter(table.find((*headings.SPLIT, "dataset"))), None)
    opening = _values(table.opening)
    in_splits = [c for c, cells in opening.items() if c != path and all(map(role_of, cells))]
    # HAM10000's "dataset" is the clinic that a photo came from.
    if split is not None and heading(table.name(split)) == "dataset":
        split = split if any(map(role_of, opening.get(split, ()))) else None
    labels = [] if wanted else table.find(headings.LABEL)[:1]
    if not labels:
        values = _values(table.body())  # all of it, since a table may be sorted by class
        labels = _wanted(table, wanted, values) if wanted else []
        split = None if split in labels else split
        free = {c: cells for c, cells in values.items() if c not in (path, split, *labels)}
        found = [c for c, cells in free.items() if len(cells) > 1 and all(map(role_of, cells))]
        if split is None and found and (labels or len(free) > 1):
            del free[split := found[0]]
        labels = labels or _by_contents(table, free, len(values.get(path, ())))
    elif split is None and (found := [c for c in in_splits if c not in labels]):
        log.warning(
            f"The column {table.name(found[0])!r} of {table.path} looks like the splits, and is "
            f"not used. To use it, add `label_column={table.name(labels[0])}`."
        )
    if unused := table.unused({path, split, *labels}):
        log.info(
            f"The labels of {table.path} are in {some(list(map(table.name, labels)))}, unless "
            f"`label_column` names another column. Not used: {some(unused)}."
        )
    return labels, split


def label_in(table: Table, row: Row, columns: list[int]) -> str:
    if len(columns) == 1:
        return row.cell(columns[0])
    marked = [column for column in columns if not ZERO.fullmatch(row.cell(column))]
    if odd := [column for column in marked if not ONE.fullmatch(row.cell(column))]:
        raise table.wrong_cell(row, odd[0], "Write 0 or 1.")
    # Roboflow has a column for the photos that nobody labelled.
    return ",".join(name for name in map(table.name, marked) if name != "Unlabeled")


def _wanted(table: Table, wanted: str, values: dict[int, set[str]]) -> list[int]:
    names = {column: table.name(column) for column in sorted({*values, *range(len(table.header))})}
    for asked in ([wanted], wanted.split(",")):
        found = [[c for c in names if heading(names[c]) == heading(name)] for name in asked]
        if all(len(columns) == 1 for columns in found):
            return [columns[0] for columns in found]
    raise InputError(
        f"{table.path} has no single column called {wanted!r}. Set `label_column` to one of "
        f"{some(list(names.values()), 20)}."
    )


def _by_contents(table: Table, free: dict[int, set[str]], photos: int) -> list[int]:
    if not free:
        raise InputError(f'{table.path} has no column for the labels. Add one called "label".')
    if len(free) == 1:
        return list(free)
    flags = [c for c in free if _are_flags(free[c])]
    flags = flags if table.header and len(flags) > 1 else []
    likely = [
        column
        for column, cells in free.items()
        if column not in flags
        and 1 < len(cells) <= MAX_CLASSES_PER_PHOTO * photos
        and not any(map(FRACTION.fullmatch, cells))
    ]
    if len(likely) + bool(flags) == 1:
        return likely or flags
    choices = [*map(table.name, likely), ",".join(map(table.name, flags))]
    choices = list(filter(None, choices)) or list(map(table.name, free))
    raise InputError(
        f"It is not clear which column of {table.path} has the labels: {some(choices, 20)}. "
        f"Choose one, as in `label_column={choices[0]}`.{hint_of_boxes(table)}"
    )


def _are_flags(cells: set[str]) -> bool:
    """Returns whether a column holds 0 and 1, and at most one word such as #N/A. 2 is a class."""
    strays = [cell for cell in cells if not (ONE.fullmatch(cell) or ZERO.fullmatch(cell))]
    if len(strays) == 1 < len(cells):
        return not re.fullmatch(r"-?[0-9.]+", strays[0])
    return not strays


def _values(rows: Iterable[Row]) -> dict[int, set[str]]:
    """Returns the different values of each column that has any."""
    values = defaultdict(set)
    for row in rows:
        for column, cell in enumerate(row.cells):
            if cell:
                values[column].add(cell)
    return dict(sorted(values.items()))


def _is_header(row: Row) -> bool:
    return heading(row.cells[0]) in KNOWN_HEADINGS and not any(map(has_picture_suffix, row.cells))
