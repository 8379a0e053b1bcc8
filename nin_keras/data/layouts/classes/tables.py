"""Tables that list photos with their classes: CSV, JSON lines and Caffe's text files."""

import re
from functools import cache
from pathlib import Path

from nin_keras.data.layouts.annotations import (
    AGREEMENT,
    Annotation,
    Certainty,
    Labelling,
    StrayTableError,
)
from nin_keras.data.layouts.classes import columns
from nin_keras.data.layouts.classes.columns import ABOUT_PHOTOS, MAX_CLASSES_PER_PHOTO
from nin_keras.data.layouts.classes.label_lists import labels_in, slips
from nin_keras.data.layouts.headings import CLASS_PATH, LABEL, SCORE, heading
from nin_keras.data.layouts.image_files import has_picture_suffix
from nin_keras.data.layouts.naming import Role, as_text, is_named_as_labels, role_in, role_of
from nin_keras.data.layouts.photo_finder import Wanted, uploaded_names
from nin_keras.data.layouts.source import CSV_SUFFIXES, JSON_SUFFIXES, Source, with_suffix
from nin_keras.data.layouts.split_columns import SplitColumns
from nin_keras.data.layouts.split_lists import split_lists
from nin_keras.data.layouts.spreadsheets import FORMULA_ERROR, ONE, Row, Table, is_flag
from nin_keras.errors import InputError
from nin_keras.own_files import is_own_table

NOT_TABLES = (".json", ".xml", ".yaml", ".yml")
# Such a table has a row for each photo, and its labels are placeholders or guesses.
NOT_LABELS = re.compile(r"submission|prediction", re.IGNORECASE)
HEADED_AS_LABELS = re.compile(r"label|class|species|breed|diagnos|disease|tags?$", re.IGNORECASE)
GUESS = re.compile(r"^pred|guess")
MANY_PHOTOS = 20


def recognise(source: Source, files: list[Path]) -> list[Path]:
    if source.named:
        return [file for file in files if file.suffix.lower() not in NOT_TABLES]
    # Text files are mostly something else, so only those named like Caffe's lists count.
    stems = {file: file.stem.removesuffix("_annotations") for file in with_suffix(files, ".txt")}
    lists = [file for file, stem in stems.items() if stem == "labels" or role_of(stem)]
    tables = with_suffix(files, *CSV_SUFFIXES, *JSON_SUFFIXES) + lists
    return [file for file in tables if not NOT_LABELS.search(file.stem)]


def read(files: list[Path], found: Labelling) -> None:
    source, is_label, cells = found.source, dict[str, bool](), []
    roles = {f: None if source.named else role_in(f.name) or source.tree.role(f) for f in files}
    found.certainty = Certainty.POSSIBLE
    # Training's table comes first, and settles what the columns mean.
    for file in sorted(files, key=lambda file: roles[file] not in ("train", None)):
        is_known = False
        try:
            table, path = _with_photos(file, source)
            is_known = True
            labels = _label_columns(table, path, roles[file], is_label, found)
        except InputError as error:
            is_stray = isinstance(error, StrayTableError)
            if is_known and not is_stray and _is_meant_as_labels(file):
                raise
            if is_known and file.suffix.lower() != ".txt":
                _note_splits(table, path, found)
            is_list = is_known and is_stray and file.suffix.lower() == ".txt"
            is_split = is_named_as_labels(file) and roles[file] != "test" and not is_list
            found.fail(file, roles[file] if is_split else None, error)
            continue
        annotations = _read(table, path, labels, roles[file], found)
        cells += annotations if len(labels) == 1 else []
        found.annotations += annotations
        given = [each.classes for each in annotations]
        if source.folders and len(given) > max(len(source.photos) / 2, len(set(given))):
            found.rivals_folders |= not ABOUT_PHOTOS.search(table.name(labels[0]))
        known = {heading(text): column in labels for column, text in enumerate(table.header)}
        is_label = known | is_label
    if cells:
        _part_cells(cells, any(map(is_label.get, ("labels", "tags"))), found)
    if not any(each.role for each in found.annotations) and not source.named:
        found.lists = split_lists(each.file for each in found.failures)


