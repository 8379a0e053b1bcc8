"""The tables and pictures that `evaluate` and `predict` write."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from nin_keras import own_files
from nin_keras.errors import InputError
from nin_keras.evaluation.matching import fold
from nin_keras.files import check_writable
from nin_keras.logs import get_logger
from trainers.inference.photos import Photo
from trainers.report.spreadsheet import csv_bytes

log = get_logger(__name__)

COLUMNS = ("path", "label", "score")
"""The first in every table: a photo, the model's answer and its score."""
# Of each of the two parts of a picture's name. File systems allow 255 in all.
NAME_BYTES = 100
NOT_IN_FILE_NAMES = re.compile(r'[\x00-\x20/\\:*?"<>|]+')


def check_output(output: Path, option: str = "output") -> None:
    """Refuses, before any work, an `output` that cannot be written or would cost a user's file."""
    check_writable(option, output, output.parent)
    is_empty = output.is_file() and not output.stat().st_size
    if os.path.lexists(output) and not is_empty and not own_files.matches_receipt(output):
        raise _refusal(output, option)


def check_picture(path: Path, option: str) -> None:
    """Refuses to replace a user's picture in the folder that `option` names."""
    if os.path.lexists(path) and not own_files.is_own_picture(path):
        raise _refusal(path, option)


def write_table(
    output: Path, document: Any, header: Sequence[str], rows: Iterable[Sequence[Any]]
) -> None:
    """Writes the rows if `output` is a CSV file, and otherwise the document as JSON."""
    if output.suffix.lower() == ".csv":
        content = csv_bytes(header, rows)
    else:
        content = f"{json.dumps(document, indent=1)}\n".encode()
    check_output(output)  # again, since it may have been edited during the work
    own_files.write_table(output, content)
    log.info("Wrote %s.", output)


def write_picture(path: Path, picture: Image.Image, option: str, **settings: Any) -> None:
    check_picture(path, option)
    own_files.write_picture(path, picture, **settings)


def distinct_stems(photos: Sequence[Photo]) -> list[str]:
    """Returns names for pictures, numbered if cats/1.jpg and dogs/1.jpg would share one."""
    stems = [for_file_name(Path(photo.name).stem) for photo in photos]
    if len(set(map(fold, stems))) == len(photos):
        return stems
    return [f"{number}-{stem}" for number, stem in enumerate(stems, 1)]


def for_file_name(text: str) -> str:
    safe = NOT_IN_FILE_NAMES.sub("_", text)
    return safe.encode(errors="replace")[:NAME_BYTES].decode(errors="ignore")


def _refusal(path: Path, option: str) -> InputError:
    return InputError(
        f"{path} was not written by this command, or has been edited since, so it is kept. "
        f"Move it away, or choose another `{option}`."
    )
