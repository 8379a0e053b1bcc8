"""A CSV file with a row for each box."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nin_keras.data.layouts import headings
from nin_keras.data.layouts.annotations import AGREEMENT, Annotation, Labelling, StrayTableError
from nin_keras.data.layouts.boxes import table_columns
from nin_keras.data.layouts.boxes.table_columns import CHOOSE, NUMBER, BoxColumns
from nin_keras.data.layouts.image_files import has_picture_suffix
from nin_keras.data.layouts.naming import Role, is_named_as_labels, role_in
from nin_keras.data.layouts.source import CSV_SUFFIXES, Source, with_suffix
from nin_keras.data.layouts.split_columns import SplitColumns
from nin_keras.data.layouts.split_lists import split_lists
from nin_keras.data.layouts.spreadsheets import FORMULA_ERROR, ZERO, Row, Table
from nin_keras.data.layouts.values import Box, to_corners
from nin_keras.data.wording import some
from nin_keras.errors import InputError
from nin_keras.files import UnreadableError

OTHER_COLUMNS = {
    "path": headings.BOX_PATH,
    "class": headings.BOX_LABEL,
    "width": ("imagewidth", "imgwidth", "width"),
    "height": ("imageheight", "imgheight", "height"),
    "difficult": ("difficult",),
    "crowd": ("iscrowd", "isgroupof"),
}
ONLY_CLASS = "object"
THOUSANDS = re.compile(r"[1-9]([.,])\d{3}")
REMEDY = (
    "name its columns filename, class, and either xmin, ymin, xmax, ymax, "
    "or xmin, ymin, w, h, or x_center, y_center, w, h"
)


def recognise(source: Source, files: list[Path]) -> list[Path]:
    def has_boxes(file: Path) -> bool:
        try:
            return _with_boxes(Table.read(file)) is not None
        except InputError:
            return False

    tables = with_suffix(files, *CSV_SUFFIXES)
    return tables if source.wants_boxes else list(filter(has_boxes, tables))


def read(files: list[Path], found: Labelling) -> None:
    found.lists = split_lists(found.source.files)
    for file in files:
        try:
            if not (headed := _with_boxes(whole := Table.read(file))):
                start = some(next((row.cells for row in whole.opening if row.cells[1:]), []), 10)
                raise StrayTableError(f"{file} starts with {start}. If it lists boxes, {REMEDY}.")
        except InputError as error:
            if is_named_as_labels(file) and not isinstance(error, StrayTableError):
                raise
            found.fail(file, None, error)
            continue
        if headed[0].has_scores():
            if not found.source.named:
                cause = f"{file} has scores, as predictions do. To use it, give it as `data`."
                found.fail(file, None, InputError(cause))
                continue
            found.doubts.append(f"{file} holds a model's guesses, so {AGREEMENT}.")
        _read(*headed, found)


def _with_boxes(whole: Table) -> tuple[Table, BoxColumns, dict[str, int]] | None:
    """Returns the table below its header, its box, and its other columns by what they hold."""
    for table in map(whole.below, whole.opening):
        if box := table_columns.box_columns(table):
            table.find(map(headings.heading, map(table.name, box.columns)))  # refuses repeats
            return table, box, {}
    if found := table_columns.without_header(whole):
        return whole, found[0], {"path": 0, "class": found[1]}
    return None


def _other_columns(table: Table, box: BoxColumns, wanted: str | None) -> dict[str, int]:
    free = [column for column in range(len(table.header)) if column not in box.columns]
    pictures = [c for c in free if any(has_picture_suffix(row.cell(c)) for row in table.opening)]
    names = OTHER_COLUMNS | ({"class": (headings.heading(wanted),)} if wanted else {})
    named = {key: [c for c in table.find(names[key]) if c in free] for key in names}
    others = {key: columns[0] for key, columns in named.items() if columns}
    if pictures:  # of image_id and file_name, the path is the one with the names of photos
        path = next((c for c in named["path"] if c in pictures), pictures[0])
        others = {key: c for key, c in others.items() if c != path} | {"path": path}
    known = [*box.columns, *pictures, *named["path"], *others.values(), *table.find(headings.SCORE)]
    unknown = table.unused([*known, *SplitColumns.of(table, known).columns])
    if "path" not in others:
        raise InputError(f"{table.path} has the columns {some(table.header, 10)}: {REMEDY}.")
    if "class" not in others and (unknown or wanted):
        raise InputError(
            f"It is not clear which column of {table.path} has the classes: {some(unknown, 10)}. "
            f"Name it, as in `label_column={next(iter(unknown), 'class')}`, or if all the boxes "
            'are of one class, add a column "class".'
        )
    return others


def _read(table: Table, box: BoxColumns, others: dict[str, int], found: Labelling) -> None:
    reading, own_role = found.source.reading, role_in(table.path.name)
    others = others or _other_columns(table, box, reading.label_column)
    used = [*box.columns, *others.values()]
    splits = SplitColumns.of(table, used)
    spare = [column for column in range(len(table.header)) if column not in used]
    table_columns.refuse_photos_size(table, box, others["path"], spare)
    for column in table.find(("angle", "rotation", "theta")) if box.form != "polygon" else ():
        if any(not ZERO.fullmatch(row.cell(column)) for row in table.body()):
            raise InputError(
                f"The column {table.name(column)!r} of {table.path} may turn the boxes. Remove it, "
                "and if it does, write their four corners as x1, y1 to x4, y4 in their place."
            )
    # The flag also corrects headings that mislead, as bbox_x for the centre.
    if not (form := (len(box.columns) <= 4 and reading.box_format) or box.form):
        names = some([*map(table.name, box.columns)])
        raise InputError(
            f"The columns {names} of {table.path} can be read in several ways. {CHOOSE}"
        )
    described = {key: [column] for key, column in others.items()}
    described |= {f"box as {form}": list(box.columns), "split": splits.columns}
    found.notes.append(table.describe(**described))
    numeric = [*box.columns, *(others[key] for key in ("width", "height") if key in others)]
    # "1,400" is a decimal only if other numbers show that mark to be the point.
    cells = (row.cell(column) for row in table.body() for column in numeric)
    points = {m[2] for c in cells if (m := NUMBER.fullmatch(c)) and not THOUSANDS.fullmatch(c)}
    photos: dict[tuple[str, Role | None], list[Row]] = defaultdict(list)
    for row in table.checked_body([others[key] for key in ("path", "class") if key in others]):
        for column in numeric:
            if (mark := THOUSANDS.fullmatch(row.cell(column))) and mark[1] not in points:
                raise InputError(
                    f"{table.place(row)}, has {mark[0]!r}, which may be thousands or a decimal. "
                    "Save it with no thousands separator, and one or two decimals at most."
                )
        if not (photo := row.cell(others["path"])):
            raise InputError(f"{table.place(row)}, names no photo. Write one in every row.")
        photos[photo, splits.role(row) or own_role].append(row)
    for (photo, role), rows in photos.items():
        size, boxes = (rows[0].cell(others.get("width")), rows[0].cell(others.get("height"))), []
        try:
            for row in rows:
                boxes += _boxes(row, box.columns, form, others)
            found.annotations.append(Annotation(table.path, (photo,), size, boxes, role))
        except UnreadableError as error:
            found.leave_out(table.place(row), error, faulty=True)


def _boxes(row: Row, columns: Sequence[int], form: str, others: dict[str, int]) -> list[Box]:
    """Returns a row's box, or none if it has only a path, which marks an empty photo."""
    name, difficult, crowd = (row.cell(others.get(key)) for key in ("class", "difficult", "crowd"))
    cells = [row.cell(column) for column in columns]
    if not name and not any(cells):
        return []
    if len(cells) == 1 and len(cells := re.findall(r"[^\s,;()\[\]]+", cells[0])) != 4:
        raise UnreadableError("its bbox is not four numbers")
    if FORMULA_ERROR.fullmatch(name):
        raise UnreadableError(f"its class is the spreadsheet's error {name}")
    # One empty cell makes pandas write a column of whole numbers as 1.0 and 2.0.
    name = re.sub(r"^(\d+)\.0$", r"\1", name) if "class" in others else ONLY_CLASS
    corners = to_corners(form, (cell or None for cell in cells))
    return [Box.parse(name, corners, difficult, crowd)]
