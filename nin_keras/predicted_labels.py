"""Tells the YOLO labels that `predict` wrote from those that a person has corrected since.

Their folder has `images/`, `labels/` and a receipt, which lists hashes as `sha256sum` does.
"""

import hashlib
import re
from pathlib import Path

from nin_keras.files import peek, write_atomically

RECEIPT = "unconfirmed.sha256"
CLASSES = "classes.txt"
FOLDER_NAME = re.compile(r"yolo(-\d+)?")


def write_receipt(folder: Path) -> None:
    lines = (f"{_digest(file)}  {file.relative_to(folder).as_posix()}\n" for file in _files(folder))
    write_atomically(folder / RECEIPT, "".join(lines))


def has_receipt(folder: Path) -> bool:
    return (folder / RECEIPT).is_file()


def unchanged_labels(folder: Path) -> list[Path]:
    """Returns the photos' label files that are still as `predict` wrote them."""
    return [file for file, digest in _listed_labels(folder).items() if _digest(file) == digest]


def is_uncorrected(folder: Path) -> bool:
    """Returns whether `predict` wrote the folder, and nobody has changed any of its labels."""
    return has_receipt(folder) and unchanged_labels(folder) == list(_listed_labels(folder))


def is_replaceable(folder: Path) -> bool:
    """Returns whether the folder has exactly what `predict` wrote, so that no work can be lost."""
    if folder.is_symlink() or not has_receipt(folder):
        return False
    return _listed(folder) == {file: _digest(file) for file in _files(folder)}


def _files(folder: Path) -> list[Path]:
    every = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(file for file in every if file != folder / RECEIPT and file.name != ".DS_Store")


def _listed(folder: Path) -> dict[Path, str]:
    text = peek(folder / RECEIPT, -1).decode(errors="replace")
    rows = re.findall(r"^([0-9a-f]{64})  ((?:images|labels)/[^/\\\0\r\n]+)", text, re.MULTILINE)
    return {folder / name: digest for digest, name in rows}


def _listed_labels(folder: Path) -> dict[Path, str]:
    listed = _listed(folder).items()
    return {file: each for file, each in listed if file.suffix == ".txt" and file.name != CLASSES}


def _digest(file: Path) -> str | None:
    return hashlib.sha256(peek(file, -1)).hexdigest() if file.is_file() else None
