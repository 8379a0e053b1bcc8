"""Reads annotation files within their limits, and tells them from others that lie about."""

import codecs
import re
from contextlib import suppress
from pathlib import Path

from nin_keras.data.sources.naming import role_of
from nin_keras.detection.data.annotations import AnnotationError

LARGEST_FILE = 20_000_000


def read_bytes(file: Path, limit: int = LARGEST_FILE) -> bytes:
    try:
        if file.stat().st_size > limit or not file.is_file():
            raise AnnotationError(f"it is not a file of at most {limit / 1e6:,.0f} MB")
        return file.read_bytes()
    except OSError as error:
        raise AnnotationError(f"it cannot be opened ({error.strerror})") from error


def read_text(file: Path) -> str:
    """UTF-8, or UTF-16 with the byte-order mark that Notepad and PowerShell give it."""
    content = read_bytes(file)
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    with suppress(UnicodeError):
        if "\0" not in (text := content.decode("utf-16" if is_wide else "utf-8-sig")):
            return text
    raise AnnotationError("it is not UTF-8 text: save it as UTF-8")


def read_lines(file: Path) -> list[str]:
    """Those that are not empty, trimmed."""
    return list(filter(None, map(str.strip, read_text(file).splitlines())))


def may_hold_a_split(file: Path) -> bool:
    """Going on without such a file would mislead, so a fault in it stops the run."""
    return bool(role_of(file.stem) or re.search("annotations|instances|coco", file.name.lower()))
