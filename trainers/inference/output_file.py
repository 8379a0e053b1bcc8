"""The file that `output` names, for `evaluate` and both `predict` commands."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path

from nin_keras.errors import InputError
from nin_keras.files import check_writable

COLUMNS = ("path", "label", "score")
"""The first in every table: a photo, the model's answer and its score."""
OPTIONAL_COLUMN = re.compile(rb",((label|score)_\d+|second_\w+)")
BYTES_SEARCHED = 65_536


def check_output(output: Path, columns: Sequence[str], json_key: str | None = None) -> None:
    """Refuses, before any work, to replace a file such as the user's own table of labels.

    Args:
        columns: Those that the command's table always has.
        json_key: A key near the start of the command's JSON, if it can write that too.
    """
    marks = {".csv": ",".join(columns)} | ({".json": f'"{json_key}": '} if json_key else {})
    check_writable("output", output, output.parent)
    if output.is_dir() or not (mark := marks.get(output.suffix.lower())):
        endings = " or ".join(marks)
        raise InputError(f"`output` must name a file that ends in {endings}. Received {output}.")
    if output.is_file():
        with output.open("rb") as file:
            start = file.read(BYTES_SEARCHED)
        header = start.removeprefix(codecs.BOM_UTF8).partition(b"\n")[0].rstrip()
        searched = [OPTIONAL_COLUMN.sub(b"", header)] if is_csv(output) else start
        if start and mark.encode() not in searched:
            raise InputError(f"{output} was not written by this command. Choose another `output`.")


def is_csv(output: Path) -> bool:
    return output.suffix.lower() == ".csv"