def _is_meant_as_labels(file: Path) -> bool:
    return is_named_as_labels(file) and role_in(file.name) != "test"


def _note_splits(table: Table, path: int, found: Labelling) -> None:
    """Keeps the splits of a table that has nothing else, such as splits.csv or a bare val.csv."""
    if len(others := table.unused([path])) > 1:
        return
    splits, role = SplitColumns.of(table, [path]), None if others else role_of(table.path.stem)
    rows: list[Wanted] = [
        (row.cell(path), own) for row in table.body() if (own := splits.role(row) or role)
    ]
    for (_, role), photos in found.source.finder.find(table.path, rows, anywhere=True).items():
        found.splits |= dict.fromkeys(photos, (role, table.path))


def _with_photos(file: Path, source: Source) -> tuple[Table, int]:
    """Returns the table below its header, and the column of its photos."""
    table = Table.read(file)
    named = {cell for row in table.opening for cell in row.cells if has_picture_suffix(cell)}
    # Beside a bare id there may be the address that its photo was downloaded from.
    has_names = any("://" not in cell for cell in named)
    is_photo = has_picture_suffix if has_names else cache(source.finder.knows)
    table = columns.with_header(table, is_photo)
    path = columns.path_column(table, is_photo)
    names = [(name, None) for row in table.opening for name in _names(row.cell(path)) if name]
    if names and not any(source.finder.find(file, names, anywhere=True).values()):
        raise StrayTableError(
            f"None of the listed images exists, such as {file.parent / names[0][0]}. Put "
            f"{file.name} beside them, or give a folder that holds both it and them as the data."
        )
    return table, path


def _label_columns(
    table: Table, path: int, role: Role | None, is_label: dict[str, bool], found: Labelling
) -> list[int]:
    """Returns the labels' columns. `is_label` has the headings of the tables before this one."""
    source, wanted = found.source, found.source.reading.label_column
    spare = [text for text in is_label if text and not is_label[text] and role != "train"]
    labels = [c for c in columns.stated_columns(table, wanted) if c not in table.find(spare)]
    is_stated = bool(labels)
    if not (source.named or role_of(table.path.stem)) and _only_counts(table, path, source):
        raise StrayTableError(f"{table.path} numbers something else than the photos.")
    labels = labels or columns.possible_columns(table, path, spare, source)
    is_chosen = wanted or source.named or found.name == "parquet"
    if len(labels) == 1 and not is_chosen and table.has_scores():
        raise InputError(
            f"{table.path} has scores, as predictions do. To use it, name its column of labels "
            "with `label_column`, or give it as the data."
        )
    if len(labels) == 1 and _are_guesses(table, labels[0]):
        found.doubts.append(
            f"{table.path} holds a model's guesses, so {AGREEMENT}. If a person has checked every "
            "row, delete its scores. To learn from photos with no labels, use `unlabelled`."
        )
    # A test table often has no labels, and a number that describes its photos passes for a class.
    name = table.name(labels[0])
    is_unconfirmed = table.header and not (is_stated or is_label.get(heading(name)))
    is_doubtful = role == "test" and is_unconfirmed
    if is_doubtful and table.holds_only(labels[0], lambda cell: cell.isdecimal() or is_flag(cell)):
        raise InputError(f'If {name!r} in {table.path} holds labels, call it "label".')
    if is_stated or HEADED_AS_LABELS.search(name) or _is_meant_as_labels(table.path):
        found.certainty = Certainty.STATED
    return labels


def _are_guesses(table: Table, column: int) -> bool:
    """Returns whether the column is a model's answer, and not a person's beside it."""
    name = heading(table.name(column))
    is_answer = name in LABEL or GUESS.search(name) or column + 1 in table.find(SCORE)
    return bool(is_answer) and (table.has_scores() or is_own_table(table.path))


