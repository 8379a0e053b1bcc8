"""Writes CSV files whose text a spreadsheet shows, and never runs."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

# Spreadsheets pass over leading space, and East Asian ones take the full-width signs too.
FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    """Returns a CSV file. Text is quoted, and gets an apostrophe if it starts like a formula."""
    table = io.StringIO()
    csv.writer(table).writerow(map(_inert, header))
    csv.writer(table, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, row) for row in rows)
    text = table.getvalue()
    # Excel needs a byte order mark to read more than ASCII. A file's name need not be Unicode.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")


def _inert(cell: Any) -> Any:
    cell = str(cell) if isinstance(cell, Path) else cell
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
