"""The rows and columns of a table, as spreadsheets and scripts save them."""

import csv
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from nin_keras.data.layouts import headings
from nin_keras.data.layouts.headings import heading
from nin_keras.data.layouts.image_files import has_picture_suffix
from nin_keras.data.layouts.source import JSON_SUFFIXES
from nin_keras.data.wording import printable, some
from nin_keras.errors import InputError
from nin_keras.files import required
from nin_keras.text_files import read_text

DELIMITERS = "\t;|,"  # the rarer first, since it wins a tie
OPENING_ROWS = 200
MAX_BYTES = 1_000_000_000
MAX_LINE = 1_000_000
MAX_KEYS = 1000
ONE = re.compile(r"1([.,]0*)?(e\+?0+)?|true|yes", re.IGNORECASE)
ZERO = re.compile(r"0([.,]0*)?(e\+?0+)?|false|no|", re.IGNORECASE)
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
# In every language an error is in capitals, and all but "not available" end in ! or ?.
FORMULA_ERROR = re.compile(
    r"#[¡¿]?[^\W\da-z][^\sa-z]*[!?]|#(N/[ABD]|NV|I/T|Н/Д|Δ/Υ|YOK|HIÁNYZIK|NEDOSTUPNÝ)"
    r"|#NENÍ_K_DISPOZICI|(Err|Fehler):5\d\d"  # the last is LibreOffice's
)


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    """A CSV or JSON lines file: its header, once that is known, and the first rows below it."""

    path: Path
    all_rows: Callable[[], Iterator[Row]]
    opening: list[Row]
    header: Sequence[str] = ()

    @classmethod
    def read(cls, path: Path) -> Self:
        with required(path):
            text = read_text(path, MAX_BYTES)
        if path.suffix.lower() in JSON_SUFFIXES:
            rows = partial(_json_rows, path, text, _keys(path, text))
        else:
            rows = partial(_csv_rows, path, text, _delimiter(path, text), strict=True)
        return cls(path, rows, list(islice(rows(), OPENING_ROWS)))

    def below(self, header: Row) -> Self:
        opening = [row for row in self.opening if row.line > header.line]
        return replace(self, opening=opening, header=header.cells)

    def find(self, names: Iterable[str]) -> list[int]:
        """Returns the columns that have these headings, in the order of `names`."""
        texts = list(map(heading, self.header))
        found = [column for name in names for column, text in enumerate(texts) if text == name]
        if found and texts.count(texts[found[0]]) > 1:
            twice = self.header[found[0]]
            raise InputError(f"{self.path} has two columns called {twice!r}. Remove or rename one.")
        return found

    def name(self, column: int) -> str:
        return Row(0, list(self.header)).cell(column) or str(column + 1)

    def unused(self, used: Collection[int | None]) -> list[str]:
        return [text for column, text in enumerate(self.header) if text and column not in used]

    def body(self) -> Iterator[Row]:
        """Yields the rows below the header, without its repeats where files were joined."""
        texts = list(map(heading, self.header))
        for row in self.all_rows() if self.opening else ():
            is_header = len(row.cells) == len(texts) and all(
                heading(cell) == text for cell, text in zip(row.cells, texts, strict=True)
            )
            if row.line >= self.opening[0].line and not is_header:
                yield row

    def checked_body(self, used: Sequence[int]) -> Iterator[Row]:
        """Yields the body, and refuses a row whose `used` cells may have been parted wrongly."""
        lengths = [len(row.cells) for row in self.opening if len(row.cells) > max(used)]
        width = max(len(self.header) or min(lengths, default=0), max(used) + 1)
        for row in self.body():
            if len(row.cells) > width:
                raise InputError(
                    f"{self.place(row)}, has {len(row.cells)} cells where {width} are expected. "
                    "Name every column, and put quotation marks around a cell with the delimiter."
                )
            if odd := next(filter(CONTROL_CHARACTER.search, map(row.cell, used)), None):
                raise InputError(
                    f"{self.place(row)}, has a line break or another control character in "
                    f"{odd[:80]!r}. Remove it, and check the quotation marks."
                )
            yield row

    def holds_only(self, column: int, test: Callable[[str], object]) -> bool:
        """Returns whether the column starts with values, and all of its values pass the test."""
        opening = [cell for row in self.opening if (cell := row.cell(column))]
        rest = filter(None, (row.cell(column) for row in self.body()))
        return bool(opening) and all(map(test, opening)) and all(map(test, rest))

    def has_scores(self) -> bool:
        """Returns whether it holds a model's answers. People's have a confidence of 1, or none."""
        cells = (row.cell(column) for column in self.find(headings.SCORE) for row in self.body())
        return not all(map(ONE.fullmatch, filter(None, cells)))

    def describe(self, **columns: Sequence[int]) -> str:
        """Says what is read from which columns, and which are not used."""
        names = {what: some([*map(self.name, each)], 8) for what, each in columns.items() if each}
        unused = self.unused([column for each in columns.values() for column in each])
        names |= {"not used": some(unused, 8)} if unused else {}
        return "Columns: " + "; ".join(f"{what}: {names[what]}" for what in names) + "."

    def place(self, row: Row) -> str:
        return f"{self.path}, line {row.line}"

    def wrong_cell(self, row: Row, column: int, remedy: str) -> InputError:
        cell, name = row.cell(column)[:80], self.name(column)
        return InputError(f"{self.place(row)}, has {cell!r} in its column {name!r}. {remedy}")


