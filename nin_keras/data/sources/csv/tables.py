"""A CSV file that lists photos with their classes."""

import itertools
import logging
import os
import unicodedata
from collections import Counter
from collections.abc import Iterator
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
from nin_keras.data.sources.csv.typed_labels import FORMULA_ERROR, class_ids
from nin_keras.data.sources.image_files import has_picture_suffix
from nin_keras.data.sources.listing import Listing
from nin_keras.data.sources.naming import Role, as_text, held_out_role, role_of
from nin_keras.data.splits import Collection
from nin_keras.data.wording import lines, some
from nin_keras.errors import InputError

log = logging.getLogger(__name__)

# The likelier first.
PATH_HEADINGS = (
    *("path", "filepath", "imagepath", "imgpath", "paths", "filepaths", "file", "filename"),
    *("image", "imagefile", "imagename", "img", "photo", "picture"),
)
LABEL_HEADINGS = ("label", "labels", "class", "classname", "labelname", "category", "target")
SPLIT_HEADINGS = ("split", "set", "subset", "partition", "dataset")
REMEDY = 'Start it with a row that names the columns "path" and "label".'


@dataclass(frozen=True)
class Columns:
    path: int
    label: int
    split: int | None
    width: int
    first_line: int
    header: list[str]


def read_table(table: Path) -> Collection:
    rows = read_rows(table, lambda c: has_picture_suffix(c) or heading(c) in PATH_HEADINGS)
    opening = list(itertools.islice(rows, OPENING_ROWS))
    columns = _columns(table, opening)
    listing = Listing()
    photos: dict[tuple[str, Role], tuple[str, int]] = {}
    repeats = []
    locator = _Locator(table.parent)
    for row in _body(table, itertools.chain(opening, rows), columns):
        name, class_id = row.cell(columns.path), as_text(row.cell(columns.label))
        if not (name and class_id) or FORMULA_ERROR.fullmatch(class_id):
            shown = name or class_id or row.cells[-1]
            cause = f"{shown!r} has no {'label' if name else 'path'}"
            listing.unlabelled.append(LeftOut(f"{table}, line {row.line}", cause))
            continue
        key = locator.locate(name), _role(table, row, columns)
        earlier_class, earlier_line = photos.setdefault(key, (class_id, row.line))
        if earlier_class != class_id:
            raise InputError(
                f"{table} labels {name} as {earlier_class!r} on line {earlier_line} and as "
                f"{class_id!r} on line {row.line}. Keep one class for each image."
            )
        if earlier_line != row.line:
            repeats.append(f"line {row.line}: {name}")
    if not photos:
        raise InputError(f"{table} lists no image with a label. Add a row for each image.")
    if repeats:
        log.warning(f"{table} repeats images, and each counts once:{lines(repeats, 5)}")

    roles = {role for _, role in photos}
    if {"validation", "test"} <= roles:
        log.info(f"The test rows of {table} are not used, since it has a validation split.")
    scored = held_out_role(roles)
    classes = class_ids({label for label, _ in photos.values()}, table)
    # Sorted as folders are, so that sorting the spreadsheet changes nothing.
    for path, role in sorted(photos, key=lambda key: as_text(key[0]).replace(os.sep, "\0")):
        if role in ("train", scored):
            listing.add(path, classes[photos[path, role][0]], role == scored)
    hint = f"A path in {table.name} is absolute, or starts from {table.parent}."
    if not any(map(os.path.lexists, listing.paths)):
        raise InputError(f"None of the listed images exists, such as {listing.paths[0]}. {hint}")
    return listing.collect(table)


def _columns(table: Path, opening: list[Row]) -> Columns:
    first = next((row for row in opening if any(map(has_picture_suffix, row.cells))), None)
    above = [row for row in opening if first is None or row.line < first.line]
    known = {*PATH_HEADINGS, *LABEL_HEADINGS}
    candidates = [row for row in above if sum(map(bool, row.cells)) > 1]
    named = [row for row in candidates if known & set(map(heading, row.cells))]
    # A header in another language is the row just above the images.
    header = (named or (candidates if first else []) or [Row(0, [])])[-1]
    body = [row for row in opening if row.line >= (header.line + 1 if named else 0)]
    if first and not named:
        body = [row for row in body if row.line >= first.line]
    if not body:
        raise InputError(f"{table} lists no images. Add a row for each, with its path and label.")
    headings = [heading(cell) for cell in header.cells]

    def find(names: tuple[str, ...]) -> list[int]:
        found = [c for name in names for c, text in enumerate(headings) if text == name]
        if found and headings.count(headings[found[0]]) > 1:
            twice = header.cells[found[0]]
            raise InputError(f"{table} has two columns called {twice!r}. Remove or rename one.")
        return found

    pictures = Counter(
        c for r in body for c, text in enumerate(r.cells) if has_picture_suffix(text)
    )
    by_name = find(PATH_HEADINGS)
    paths = (
        [column for column in by_name if column in pictures][:1] or list(pictures) or by_name[:1]
    )
    split = next(iter(find(SPLIT_HEADINGS)), None)
    filled = {column for row in body for column, text in enumerate(row.cells) if text}
    labels = find(LABEL_HEADINGS)[:1] or list(filled - {*paths, split})
    for role, found in (("paths", paths), ("labels", labels)):
        if len(found) != 1:
            raise InputError(f"It is not clear which column of {table} has the {role}. {REMEDY}")
    if unused := [t for c, t in enumerate(header.cells) if t and c not in (*paths, *labels, split)]:
        log.info(f"Columns of {table} that are not used: {some(unused)}.")
    width = max(len(headings), paths[0] + 1, labels[0] + 1)
    return Columns(paths[0], labels[0], split, width, body[0].line, headings)


def _body(table: Path, rows: Iterator[Row], columns: Columns) -> Iterator[Row]:
    for row in rows:
        # Joining two files repeats the header.
        if row.line < columns.first_line or list(map(heading, row.cells)) == columns.header:
            continue
        if len(row.cells) > columns.width:
            raise InputError(
                f"{table}, line {row.line}, has {len(row.cells)} cells where {columns.width} are "
                "expected. Name every column, and put quotation marks around a path or label "
                "that holds the delimiter."
            )
        require_plain_text(table, row, (columns.path, columns.label))
        yield row


def _role(table: Path, row: Row, columns: Columns) -> Role:
    if columns.split is None:
        return "train"
    if role := role_of(row.cell(columns.split)):
        return role
    raise InputError(
        f"{table}, line {row.line}, has {row.cell(columns.split)!r} in its column "
        f"{columns.header[columns.split]!r}. Write train, val or test, or rename the column."
    )


class _Locator:
    """Finds a file as Windows and macOS would, whatever the slashes, letter case or accents."""

    def __init__(self, base: Path) -> None:
        self._base = base
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def locate(self, name: str) -> str:
        return str(self._spelt_as_on_disk(self._base / name.replace("\\", "/")))

    def _spelt_as_on_disk(self, path: Path) -> Path:
        if os.path.lexists(path):
            return path
        folder = Path(path.anchor)
        for part in path.parts[1:]:
            matches = [folder / part]
            if not os.path.lexists(matches[0]):
                matches = self._listing(folder).get(_fold(part), [])
            if len(matches) != 1:
                return path
            folder = matches[0]
        return folder

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            listing = self._listings.setdefault(folder, {})
            for child in folder.glob("*"):
                listing.setdefault(_fold(child.name), []).append(child)
        return self._listings[folder]


def _fold(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()
