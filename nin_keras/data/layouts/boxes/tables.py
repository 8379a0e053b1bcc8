"""A CSV file with a row for each box."""

import re
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

from nin_keras.data.layouts import headings
from nin_keras.data.layouts.boxes.annotations import Annotation, Box, Labelling, number
from nin_keras.data.layouts.boxes.contents import Contents, may_hold_a_split
from nin_keras.data.layouts.boxes.coordinates import about_centre
from nin_keras.data.layouts.image_files import has_picture_suffix
from nin_keras.data.layouts.naming import Role, role_in
from nin_keras.data.layouts.spreadsheets import CSV_SUFFIXES, FORMULA_ERROR, Row, Table
from nin_keras.data.wording import some
from nin_keras.errors import InputError
from nin_keras.files import UnreadableError
from nin_keras.logs import get_logger

log = get_logger(__name__)

Form = Callable[[float, float, float, float], tuple[float, ...]]

LEFT, TOP = "xmin x1 left bboxx", "ymin y1 top bboxy"
WIDTH, HEIGHT = "bboxwidth boxwidth bboxw boxw w width", "bboxheight boxheight bboxh boxh h height"
X, Y = "xcenter xcentre centerx centrex cx xc", "ycenter ycentre centery centrey cy yc"
# The headings of each way to write a box. A bare x and y may be a corner or the centre.
FORMS: dict[tuple[str, ...], Form] = {
    (LEFT, TOP, "xmax x2 right", "ymax y2 bottom"): lambda *corners: corners,
    (LEFT, TOP, WIDTH, HEIGHT): lambda x, y, width, height: (x, y, x + width, y + height),
    (X, Y, WIDTH, HEIGHT): about_centre,
}
OTHER_COLUMNS = {
    "path": headings.BOX_PATH,
    "class": headings.BOX_LABEL,
    "split": headings.SPLIT,
    "score": headings.SCORE,
    "width": ("imagewidth", "imgwidth", "width"),
    "height": ("imageheight", "imgheight", "height"),
    "difficult": ("difficult",),
    "crowd": ("iscrowd", "isgroupof"),
}
ONLY_CLASS = "object"
NUMBER = re.compile(r"-?\d+(([.,])\d+)?")
THOUSANDS = re.compile(r"[1-9]([.,])\d{3}")
REMEDY = (
    "name its columns filename, class, and either xmin, ymin, xmax, ymax, "
    "or xmin, ymin, w, h, or x_center, y_center, w, h"
)


class Columns(NamedTuple):
    box: Sequence[int]
    form: Form
    others: dict[str, int]

    def cells(self, row: Row, *names: str) -> list[str]:
        return [row.cell(self.others.get(name)) for name in names]


def read_tables(source: Contents, found: Labelling) -> None:
    found.lists = source.with_suffix(".txt")
    for file in source.with_suffix(*CSV_SUFFIXES):
        try:
            table, columns = _with_columns(Table.read(file), bool(source.named))
        except (UnreadableError, InputError) as error:
            if isinstance(error, InputError) and (source.named or may_hold_a_split(file)):
                raise
            found.leave_out(file, error)
            continue
        if unused := table.unused({*columns.box, *columns.others.values()}):
            log.info(f"Columns of {file} that are not used: {some(unused)}.")
        _read(table, columns, found)


