"""Recognises a TFLite file and its task, with the standard library alone."""

import json
import zipfile
from contextlib import suppress
from pathlib import Path

IDENTIFIER = b"TFL3"
# Of a zip archive and of HDF5, in which Keras saves its models.
KERAS_SIGNATURES = (b"PK\3\4", b"\x89HDF")

DEFAULT_TASK = "classification"
DETAILS_FILES = {
    "classifier.json": DEFAULT_TASK,
    "detector.json": "detection",
    "nin_keras.json": DEFAULT_TASK,
}
"""The names that an exported file's details can have, each with the task if they record none."""

# What the readers of a zip archive and of a flatbuffer raise for damaged bytes.
DAMAGE = (
    zipfile.BadZipFile,
    AttributeError,  # the flatbuffers' readers give 0 or None for what is missing
    EOFError,
    LookupError,
    RuntimeError,  # as when a flipped bit says that the archive is encrypted
    TypeError,
    ValueError,
)


def is_tflite(path: object) -> bool:
    """Returns whether `path` names a TFLite file, whatever its suffix.

    A missing or damaged NAME.tflite counts as one, so that opening it explains the fault.
    """
    if not isinstance(path, str | Path):
        return False
    path, start = Path(path).expanduser(), b""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(8)
    if start[4:] == IDENTIFIER:
        return True
    return path.suffix.lower() == ".tflite" and not start.startswith(KERAS_SIGNATURES)


def task_of(path: str | Path) -> str:
    """Returns the task of a TFLite file. One from elsewhere is taken for a classifier.

    Any damage is left for the code that opens the file to report.
    """
    with suppress(OSError, *DAMAGE), zipfile.ZipFile(Path(path).expanduser()) as archive:
        for file in archive.infolist():
            if file.filename in DETAILS_FILES and file.compress_type == zipfile.ZIP_STORED:
                return json.loads(archive.read(file)).get("task", DETAILS_FILES[file.filename])
    return DEFAULT_TASK
