"""The tables and pictures that `evaluate` and both `predict` commands write."""

import json
import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from nin_keras import own_files
from nin_keras.errors import InputError
from nin_keras.files import check_writable
from trainers.report.spreadsheet import write_csv

COLUMNS = ("path", "label", "score")
"""The first in every table: a photo, the model's answer and its score."""


def check_output(output: Path, suffixes: Sequence[str] = (".csv", ".json")) -> None:
    """Refuses, before any work, an `output` that cannot be written or would cost a user's file."""
    check_writable("output", output, output.parent)
    if output.is_dir() or output.suffix.lower() not in suffixes:
        endings = " or ".join(suffixes)
        raise InputError(f"`output` must name a file that ends in {endings}. Received {output}.")
    is_empty = output.is_file() and not output.stat().st_size
    if os.path.lexists(output) and not is_empty and not own_files.is_own_table(output):
        raise _refusal(output, "output")


def check_picture(path: Path, option: str) -> None:
    """Refuses to replace a user's picture in the folder that `option` names."""
    if os.path.lexists(path) and not own_files.is_own_picture(path):
        raise _refusal(path, option)


def write_rows(output: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_csv(table := Path(folder, "table.csv"), header, rows)
        _write(output, table.read_bytes())


def write_json(output: Path, document: Any) -> None:
    _write(output, f"{json.dumps(document, indent=1)}\n".encode())


def write_picture(path: Path, picture: Image.Image, option: str, **settings: Any) -> None:
    check_picture(path, option)
    own_files.write_picture(path, picture, **settings)


def is_csv(output: Path) -> bool:
    return output.suffix.lower() == ".csv"


def _write(output: Path, content: bytes) -> None:
    check_output(output)  # again, since it may have been edited during the work
    own_files.write_table(output, content)


def _refusal(path: Path, option: str) -> InputError:
    return InputError(
        f"{path} was not written by this command, or has been edited since, so it is kept. "
        f"Move it away, or choose another `{option}`."
    )
