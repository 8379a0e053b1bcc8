"""A CSV file with a row for each box."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nin_keras.data.dataset import LeftOut
from nin_keras.data.sources.csv.spreadsheets import (
    OPENING_ROWS,
    Row,
    heading,
    read_rows,
    require_plain_text,
)
from nin_keras.data.sources.csv.typed_labels import FORMULA_ERROR
from nin_keras.data.sources.image_files import has_picture_suffix
from nin_keras.data.sources.naming import Role, role_in, role_of
from nin_keras.data.wording import some
from nin_keras.detection.data.annotations import (
    Annotation,
    AnnotationError,
    Box,
    Findings,
    about_centre,
    class_name,
    flag,
    number,
    stated_size,
)
from nin_keras.detection.data.files import may_hold_a_split
from nin_keras.errors import InputError
from nin_keras.logs import get_logger

log = get_logger(__name__)

Corners = Callable[[float, float, float, float], tuple[float, ...]]

LEFT, TOP = "xmin|x1|left|bboxx", "ymin|y1|top|bboxy"
WIDTH, HEIGHT = "b?boxw(idth)?|w|width", "b?boxh(eight)?|h|height"
# The headings of each way to write a box. A bare x and y may be a corner or the centre.
FORMS: dict[tuple[str, ...], Corners] = {
    (LEFT, TOP, "xmax|x2|right", "ymax|y2|bottom"): lambda *corners: corners,
    (LEFT, TOP, WIDTH, HEIGHT): lambda x, y, width, height: (x, y, x + width, y + height),
    ("xcent..|cent..x|cx|xc", "ycent..|cent..y|cy|yc", WIDTH, HEIGHT): about_centre,
}
OTHER_COLUMNS = {
    "path": "path|filepath|imagepath|filename|file|imagename|image|img|photo|imageid|frame",
    "class": "classname|labelname|class|labels?|categoryname|category|name|classid|categoryid",
    "split": "split|set|subset|partition",
    "width": "imagewidth|imgwidth|width",
    "height": "imageheight|imgheight|height",
    "difficult": "difficult",
    "crowd": "iscrowd|isgroupof",
    "score": "score|confidence",
}
ONLY_CLASS = "object"
NUMBER = re.compile(r"-?\d+(([.,])\d+)?")
THOUSANDS = re.compile(r"[1-9]([.,])\d{3}")
REMEDY = (
    "name its columns filename, class, and either xmin, ymin, xmax, ymax, "
    "or xmin, ymin, w, h, or x_center, y_center, w, h"
)


@dataclass(frozen=True)
class Columns:
    box: Sequence[int]
    corners: Corners
    others: dict[str, int]
    header: Row
    width: int

    def cell(self, row: Row, name: str) -> str:
        return row.cell(self.others[name]) if name in self.others else ""


def read_tables(files: Iterable[Path], findings: Findings, named: bool = False) -> list[Annotation]:
    """A detector's answers count as labels only if the user `named` their file."""
    annotations = []
    for file in files:
        try:
            rows = read_rows(file, _is_telling)
            opening = list(itertools.islice(rows, OPENING_ROWS))
            columns = _columns(opening, named)
        except (AnnotationError, InputError) as error:
            if isinstance(error, InputError) and (named or may_hold_a_split(file)):
                raise
            findings.unused.append(LeftOut(str(file), str(error)))
            continue
        used = {*columns.box, *columns.others.values()}
        if unused := [
            text for c, text in enumerate(columns.header.cells) if text and c not in used
        ]:
            log.info(f"Columns of {file} that are not used: {some(unused)}.")
        rows = _without_thousands(file, opening, rows, columns)
        annotations += _annotations(file, rows, columns, findings)
    return annotations


def _without_thousands(
    file: Path, opening: list[Row], rest: Iterable[Row], columns: Columns
) -> Iterator[Row]:
    """Every row. "1,400" is a decimal only if other numbers show that mark to be the point."""
    numeric = [*columns.box, *(c for k, c in columns.others.items() if k in ("width", "height"))]
    cells = (row.cell(column) for row in opening for column in numeric)
    points = {
        m[2] for cell in cells if (m := NUMBER.fullmatch(cell)) and not THOUSANDS.fullmatch(cell)
    }
    for row in itertools.chain(opening, rest):
        for found in filter(None, (THOUSANDS.fullmatch(row.cell(column)) for column in numeric)):
            if found[1] not in points:
                raise InputError(
                    f"{file}, line {row.line}, has {found[0]!r}, which may be thousands or a "
                    "decimal. Save it with no thousands separator, and one or two decimals at most."
                )
        yield row


def _is_telling(cell: str) -> bool:
    return has_picture_suffix(cell) or bool(re.fullmatch(OTHER_COLUMNS["path"], heading(cell)))


