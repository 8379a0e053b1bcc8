"""Which columns of a table hold the paths, the labels and the splits."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from nin_keras.data.sources.box_files import DETECTOR
from nin_keras.data.sources.csv.spreadsheets import Row, heading
from nin_keras.data.sources.image_files import has_picture_suffix
from nin_keras.data.sources.naming import role_of
from nin_keras.data.wording import some
from nin_keras.errors import InputError
from nin_keras.logs import get_logger

log = get_logger(__name__)

# The likelier first.
PATH_HEADINGS = (
    *("path", "filepath", "imagepath", "imgpath", "paths", "filepaths", "file", "filename"),
    *("image", "imagefile", "imagename", "img", "photo", "picture"),
)
ID_HEADINGS = ("imageid", "imgid", "id")
LABEL_HEADINGS = ("label", "labels", "class", "classname", "labelname", "category", "target")
SPLIT_HEADINGS = ("split", "set", "subset", "partition", "dataset")
SCORE_HEADINGS = ("score", "confidence", "probability")
ONE = re.compile(r"1([.,]0*)?(e\+?0+)?|true", re.IGNORECASE)
ZERO = re.compile(r"0([.,]0*)?(e\+?0+)?|false|", re.IGNORECASE)
FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
# A column with more different values than this names or describes the photos.
MAX_CLASSES_PER_PHOTO = 0.9


class NoPhotosError(InputError):
    """The table is about something else, or its photos are missing."""


@dataclass(frozen=True)
class Header:
    """A table's header, which may be empty, and the first rows below it."""

    table: Path
    cells: list[str]
    body: list[Row]

    def find(self, names: Iterable[str]) -> list[int]:
        headings = list(map(heading, self.cells))
        found = [c for name in names for c, text in enumerate(headings) if text == name]
        if found and headings.count(headings[found[0]]) > 1:
            twice = self.cells[found[0]]
            raise InputError(
                f"{self.table} has two columns called {twice!r}. Remove or rename one."
            )
        return found

    def name(self, column: int) -> str:
        return Row(0, self.cells).cell(column) or str(column + 1)

    def hint_of_boxes(self) -> str:
        return f" {DETECTOR}" * bool({"xmin", "x1", "bbox"} & set(map(heading, self.cells)))


@dataclass(frozen=True)
class Columns:
    """Several `labels` are 0/1 columns, each headed by its class."""

    path: int
    labels: Sequence[int]
    split: int | None


def find_header(table: Path, opening: list[Row], is_photo: Callable[[str], bool]) -> Header:
    known = {*PATH_HEADINGS, *ID_HEADINGS, *LABEL_HEADINGS}
    photos = (row for row in opening if any(map(is_photo, row.cells)))
    # A 0/1 column may be headed by a number, and so may a photo.
    first = next((row for row in photos if not _is_header(row, known)), None)
    above = [row for row in opening if first is None or row.line < first.line]
    candidates = [row for row in above if sum(map(bool, row.cells)) > 1]
    if named := [row for row in candidates if known & set(map(heading, row.cells))]:
        return Header(table, named[-1].cells, [r for r in opening if r.line > named[-1].line])
    body = [row for row in opening if first is None or row.line >= first.line]
    # A header in another language is the row just above the images. Unlike the row of a missing
    # photo, it has no value in common with them.
    values = {cell for row in body for cell in enumerate(row.cells)}
    while first and candidates and not any(map(has_picture_suffix, first.cells)):
        if candidates[-1].cells in (row.cells for row in body):
            break
        if values.isdisjoint(enumerate(candidates[-1].cells)):
            break
        body.insert(0, candidates.pop())
    return Header(table, candidates[-1].cells if first and candidates else [], body)


def path_column(header: Header, is_photo: Callable[[str], bool]) -> int:
    if not header.body:
        raise NoPhotosError(
            f"{header.table} lists no images. Add a row for each, with its path and label."
        )
    photos = {c: sum(map(is_photo, cells)) for c, cells in _values(header.body).items()}
    named, most = header.find((*PATH_HEADINGS, *ID_HEADINGS)), max(photos.values(), default=0)
    found = [column for column, count in photos.items() if count == most > 0]
    # pandas writes its row numbers under no heading, and they may be numbers of photos too.
    found = [column for column in found if Row(0, header.cells).cell(column)] or found
    found = [column for column in named if photos.get(column)][:1] or found or named[:1]
    if len(found) != 1:
        raise (InputError if found else NoPhotosError)(
            f"It is not clear which column of {header.table} has the paths. Start it with a row "
            'that names the columns "path" and "label", and keep it beside its photos.'
        )
    return found[0]


