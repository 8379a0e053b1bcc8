"""Which columns of a table hold the paths and the labels."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path

from nin_keras.data.layouts import headings
from nin_keras.data.layouts.annotations import DETECTOR, RivalTableError, StrayTableError
from nin_keras.data.layouts.headings import heading
from nin_keras.data.layouts.image_files import has_picture_suffix
from nin_keras.data.layouts.naming import class_key, role_of
from nin_keras.data.layouts.source import Source
from nin_keras.data.layouts.split_columns import QUESTION
from nin_keras.data.layouts.spreadsheets import Row, Table, is_flag
from nin_keras.data.wording import some
from nin_keras.errors import InputError

KNOWN_HEADINGS = {*headings.CLASS_PATH, *headings.LABEL}
FRACTION = re.compile(r"-?\d*[.,]0*[1-9]\d*")
# Beside class folders, such a column describes the photos, and is no second set of labels.
ABOUT_PHOTOS = re.compile(
    r"(?i)author|photographer|credit|owner|licen[cs]e|copyright|source|url|camera|device|date|time"
    r"|caption|text|note|comment|width|height|size|format|fold|group|batch|patient|subject|user"
)
# A column with more different values than this names or describes the photos.
MAX_CLASSES_PER_PHOTO = 0.9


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
        raise StrayTableError(
            f"{table.path} lists no images. Add a row of path and label for each."
        )
    photos = {c: sum(map(is_photo, cells)) for c, cells in _values(table.opening).items()}
    named, most = table.find(headings.CLASS_PATH), max(photos.values(), default=0)
    found = [column for column, count in photos.items() if count == most > 0]
    # pandas writes its row numbers under no heading, and they may be numbers of photos too.
    found = [column for column in found if any(table.header[column : column + 1])] or found
    found = [column for column in named if photos.get(column)][:1] or found or named[:1]
    if len(found) != 1:
        raise (InputError if found else StrayTableError)(
            f"It is not clear which column of {table.path} has the paths. Start it with a row "
            'that names the columns "path" and "label", and keep it beside its photos.'
        )
    return found[0]


def stated_columns(table: Table, wanted: str | None) -> list[int]:
    """Returns the labels' column if `label_column` or its heading says which it is."""
    if not wanted:
        return table.find(headings.LABEL)[:1]
    width = max(len(table.header), *(len(row.cells) for row in table.opening))
    names = [table.name(column) for column in range(width)]
    for asked in ([wanted], wanted.split(",")):
        found = [[c for c in range(width) if heading(names[c]) == heading(name)] for name in asked]
        if all(len(columns) == 1 for columns in found):
            return [columns[0] for columns in found]
    raise InputError(
        f"{table.path} has no single column called {wanted!r}. Set `label_column` to one of "
        f"{some(names, 20)}."
    )


def possible_columns(table: Table, path: int, spare: Collection[str], source: Source) -> list[int]:
    """Returns the one column that can be the labels, or a 0/1 column for each class.

    Args:
        spare: Headings that another table of the data has beside its labels.
    """
    values = _values(table.body())  # all of it, since a table may be sorted by class
    taken = [path, *table.find(headings.SPLIT), *table.find(spare)]
    free = {column: cells for column, cells in values.items() if column not in taken}
    texts = {column: heading(table.name(column)) for column in free}
    asked = {
        c: role_of(QUESTION.sub("", text)) for c, text in texts.items() if QUESTION.match(text)
    }
    splits = [column for column in free if all(map(role_of, free[column]))]
    # is_train is a split, but not beside is_bus.
    is_vehicle = any(texts[column].startswith("is") and not asked[column] for column in asked)
    splits += [c for c, role in asked.items() if role and not (role == "train" and is_vehicle)]
    free = {column: cells for column, cells in free.items() if column not in splits}
    if all(all(map(FRACTION.fullmatch, cells)) for cells in free.values()):  # or there are none
        raise StrayTableError(f'{table.path} has no column for the labels. Add one called "label".')
    flags = [column for column in free if _are_flags(free[column])]
    flags = flags if table.header and len(flags) > 1 else []
    most = MAX_CLASSES_PER_PHOTO * len(values.get(path, ()))
    likely = [c for c in free if c not in flags and _may_be_classes(free[c], most)]
    if len(free) == 1 or len(likely) + bool(flags) == 1:
        return likely or flags or list(free)
    for column in likely:  # a table may only repeat the class folders
        if all(f"/{row.cell(column)}/" in f"/{row.cell(path)}" for row in table.body()):
            return [column]
    choices = [*map(table.name, likely), ",".join(map(table.name, flags))]
    choices = list(filter(None, choices)) or list(map(table.name, free))
    has_boxes = {"xmin", "x1", "bbox"} & set(map(heading, table.header))
    groups = [free[column] for column in likely if not ABOUT_PHOTOS.search(table.name(column))]
    groups += [set(map(table.name, flags))] if flags else []
    is_rival = not has_boxes and _rivals_folders(groups, len(values.get(path, ())), source)
    raise (RivalTableError if is_rival else InputError)(
        f"It is not clear which column of {table.path} has the labels: {some(choices, 20)}. "
        f"Choose one, as in `label_column={choices[0]}`. {DETECTOR if has_boxes else ''}".rstrip()
    )


def _rivals_folders(groups: list[set[str]], photos: int, source: Source) -> bool:
    """Returns whether most photos are sorted into groups, and never by their folders' names."""
    if not (groups and source.folders and 2 * photos > len(source.photos)):
        return False
    names = {class_key(name) for folder in source.tree.photos for name in Path(folder).parts}
    return not any(names.issuperset(map(class_key, group)) for group in groups)


def _may_be_classes(cells: set[str], most: float) -> bool:
    """Classes repeat, alone or in lists, and are no measurements."""
    parts = {part.strip() for cell in cells for part in re.split(r"[\[\];|,]", cell)}
    repeats = min(len(cells), len(parts)) <= most
    return len(cells) > 1 and repeats and not any(map(FRACTION.fullmatch, cells))


def _are_flags(cells: set[str]) -> bool:
    """Returns whether a column holds 0 and 1, and at most one word such as #N/A. 2 is a class."""
    strays = [cell for cell in cells if not is_flag(cell)]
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
