"""Keeps a command's pages out of the user's data."""

import os
from pathlib import Path
from typing import Any

from nin_keras.errors import InputError


def require_apart(file: Path, data: Any) -> None:
    """Refuses to write a file into the folder that the option `data` names, or over its file."""
    if not (isinstance(data, str) and data != "sample" and Path(data).exists()):
        return
    # As it was typed and with its links followed, since the data's readers follow links too.
    for each in (Path(os.path.abspath(file)), file.resolve()):  # noqa: PTH100
        if any(path.exists() and path.samefile(data) for path in (each, *each.parents)):
            raise InputError(
                f"This would write {file} into the data, {data}, which must stay as it is. Give "
                "an `output_dir` outside it."
            )
