"""Tells the formats of model and weights files apart."""

import re
from pathlib import Path

ARCHIVE, HDF5, TFLITE = ".keras", ".h5", ".tflite"
# How each format begins, by its usual suffix.
SIGNATURES = {
    ARCHIVE: rb"PK\x03\x04.{26}(metadata\.json|config\.json|model\.weights\.h5)",
    HDF5: rb"\x89HDF\r\n\x1a\n",
    TFLITE: rb".{4}TFL3",
    ".safetensors": rb".{4}\x00{4}\{",
    ".caffemodel": rb"\n.[ -~]*[\x12\x1a\xa2]",  # the network's name, then a layer or an input
}
SIGNATURE_BYTES = 256


def format_of(path: str | Path) -> str:
    """Returns the usual suffix of the file's contents, or its own if they do not tell."""
    path, start = Path(path).expanduser(), b""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(SIGNATURE_BYTES)
    found = (suffix for suffix, begins in SIGNATURES.items() if re.match(begins, start, re.DOTALL))
    return next(found, path.suffix.lower())