def _with_columns(whole: Table, is_named: bool) -> tuple[Table, Columns]:
    """Returns the table below its header, and what its columns hold."""
    for table, (sides, form) in product(map(whole.below, whole.opening), FORMS.items()):
        box = [column for side in sides for column in table.find(side.split())[:1]]
        if len(box) < 4:
            continue
        free = [column for column in range(len(table.header)) if column not in box]
        pictures = [c for c in free if any(has_picture_suffix(r.cell(c)) for r in table.opening)]
        named = {key: [c for c in table.find(v) if c in free] for key, v in OTHER_COLUMNS.items()}
        others = {key: columns[0] for key, columns in named.items() if columns}
        if pictures:  # of image_id and file_name, the path is the one with the names of photos
            path = next((c for c in named["path"] if c in pictures), pictures[0])
            others = {key: c for key, c in others.items() if c != path} | {"path": path}
        if "score" in others and not is_named:
            raise UnreadableError("it has scores, as predictions do. To use it, give it as `data`")
        unknown = table.unused({*box, *pictures, *named["path"], *others.values()})
        if "path" not in others or ("class" not in others and unknown):
            raise UnreadableError(f"its columns are {some(table.header, 10)}: {REMEDY}")
        return table, Columns(box, form, others)
    return whole, _without_header(whole.opening)


def _without_header(opening: list[Row]) -> Columns:
    """Finds a path, then four corners with a class before or after them, as RetinaNet has."""
    rows = [row.cells for row in opening if len(row.cells) > 1]
    for label, box in ((5, range(1, 5)), (1, range(2, 6))):
        if rows and all(_fits(cells, box) for cells in rows):
            return Columns(box, lambda *corners: corners, {"path": 0, "class": label})
    found = f"it starts with {some(rows[0], 10)}" if rows else "it has no columns"
    raise UnreadableError(f"{found}. If it lists boxes, {REMEDY}")


def _fits(cells: list[str], box: range) -> bool:
    if len(cells) != 6 or [*filter(NUMBER.fullmatch, cells[1:])] != [cells[c] for c in box]:
        return False
    left, top, right, bottom = (number(cells[column], "box") for column in box)
    return left <= right and top <= bottom


def _read(table: Table, columns: Columns, found: Labelling) -> None:
    photos: dict[tuple[str, Role | None], Annotation] = {}
    faulty, others, own_role = set(), columns.others, role_in(table.path.name)
    numeric = [*columns.box, *(others[key] for key in ("width", "height") if key in others)]
    # "1,400" is a decimal only if other numbers show that mark to be the point.
    cells = (row.cell(column) for row in table.opening for column in numeric)
    points = {m[2] for c in cells if (m := NUMBER.fullmatch(c)) and not THOUSANDS.fullmatch(c)}
    for row in table.checked_body([others[key] for key in ("path", "class") if key in others]):
        for column in numeric:
            if (mark := THOUSANDS.fullmatch(row.cell(column))) and mark[1] not in points:
                raise InputError(
                    f"{table.place(row)}, has {mark[0]!r}, which may be thousands or a decimal. "
                    "Save it with no thousands separator, and one or two decimals at most."
                )
        photo, width, height = columns.cells(row, "path", "width", "height")
        if not photo:
            raise InputError(f"{table.place(row)}, names no photo. Write one in every row.")
        role = table.role(row, others.get("split")) or own_role
        if (key := (photo, role)) not in photos:
            photos[key] = Annotation(table.path, (photo,), (width, height), [], role)
        try:
            photos[key].add(_boxes(row, columns))
        except UnreadableError as error:
            if key not in faulty:
                found.leave_out(table.place(row), error, faulty=True)
            faulty.add(key)
    found.annotations += [annotation for key, annotation in photos.items() if key not in faulty]


def _boxes(row: Row, columns: Columns) -> list[Box]:
    """Returns a row's box, or none if it has only a path, which marks an empty photo."""
    name, difficult, crowd = columns.cells(row, "class", "difficult", "crowd")
    cells = [row.cell(column) for column in columns.box]
    if not name and not any(cells):
        return []
    if FORMULA_ERROR.fullmatch(name):
        raise UnreadableError(f"its class is the spreadsheet's error {name}")
    # One empty cell makes pandas write a column of whole numbers as 1.0 and 2.0.
    name = re.sub(r"^(\d+)\.0$", r"\1", name) if "class" in columns.others else ONLY_CLASS
    corners = columns.form(*(number(cell or None, "box") for cell in cells))
    return [Box.parse(name, corners, difficult, crowd)]
