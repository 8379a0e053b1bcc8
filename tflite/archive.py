"""The zip archive at the end of an exported file: its labels, its details and its checksum."""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from nin_keras.errors import InputError
from nin_keras.labels import Labels

LABEL_FILE = "labels.txt"
DETAILS_FORMAT = 4
FILE_SIGNATURE = b"PK\3\4"

DEFAULT_TASK = "classification"
DETAILS_FILES = {
    "classifier.json": DEFAULT_TASK,
    "detector.json": "detection",
    "nin_keras.json": DEFAULT_TASK,
}
"""The names that an exported file's details can have, each with the task if they record none."""


def with_archive(
    model: bytes,
    labels: Labels,
    details_file: str,
    details: dict[str, Any],
    others: Mapping[str, str] = {},
) -> bytes:
    """Appends the archive. `details` has a "format" if it needs a later one than the first."""
    shared = {"format": 1, "labels": labels.to_json()}
    files = {
        LABEL_FILE: labels.as_lines(),
        details_file: json.dumps(shared | details | {"sha256": hashlib.sha256(model).hexdigest()}),
        **others,
    }
    content = io.BytesIO(model)
    with zipfile.ZipFile(content, "a") as archive:
        for name, text in files.items():
            # A bare ZipInfo is uncompressed, as the readers need, and has a fixed date.
            archive.writestr(zipfile.ZipInfo(name), text.encode(errors="replace"))
    return content.getvalue()


def read_archive(content: bytes) -> dict[str, bytes]:
    """Returns the archive's files by name."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if any(file.compress_type != zipfile.ZIP_STORED for file in archive.infolist()):
            raise ValueError("its files are compressed")
        return {name: archive.read(name) for name in archive.namelist()}


def read_details(content: bytes, source: str) -> dict[str, Any] | None:
    """Returns what `with_archive` stored, with its "task", or None for a file from elsewhere.

    A file that differs from what was exported is refused.
    """
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return None
    with explaining_damage(source), zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = archive.namelist()
        start = min((file.header_offset for file in archive.infolist()), default=len(content))
        if LABEL_FILE in names and content.count(FILE_SIGNATURE, start) > len(names):
            raise ValueError("its list of files is incomplete")
        if not (name := next(filter(DETAILS_FILES.get, names), None)):
            return None
        details = {"task": DETAILS_FILES[name]} | json.loads(read_archive(content)[name])
        if details["format"] not in range(1, DETAILS_FORMAT + 1):
            raise InputError(
                f"{source} has metadata in format {details['format']}, and this version reads "
                f"up to format {DETAILS_FORMAT}. Upgrade nin-keras."
            )
    if details.get("sha256") not in (None, hashlib.sha256(memoryview(content)[:start]).hexdigest()):
        raise InputError(
            f"{source} does not match its checksum: it is damaged, or another tool has changed "
            "it. Copy it again, or export it again."
        )
    return details


@contextmanager
def explaining_damage(source: str) -> Iterator[None]:
    """Turns a failure to read the file's metadata into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # zipfile and flatbuffers raise whatever the damage happens to cause
        raise InputError(f"{source} has damaged metadata ({error}). Export it again.") from error
