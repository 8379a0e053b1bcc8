"""The zip archive at the end of an exported file: its labels, its details and its checksum."""

import hashlib
import io
import json
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nin_keras.errors import InputError
from nin_keras.labels import Labels

LABEL_FILE = "labels.txt"
DETAILS_FILES = ("classifier.json", "detector.json")
DETAILS_FORMAT = 2
FILE_SIGNATURE = b"PK\3\4"


def with_archive(model: bytes, labels: Labels, details_file: str, details: dict[str, Any]) -> bytes:
    """Appends the archive. `details` has a "format" if it needs a later one than the first."""
    shared = {"format": 1, "labels": labels.to_json()}
    files = {
        LABEL_FILE: labels.as_lines(),
        details_file: json.dumps(shared | details | {"sha256": hashlib.sha256(model).hexdigest()}),
    }
    content = io.BytesIO(model)
    with zipfile.ZipFile(content, "a") as archive:
        for name, text in files.items():
            # A bare ZipInfo is uncompressed, as the readers need, and has a fixed date.
            archive.writestr(zipfile.ZipInfo(name), text.encode(errors="replace"))
    return content.getvalue()


def read_details(content: bytes, source: str, details_file: str) -> dict[str, Any] | None:
    """What `with_archive` stored under that name, if anything, with its "labels" as `Labels`."""
    with explaining_damage(source), zipfile.ZipFile(io.BytesIO(content)) as archive:
        if any(file.compress_type != zipfile.ZIP_STORED for file in archive.infolist()):
            raise ValueError("its files are compressed")
        if broken := archive.testzip():
            raise ValueError(f"{broken!r} is not as it was written")
        if details_file not in archive.namelist():
            return None
        details = json.loads(archive.read(details_file))
        if details["format"] not in range(1, DETAILS_FORMAT + 1):
            raise InputError(
                f"{source} has metadata in format {details['format']}, and this version reads "
                f"up to format {DETAILS_FORMAT}. Upgrade nin-keras."
            )
        stored = details["labels"]
        labels = Labels(stored["ids"], stored["names"], stored.get("has_unknown", False))
        return details | {"labels": labels}


def verify_checksum(content: bytes, source: str) -> None:
    """Refuses a file that differs from what was exported. One with no checksum passes."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return
    with explaining_damage(source), zipfile.ZipFile(io.BytesIO(content)) as archive:
        ours = [name for name in archive.namelist() if name in DETAILS_FILES]
        starts = [file.header_offset for file in archive.infolist()] or [len(content)]
        if (
            content.count(FILE_SIGNATURE, min(starts)) > len(starts)
            and LABEL_FILE in archive.namelist()
        ):
            raise ValueError("its list of files is incomplete")
    model = memoryview(content)[: min(starts)]
    details = ours and read_details(content, source, ours[0])
    if details and details.get("sha256") not in (None, hashlib.sha256(model).hexdigest()):
        raise InputError(
            f"{source} does not match its checksum: it is damaged, or another tool has changed "
            "it. Copy it again, or export it again."
        )


@contextmanager
def explaining_damage(source: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        struct.error,
        AttributeError,  # the flatbuffers' readers give 0 or None for what is missing
        EOFError,
        LookupError,
        RuntimeError,  # as when a flipped bit says that the archive is encrypted
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{source} has damaged metadata ({error}). Export it again.") from error
