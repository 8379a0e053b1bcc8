"""Recognises what nin-keras wrote, so that it is never read as data and nothing else is replaced.

A picture carries its hash after its last pixel. A table or a video has no room for one, so its
hash is in a hidden receipt beside it.
"""

import hashlib
import io
import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image

from nin_keras import predicted_labels
from nin_keras.files import atomic_path, peek, write_atomically

RUN_KEYS = {"format", "settings", "steps"}
RUN_FILES = {
    *("run.json", "config.yaml", "start.keras", "split.npz", "teacher.npz", "checkpoints", "logs"),
    *("metrics.json", "model.keras", "model.tflite", "labels.txt", "report.html"),
}
SITE_KEYS = {"answers", "latency_ms"}
AUDIT_MARK = b'<meta name="nin-keras-audit"'
SEAL = b"nin-keras sha256:"
SEAL_BYTES = len(SEAL) + 64
# Only files so named are opened to look for the seal, since a data set may have millions.
DRAWN = re.compile(r"-(boxes\.jpg|\d+-.*\.png)$")


def write_picture(path: Path, picture: Image.Image, **options: Any) -> None:
    """Saves a PNG or a JPEG with its seal, which decoders ignore."""
    picture.save(encoded := io.BytesIO(), Image.registered_extensions()[path.suffix], **options)
    content = encoded.getvalue()
    write_atomically(path, content + SEAL + _digest(content))


def is_own_picture(path: Path) -> bool:
    """Whether `write_picture` wrote the file, and nobody has changed it."""
    if not peek(path, SEAL_BYTES, from_end=True).startswith(SEAL):
        return False
    content = path.read_bytes()
    return content.endswith(_digest(content[:-SEAL_BYTES]))


def write_table(path: Path, content: bytes) -> None:
    """Saves a CSV, JSON or other text file with its receipt."""
    with writing(path) as scratch:
        scratch.write_bytes(content)


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Like `atomic_path`, and the file gets a receipt."""
    with atomic_path(path) as scratch:
        yield scratch
        # The receipt also covers the file that is replaced, in case that never happens.
        files = [scratch, path] if matches_receipt(path) else [scratch]
        write_atomically(_receipt(path), b"".join(_file_digest(file) + b"\n" for file in files))


def matches_receipt(path: Path) -> bool:
    """Whether `writing` wrote the file, and nobody has changed it."""
    digests = peek(_receipt(path), 1024).split()
    return bool(digests) and path.is_file() and _file_digest(path) in digests


def is_own_table(path: Path) -> bool:
    """Whether `write_table` wrote the file, and nobody has changed it."""
    return path.suffix.lower() in (".csv", ".json") and matches_receipt(path)


def own_names(folder: str | Path, names: Collection[str]) -> set[str]:
    """Returns those of a folder's entries that are a run's, a site's or an audit's, or drawings."""
    if "known-answers.json" in names and _has_keys(Path(folder, "known-answers.json"), SITE_KEYS):
        return set(names)
    own = {
        name
        for name in filter(DRAWN.search, names)
        if peek(Path(folder, name), SEAL_BYTES, from_end=True).startswith(SEAL)
    }
    predicted = filter(predicted_labels.FOLDER_NAME.fullmatch, names)
    own |= {name for name in predicted if predicted_labels.is_uncorrected(Path(folder, name))}
    if "run.json" in names and _has_keys(Path(folder, "run.json"), RUN_KEYS):
        own |= RUN_FILES
    if "audit.html" in names and AUDIT_MARK in peek(Path(folder, "audit.html"), 4096):
        own |= {"audit.html", "audit.csv"}
    return own


def holds_own_files(folder: str | Path) -> bool:
    """Whether nin-keras wrote anything in the folder, at any depth."""
    return any(
        own_names(parent, files) or any(is_own_table(Path(parent, name)) for name in files)
        for parent, _, files in os.walk(folder)
    )


def _receipt(path: Path) -> Path:
    return path.with_name(f".{path.name}.nin-keras")


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()


def _has_keys(path: Path, keys: set[str]) -> bool:
    try:
        document = json.loads(peek(path))
    except (ValueError, RecursionError):
        return False
    return isinstance(document, dict) and keys.issubset(document)
