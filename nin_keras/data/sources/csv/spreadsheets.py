"""Rows of a table, as spreadsheets save them."""

import codecs
import csv
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from nin_keras.errors import InputError

DELIMITERS = "\t;|,"  # the rarer first, since it wins a tie
OPENING_ROWS = 200
MAX_BYTES = 1_000_000_000
MAX_LINE = 1_000_000
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_rows(path: Path, is_telling: Callable[[str], bool]) -> Iterator[Row]:
    """The rows that are not empty, with trimmed cells.

    The delimiter is the one that sets apart the most cells that `is_telling` recognises, or
    else the most rows. `csv.Sniffer` is misled by title rows, and by the dots and slashes in paths.
    """

    def score(delimiter: str) -> float:
        rows = itertools.islice(_rows(path, delimiter, strict=False), OPENING_ROWS)
        parted = [cells for _, cells in rows if len(cells) > 1]
        return sum(any(map(is_telling, cells)) for cells in parted) or len(parted) / 1000

    # Caffe's lists are text files with a space before the label.
    delimiters = DELIMITERS + " " * (path.suffix.lower() == ".txt")
    return _rows(path, max(delimiters, key=score), strict=True)


def heading(cell: str) -> str:
    """The same for "File Name", "file_name" and "filename"."""
    return re.sub(r"[\W_]", "", cell).casefold()


def require_plain_text(path: Path, row: Row, columns: tuple[int, ...]) -> None:
    for cell in map(row.cell, columns):
        if CONTROL_CHARACTER.search(cell):
            raise InputError(
                f"{path}, line {row.line}, has a line break or another control character in "
                f"{cell[:80]!r}. Remove it, and check the quotation marks."
            )


def text_lines(path: Path) -> Iterator[str]:
    """UTF-8, or UTF-16 with the byte-order mark that Excel and Notepad give it."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_BYTES:,} bytes. Shorten the list.")
        with path.open("rb") as start:
            is_wide = start.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        with path.open(encoding="utf-16" if is_wide else "utf-8-sig", newline="") as file:
            while line := file.readline(MAX_LINE + 1):
                if line.count("\0") > len(line) / 3:  # a wider encoding, or no text at all
                    raise UnicodeError
                if len(line) > MAX_LINE:
                    raise InputError(
                        f"{path} has a line past the limit of {MAX_LINE:,} characters. Give each "
                        "image a line of its own."
                    )
                yield line
    except UnicodeError as error:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Make it readable.") from error


def _rows(path: Path, delimiter: str, strict: bool) -> Iterator[Row]:
    line = 1
    reader = csv.reader(text_lines(path), delimiter=delimiter, skipinitialspace=True, strict=strict)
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