def other_columns(header: Header, path: int, rows: Iterable[Row], wanted: str | None) -> Columns:
    """Reads all of `rows` if the headings do not tell, since a table may be sorted by class."""
    split = next(iter(header.find(SPLIT_HEADINGS)), None)
    opening = _values(header.body)
    in_splits = [c for c, cells in opening.items() if c != path and all(map(role_of, cells))]
    # HAM10000's "dataset" is the clinic that a photo came from.
    if split is not None and heading(header.name(split)) == "dataset":
        split = split if any(map(role_of, opening.get(split, ()))) else None
    labels = [] if wanted else header.find(LABEL_HEADINGS)[:1]
    if not labels:
        values = _values(rows)
        labels = _wanted(header, wanted, values) if wanted else []
        split = None if split in labels else split
        free = {c: cells for c, cells in values.items() if c not in (path, split, *labels)}
        found = [c for c, cells in free.items() if len(cells) > 1 and all(map(role_of, cells))]
        if split is None and found and (labels or len(free) > 1):
            del free[split := found[0]]
        labels = labels or _by_contents(header, free, len(values.get(path, ())))
    elif split is None and (found := [c for c in in_splits if c not in labels]):
        log.warning(
            f"The column {header.name(found[0])!r} of {header.table} looks like the splits, and is "
            f"not used. To use it, add `label_column={header.name(labels[0])}`."
        )
    used = {path, split, *labels}
    if unused := [text for c, text in enumerate(header.cells) if text and c not in used]:
        log.info(
            f"The labels of {header.table} are in {some(list(map(header.name, labels)))}, unless "
            f"`label_column` names another column. Not used: {some(unused)}."
        )
    return Columns(path, labels, split)


def _wanted(header: Header, wanted: str, values: dict[int, set[str]]) -> list[int]:
    names = {column: header.name(column) for column in sorted({*values, *range(len(header.cells))})}
    for asked in ([wanted], wanted.split(",")):
        found = [[c for c in names if heading(names[c]) == heading(name)] for name in asked]
        if all(len(columns) == 1 for columns in found):
            return [columns[0] for columns in found]
    raise InputError(
        f"{header.table} has no single column called {wanted!r}. Set `label_column` to one of "
        f"{some(list(names.values()), 20)}."
    )


def _by_contents(header: Header, free: dict[int, set[str]], photos: int) -> list[int]:
    if not free:
        raise InputError(f'{header.table} has no column for the labels. Add one called "label".')
    if len(free) == 1:
        return list(free)
    flags = [c for c in free if _are_flags(free[c])]
    flags = flags if header.cells and len(flags) > 1 else []
    likely = [
        column
        for column, cells in free.items()
        if column not in flags
        and 1 < len(cells) <= MAX_CLASSES_PER_PHOTO * photos
        and not any(map(FRACTION.fullmatch, cells))
    ]
    if len(likely) + bool(flags) == 1:
        return likely or flags
    choices = [*map(header.name, likely), *[",".join(map(header.name, flags))] * bool(flags)]
    choices = choices or list(map(header.name, free))
    raise InputError(
        f"It is not clear which column of {header.table} has the labels: {some(choices, 20)}. "
        f"Choose one, as in `label_column={choices[0]}`.{header.hint_of_boxes()}"
    )


def _are_flags(cells: set[str]) -> bool:
    """One stray, such as #N/A, is reported with its line later. A 2 may be a third class."""
    strays = [cell for cell in cells if not (ONE.fullmatch(cell) or ZERO.fullmatch(cell))]
    if len(strays) == 1 < len(cells):
        return not re.fullmatch(r"-?[0-9.]+", strays[0])
    return not strays


def _values(rows: Iterable[Row]) -> dict[int, set[str]]:
    """The different values of each column that has any."""
    values = defaultdict(set)
    for row in rows:
        for column, cell in enumerate(row.cells):
            if cell:
                values[column].add(cell)
    return dict(sorted(values.items()))


def _is_header(row: Row, known: set[str]) -> bool:
    return heading(row.cells[0]) in known and not any(map(has_picture_suffix, row.cells))
