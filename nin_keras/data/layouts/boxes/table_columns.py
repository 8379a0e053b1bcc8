"""Which columns of a table hold a box, and in what form."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from nin_keras.data.layouts.headings import heading
from nin_keras.data.layouts.spreadsheets import Table
from nin_keras.data.layouts.values import number
from nin_keras.data.wording import some
from nin_keras.errors import InputError

NUMBER = re.compile(r"-?\d+(([.,])\d+)?")
CHOOSE = (
    "Set `box_format=xywh` for a corner and a size, `box_format=cxcywh` for the centre and a size, "
    "or `box_format=xyxy` for two corners."
)
# Pairs of headings, which may start with "bbox" or "box".
FIRST = ("xmin ymin", "minx miny", "left top", "xtl ytl")
LAST = ("xmax ymax", "maxx maxy", "right bottom", "xbr ybr")
CENTRE: tuple[str, ...] = ("xcenter ycenter", "xcentre ycentre", "centerx centery")
CENTRE += ("centrex centrey", "cx cy", "xc yc")
SIZE = ("w h", "width height")
OWN_SIZE = ("bboxwidth bboxheight", "boxwidth boxheight", "bboxw bboxh", "boxw boxh", "bw bh")


class BoxColumns(NamedTuple):
    columns: Sequence[int]
    form: str | None
    """None where the headings do not say, as with a bare x and y."""


def box_columns(table: Table) -> BoxColumns | None:
    """Returns the box that the table's headings name, if any."""
    texts = {heading(text): column for column, text in enumerate(table.header)}
    short = {re.sub("^b?box", "", text): column for text, column in texts.items()} | texts

    def pairs(names: Sequence[str]) -> list[list[int]]:
        return [[short[n] for n in pair] for pair in map(str.split, names) if {*pair} <= {*short}]

    points = pairs([f"x{n} y{n}" for n in range(len(texts))])
    first, last, centre = pairs(FIRST) + points[:1], pairs(LAST), pairs(CENTRE)
    if first and last:
        return BoxColumns(first[0] + last[0], "xyxy")
    # Of two sizes, the larger is the photo's.
    sizes = pairs(OWN_SIZE) or sorted(pairs(SIZE), key=lambda pair: _total(table, pair))
    # Beside another box, numbered points are landmarks, unless they are two corners.
    if len(points) == 2 or (points[1:] and not (pairs(FIRST) + centre and sizes)):
        columns = [column for point in points for column in point]
        return BoxColumns(columns, "xyxy" if len(points) == 2 else "polygon")
    forms = (first + pairs(["bboxx bboxy"]), "xywh"), (centre, "cxcywh"), (pairs(["x y"]), None)
    for places, form in forms:
        if places and sizes:
            return BoxColumns(places[0] + sizes[0], form)
    return BoxColumns([texts["bbox"]], None) if "bbox" in texts else None


def without_header(table: Table) -> tuple[BoxColumns, int] | None:
    """Finds a path, then a box with a class before or after it. Also returns the class's column."""
    rows = [row.cells for row in table.opening if len(row.cells) > 1]
    for label, box in ((5, range(1, 5)), (1, range(2, 6))):
        numeric = [column in box for column in range(1, 6)]
        if rows and all([*map(bool, map(NUMBER.fullmatch, row[1:]))] == numeric for row in rows):
            corners = [[number(row[column], "box") for column in box] for row in rows]
            are_corners = all(x <= right and y <= bottom for x, y, right, bottom in corners)
            return BoxColumns(box, "xyxy" if are_corners else None), label
    return None


def refuse_photos_size(table: Table, box: BoxColumns, path: int, spare: Sequence[int]) -> None:
    """Refuses a plain width and height that may be the photo's, beside others that are unknown."""
    names = [heading(table.name(column)) for column in box.columns[2:]]
    unknown = [table.name(c) for c in spare if table.holds_only(c, NUMBER.fullmatch)]
    unknown = [name for name in unknown if heading(name) not in ("w", "h")]  # the other size
    if " ".join(names) not in SIZE or len(unknown) < 2:
        return
    sizes: dict[str, list[float]] = {}
    for row in table.opening:
        if all(NUMBER.fullmatch(row.cell(column)) for column in box.columns):
            x, y, *size = (number(row.cell(column), "box") for column in box.columns)
            if sizes.setdefault(row.cell(path), size) != size or x > size[0] or y > size[1]:
                return
    raise InputError(
        f"In {table.path}, {some([*map(table.name, box.columns[2:])])} may be the size of the box, "
        f"or of the photo, with the box's among {some(unknown)}. Call the box's columns box_width "
        "and box_height."
    )


def _total(table: Table, columns: Sequence[int]) -> float:
    cells = (row.cell(column) for row in table.opening for column in columns)
    return sum(number(cell, "size") for cell in cells if NUMBER.fullmatch(cell))
