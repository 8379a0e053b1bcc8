"""The table that a labelling page saves: a row for each photo that a person has answered for.

A label is a plain name, or a JSON list of names. The list is for several labels, and for any name
that a spreadsheet would run or alter. So no cell is ever parted at a comma or a space.
"""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote_from_bytes, unquote_to_bytes

from nin_keras.data.images.storage import Images
from nin_keras.data.layouts.annotations import Annotation, Labelling
from nin_keras.data.layouts.headings import heading
from nin_keras.data.layouts.naming import Role, as_text, class_key, role_of
from nin_keras.data.layouts.photo_finder import in_path_order
from nin_keras.data.layouts.source import CSV_SUFFIXES, Source
from nin_keras.data.layouts.spreadsheets import FORMULA_ERROR, Row, Table
from nin_keras.data.wording import LeftOut, fold, some
from nin_keras.errors import InputError
from nin_keras.files import peek

ANSWER = "nin_keras_answer"
"""The heading by which such a table is known."""
CONFIRMED, NONE_OF_THESE, SKIPPED = KINDS = "confirmed", "none of these", "skipped"
ENCODED = "file://"
OPENING_BYTES = 4096


class Answer(NamedTuple):
    place: str
    photo: str
    """Its path, or the name of a photo that is no file of its own."""
    kind: str
    classes: tuple[str, ...] = ()
    role: Role | None = None


@dataclass(frozen=True)
class Answers:
    file: Path
    rows: list[Answer]
    multi_label: bool = False
    left_out: list[LeftOut] = field(default_factory=list)
    test_readers: tuple[Callable[[], Images], ...] = ()
    """As in `Dataset`."""


def path_cell(path: str) -> str:
    """Returns the path as it is, or as a file: address if a cell would not keep it."""
    is_plain = path.isprintable() and path == path.strip()
    return path if is_plain else ENCODED + quote_from_bytes(os.fsencode(path))


def holds_answers(file: Path) -> bool:
    opening = peek(file, OPENING_BYTES) if file.suffix.lower() in CSV_SUFFIXES else b""
    return ANSWER.encode() in opening.replace(b"\0", b"").lower()


def read_answers(source: Source, file: Path) -> Answers:
    """Reads the table. A photo that has moved is looked for in `source`, as for any table."""
    table = Table.read(file)
    headers = (row for row in table.opening if heading(ANSWER) in map(heading, row.cells))
    table = table.below(next(headers, Row(0, [])))
    found = [table.find(names)[:1] for names in (["path"], ["label", "labels"], [heading(ANSWER)])]
    if not all(found):
        raise InputError(f"{file} needs the columns path, label and {ANSWER}. Save it again.")
    (path,), (label,), (answer,) = found
    split, rows = next(iter(table.find(["split"])), None), []
    for row in table.checked_body((path, label, answer)):
        if (kind := fold(row.cell(answer))) not in KINDS:
            raise table.wrong_cell(row, answer, f"Write one of {some(KINDS)}.")
        if split is not None and row.cell(split) and _role(row, split) is None:
            raise table.wrong_cell(row, split, "Write train or val, or leave it empty.")
        classes = _classes(table, row, label) if kind == CONFIRMED else ()
        if kind != CONFIRMED and row.cell(label):
            raise table.wrong_cell(row, answer, f"Write {CONFIRMED}, or remove the row's label.")
        rows.append(
            Answer(table.place(row), _path(row.cell(path)), kind, classes, _role(row, split))
        )
    moved = source.finder.find(file, [(each.photo, None) for each in rows], anywhere=True)
    for position, each in enumerate(rows):
        is_there = os.path.isabs(each.photo) and os.path.isfile(each.photo)  # noqa: PTH113, PTH117
        if not is_there and len(photos := moved[each.photo, None]) == 1:
            rows[position] = each._replace(photo=photos[0])
    is_plural = heading(table.name(label)) == "labels"
    return Answers(file, rows, is_plural or any(len(each.classes) > 1 for each in rows))


def as_labelling(source: Source, answers: Answers) -> Labelling:
    """Returns the confirmed rows, as the labels of data that has no others."""
    if source.reading.multi_label is None:
        source = replace(source, reading=replace(source.reading, multi_label=answers.multi_label))
    found = Labelling(source, "csv", "a labelling page's table", used={answers.file})
    latest = {each.photo: each for each in answers.rows if each.kind != SKIPPED}
    for each in (latest[photo] for photo in sorted(latest, key=in_path_order)):
        if each.kind == CONFIRMED:
            if not source.reading.multi_label:
                require_one_class(each)
            names = (each.photo,)
            found.annotations.append(
                Annotation(answers.file, names, None, (), each.role, each.classes, photo=each.photo)
            )
    if not found.has_classes:
        raise InputError(f"{answers.file} gives no photo a label. Label some, and save it again.")
    if {each.role for each in found.annotations} == {"train"}:
        found.doubts.append(
            f"The photos in {answers.file} were picked for being hard, so a score on them is too "
            "low. Give the earlier labels as `data`, and this table as `more_labels`."
        )
    return found


def require_same_classes(found: Labelling, tables: list[Answers]) -> None:
    """Refuses folders that may only hold the tables' photos, as a camera's 100APPLE does."""
    said = {class_key(name) for table in tables for each in table.rows for name in each.classes}
    if not said or found.name != "folders" or found.source.reading.format:
        return
    folders = sorted({name for each in found.annotations for name in each.classes})
    if said.isdisjoint(map(class_key, folders)):
        raise InputError(
            f"{tables[0].file} has none of the classes that the folders name: {some(folders)}. If "
            "those are classes too, set `format=folders`. If not, give the table as `data`."
        )


def require_one_class(answer: Answer) -> None:
    if len(answer.classes) != 1:
        raise InputError(
            f"{answer.place}, has {len(answer.classes)} labels, where each photo of the data has "
            "one. Give it one, or set `multi_label=true`."
        )


def _path(cell: str) -> str:
    is_encoded = cell.startswith(ENCODED)
    return os.fsdecode(unquote_to_bytes(cell.removeprefix(ENCODED))) if is_encoded else cell


def _role(row: Row, column: int | None) -> Role | None:
    role = role_of(row.cell(column))
    return None if role == "test" else role


def _classes(table: Table, row: Row, column: int) -> tuple[str, ...]:
    if FORMULA_ERROR.fullmatch(cell := row.cell(column)):
        raise table.wrong_cell(row, column, "Write the photo's label.")
    if not cell.startswith("["):
        return (as_text(cell),) if cell else ()
    try:
        names = json.loads(cell)
    except (ValueError, RecursionError):
        names = [None]
    if not all(name and isinstance(name, str) for name in names):
        raise table.wrong_cell(row, column, 'Write its labels as ["cat", "dog"].')
    return tuple(dict.fromkeys(map(as_text, names)))