def _columns(opening: list[Row], named: bool) -> Columns:
    for row, (patterns, corners) in itertools.product(opening, FORMS.items()):
        free = dict(enumerate(map(heading, row.cells)))
        box = [column for pattern in patterns for column in _take(free, pattern)]
        if len(box) < 4:
            continue
        body = [later for later in opening if later.line > row.line]
        pictures = {c for later in body for c in free if has_picture_suffix(later.cell(c))}
        # Of image_id and file_name, the path is the one that holds the names of photos.
        paths = _take({c: free[c] for c in pictures}, OTHER_COLUMNS["path"]) or sorted(pictures)
        others = {"path": paths[0]} if paths else {}
        for name, pattern in OTHER_COLUMNS.items():
            for column in _take(free, pattern):
                others.setdefault(name, column)
        if "score" in others and not named:
            raise AnnotationError("it has scores, as predictions do. To use it, give it as `data`")
        unknown = [text for c, text in free.items() if text and c not in pictures]
        if "path" not in others or ("class" not in others and unknown):
            raise AnnotationError(f"its columns are {some(row.cells, 10)}: {REMEDY}")
        return Columns(box, corners, others, row, len(row.cells))
    return _without_header(opening)


def _take(free: dict[int, str], pattern: str) -> list[int]:
    """Removes the column with the likeliest of the headings in `pattern`, if there is one."""
    for spelling in pattern.split("|"):
        if found := [column for column, text in free.items() if re.fullmatch(spelling, text)]:
            if len(found) > 1:
                raise AnnotationError(f"it has two columns called {free[found[0]]!r}: keep one")
            del free[found[0]]
            return found
    return []


def _without_header(opening: list[Row]) -> Columns:
    """A path, then four corners with a class before or after them, as RetinaNet's files have."""
    rows = [row.cells for row in opening if len(row.cells) > 1]
    for label, box in ((5, range(1, 5)), (1, range(2, 6))):
        if rows and all(_fits(cells, box) for cells in rows):
            return Columns(box, lambda *c: c, {"path": 0, "class": label}, Row(0, []), 6)
    found = f"it starts with {some(rows[0], 10)}" if rows else "it has no columns"
    raise AnnotationError(f"{found}. If it lists boxes, {REMEDY}")


def _fits(cells: list[str], box: range) -> bool:
    if len(cells) != 6 or [*filter(NUMBER.fullmatch, cells[1:])] != [cells[c] for c in box]:
        return False
    left, top, right, bottom = (number(cells[column], "box") for column in box)
    return left <= right and top <= bottom


def _annotations(
    file: Path, rows: Iterable[Row], columns: Columns, findings: Findings
) -> list[Annotation]:
    photos: dict[tuple[str, Role | None], Annotation] = {}
    faults: dict[tuple[str, Role | None], LeftOut] = {}
    own_role, path = role_in(file.name), columns.others["path"]
    for row in rows:
        # Joining two files repeats the header.
        if row.line < columns.header.line or row.cells == columns.header.cells:
            continue
        photo, split = columns.cell(row, "path"), columns.cell(row, "split")
        role = role_of(split) if "split" in columns.others else own_role
        where = f"{file}, line {row.line}"
        for fault, holds in {
            "names no photo. Write the file's name in every row": not photo,
            "has more cells than there are columns. Put quotation marks around a cell that "
            "holds the delimiter": len(row.cells) > columns.width,
            f"has {split[:40]!r} for its split. Write train, val or test, or rename the "
            "column": "split" in columns.others and not role,
        }.items():
            if holds:
                raise InputError(f"{where}, {fault}.")
        require_plain_text(file, row, (path, columns.others.get("class", path)))
        if (key := (photo, role)) not in photos:
            size = stated_size(columns.cell(row, "width"), columns.cell(row, "height"))
            photos[key] = Annotation(file, f"{file}#{photo}", (photo,), size, [], 0, role)
        try:
            photos[key].add(_boxes(row, columns))
        except AnnotationError as error:
            faults.setdefault(key, LeftOut(where, str(error)))
    findings.unusable += faults.values()
    return [annotation for key, annotation in photos.items() if key not in faults]


def _boxes(row: Row, columns: Columns) -> list[Box]:
    """None for a row with only a path, which marks an empty photo."""
    name, cells = columns.cell(row, "class"), [row.cell(column) for column in columns.box]
    if not name and not any(cells):
        return []
    if FORMULA_ERROR.fullmatch(name):
        raise AnnotationError(f"its class is the spreadsheet's error {name}")
    # One empty cell makes pandas write a column of whole numbers as 1.0 and 2.0.
    name = re.sub(r"^(\d+)\.0$", r"\1", name) if "class" in columns.others else ONLY_CLASS
    corners = columns.corners(*(number(cell or None, "box") for cell in cells))
    difficult, crowd = (flag(columns.cell(row, key), key) for key in ("difficult", "crowd"))
    return [Box(class_name(name), corners, difficult, crowd)]
