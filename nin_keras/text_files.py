"""The one way from a user's file to text."""

from pathlib import Path

import webencodings

from nin_keras.files import UnreadableError, accessing

MAX_BYTES = 20_000_000
REMEDY = 'save it as UTF-8, which a spreadsheet calls "CSV UTF-8"'


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    with accessing(path) as status:
        if status.st_size > limit:
            raise UnreadableError(f"it is too large: it may have at most {limit / 1e6:,.0f} MB")
        return path.read_bytes()


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """Reads UTF-8, or the UTF-16 that a byte-order mark announces. Line endings are kept."""
    try:
        text, _ = webencodings.decode(read_bytes(path, limit), "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        fault = f"{error.encoding.upper()} text ({error.reason} at byte {error.start:,})"
        raise UnreadableError(f"it is not {fault}: {REMEDY}") from error
    if "\0" in text:
        raise UnreadableError(f"it is not UTF-8 text, since it holds zero bytes: {REMEDY}")
    return text


def read_lines(path: Path) -> list[str]:
    """Returns the lines that are not empty, trimmed."""
    return list(filter(None, map(str.strip, read_text(path).splitlines())))
