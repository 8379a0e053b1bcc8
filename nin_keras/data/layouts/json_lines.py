"""A JSON object on each line, read as the rows of a table."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from nin_keras.data.wording import printable
from nin_keras.errors import InputError

SUFFIXES = (".jsonl", ".ndjson")
MAX_KEYS = 1000


def rows(path: Path, lines: Callable[[], Iterator[str]]) -> Iterator[tuple[int, list[str]]]:
    """Yields a header with every key whose value fits in a cell, then each line and its cells."""
    keys: dict[str, None] = {}
    for _, cells in _objects(path, lines()):
        keys.update(dict.fromkeys(cells))
        if len(keys) > MAX_KEYS:
            raise InputError(f"{path} is past the limit of {MAX_KEYS:,} keys. Remove spare ones.")
    yield 0, list(keys)
    for line, cells in _objects(path, lines()):
        yield line, [cells.get(key, "") for key in keys]


def _objects(path: Path, lines: Iterator[str]) -> Iterator[tuple[int, dict[str, str]]]:
    for line, text in enumerate(lines, 1):
        if not text.strip():
            continue
        try:
            # Numbers stay as they were written, and pandas writes NaN for a missing value.
            found = json.loads(text, parse_int=str, parse_float=str, parse_constant=lambda _: None)
        except (ValueError, RecursionError):
            found = None
        if not isinstance(found, dict):
            raise InputError(
                f"{path}, line {line}, is not a JSON object, or is nested too deeply. Write one on "
                'each line, as in {"file_name": "1.jpg", "label": "cat"}.'
            )
        yield line, {key: cell for key in found if (cell := _cell(found[key])) is not None}


def _cell(value: Any) -> str | None:
    """Returns a value as text, with a list joined by commas. Anything deeper has no cell."""
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, list | dict) for item in items):
        return None
    return printable(",".join(str(item).strip() for item in items if item is not None))