def is_flag(cell: str) -> bool:
    return bool(ONE.fullmatch(cell) or ZERO.fullmatch(cell))


def _lines(path: Path, text: str) -> Iterator[str]:
    # Unlike `splitlines`, this makes no copy of the text, and parts it only where editors do.
    for found in re.finditer(r"[^\r\n]*(?:\r\n?|\n|\Z)", text):
        if len(found[0]) > MAX_LINE:
            raise InputError(
                f"{path} has a line past the limit of {MAX_LINE:,} characters. Give each image a "
                "line of its own."
            )
        yield found[0]


def _delimiter(path: Path, text: str) -> str:
    """Returns the one that sets apart the most photos or their heading, or else the most rows.

    `csv.Sniffer` is misled by title rows, and by the dots and slashes in paths.
    """

    def is_telling(cell: str) -> bool:
        return has_picture_suffix(cell) or heading(cell) in headings.CLASS_PATH + headings.BOX_PATH

    def score(delimiter: str) -> float:
        rows = islice(_csv_rows(path, text, delimiter, strict=False), OPENING_ROWS)
        parted = [cells for _, cells in rows if len(cells) > 1]
        return sum(any(map(is_telling, cells)) for cells in parted) or len(parted) / 1000

    # Caffe's lists are text files with a space before the label.
    return max(f"{DELIMITERS} " if path.suffix.lower() == ".txt" else DELIMITERS, key=score)


def _csv_rows(path: Path, text: str, delimiter: str, strict: bool) -> Iterator[Row]:
    """Yields the rows that are not empty, with trimmed cells."""
    line, lines = 1, _lines(path, text)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{path}, line {line}: {error}. Check its quotation marks.") from error


def _keys(path: Path, text: str) -> list[str]:
    """Returns every key whose value fits in a cell."""
    keys: dict[str, None] = {}
    for _, entry in json_lines(path, text):
        keys.update((key, None) for key in entry if _cell(entry[key]) is not None)
        if len(keys) > MAX_KEYS:
            raise InputError(f"{path} is past the limit of {MAX_KEYS:,} keys. Remove spare ones.")
    return list(keys)


def _json_rows(path: Path, text: str, keys: list[str]) -> Iterator[Row]:
    yield Row(0, keys)
    for line, entry in json_lines(path, text):
        yield Row(line, [_cell(entry.get(key)) or "" for key in keys])


def json_lines(path: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, entry in enumerate(_lines(path, text), 1):
        if not entry.strip():
            continue
        try:
            # Numbers stay as they were written, and pandas writes NaN for a missing value.
            found = json.loads(entry, parse_int=str, parse_float=str, parse_constant=lambda _: None)
        except (ValueError, RecursionError):
            found = None
        if not isinstance(found, dict):
            raise InputError(
                f"{path}, line {line}, is not a JSON object, or is nested too deeply. Write one on "
                'each line, as in {"file_name": "1.jpg", "label": "cat"}.'
            )
        yield line, found


def _cell(value: Any) -> str | None:
    """Returns a value as text, with a list as JSON. Anything deeper has no cell."""
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, list | dict) for item in items):
        return None
    texts = [printable(str(item).strip()) for item in items if item is not None]
    return json.dumps(texts, ensure_ascii=False) if isinstance(value, list) else "".join(texts)