def _only_counts(table: Table, path: int, source: Source) -> bool:
    """Returns whether it is a log or a list of classes, which are numbered as photos often are."""
    rows = list(table.body()) if table.holds_only(path, str.isdecimal) else []
    beside = list(source.tree.under(str(table.path.parent))) or source.photos
    if not 1 < len(rows) < len(beside) / 2:
        return False
    # In a list of classes no name repeats, though another column may.
    names = table.find((*LABEL, "name"))[:1]
    is_key = len({row.cell(column) for column in names for row in rows}) == len(rows)
    return is_key or not (table.find(CLASS_PATH) or is_named_as_labels(table.path))


def _read(
    table: Table, path: int, labels: list[int], role: Role | None, found: Labelling
) -> list[Annotation]:
    splits, annotations = SplitColumns.of(table, [path, *labels]), []
    found.notes.append(table.describe(path=[path], labels=labels, split=splits.columns))
    for row in table.checked_body((path, *labels)):
        name, classes = row.cell(path), _classes(table, row, labels)
        has_split = splits.named is None or row.cell(splits.named)
        if name and classes is not None and (classes or has_split):
            own = splits.role(row) or role
            each = Annotation(table.path, _names(name), None, (), own, classes, row.line)
            annotations.append(each)
        else:
            cause = f"{name or row.cells[-1]!r} has no {'label' if name else 'path'}"
            found.leave_out(table.place(row), cause)
    return annotations


def _names(path: str) -> tuple[str, ...]:
    return uploaded_names(path) if path.startswith("/data/") else (path,)  # Label Studio's CSV


def _classes(table: Table, row: Row, labels: list[int]) -> tuple[str, ...] | None:
    """Returns a row's cell, or the headings of its 1s. None stands for a label that is unknown."""
    if len(labels) == 1:
        cell = as_text(row.cell(labels[0]))
        return None if FORMULA_ERROR.fullmatch(cell) else (cell,) if cell else ()
    if odd := [column for column in labels if not is_flag(row.cell(column))]:
        raise table.wrong_cell(row, odd[0], "Write 0 or 1.")
    names = tuple(
        as_text(table.name(column)) for column in labels if ONE.fullmatch(row.cell(column))
    )
    # Roboflow has a column for the photos that nobody labelled.
    return None if names == ("Unlabeled",) else tuple(name for name in names if name != "Unlabeled")


def _part_cells(annotations: list[Annotation], is_plural: bool, found: Labelling) -> None:
    """Replaces each cell by its labels, with the evidence of all the tables."""
    file, reading = annotations[0].file, found.source.reading
    cells = {cell for each in annotations for cell in each.classes}
    lists = labels_in(cells, reading.multi_label, file, is_plural)
    names = {name for labels in lists.values() for name in labels}
    # One empty cell makes pandas write a column of whole numbers as 1.0 and 2.0.
    are_whole = all(re.fullmatch(r"-?[0-9]+(\.0+)?", name) for name in names)
    parted: dict[tuple[str, ...], tuple[str, ...]] = {
        (cell,): tuple(as_text(name.partition(".")[0] if are_whole else name) for name in labels)
        for cell, labels in lists.items()
    }
    for each in annotations:
        each.classes = parted.get(each.classes, ())
    if MANY_PHOTOS <= len(annotations) < len(names) / MAX_CLASSES_PER_PHOTO:
        doubt = (
            f"{file} gives nearly every image a class of its own, such as {min(names)[:80]!r}. "
            "These may be captions or measurements: name the classes' column with `label_column`."
        )
        found.doubts.append(doubt)
        if found.certainty < Certainty.STATED:
            found.annotations.clear()
            found.fail(file, None, InputError(doubt))
    found.doubts += slips({name for each in parted.values() for name in each}, file)
