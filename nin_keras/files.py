"""Where files go, how they get there whole, and why one cannot be read."""

import os
import re
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from nin_keras.errors import InputError

# `Path` turns gs://bucket into gs:/bucket, and `absolute` then puts the working folder before it.
ADDRESS = re.compile(r"(?:^\s*[a-z][a-z\d+.-]+|[/\\](?:gs|s3)):[/\\]+", re.IGNORECASE)


class UnreadableError(Exception):
    """Says why a file or a part of one cannot be used, as a phrase that follows its name."""


@contextmanager
def required(path: str | Path) -> Iterator[None]:
    """Turns an `UnreadableError` into an `InputError`, for a file that cannot be done without."""
    try:
        yield
    except UnreadableError as error:
        raise InputError(f"Cannot use {path}: {error}.") from error


def file_status(path: str | Path) -> os.stat_result:
    """Returns a regular file's status, or raises an `UnreadableError`."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a `Path` takes longer than the call)
    except OSError as error:
        raise _cannot_open(error) from error
    if not stat.S_ISREG(status.st_mode):
        raise UnreadableError("it is not a file")
    return status


@contextmanager
def accessing(path: str | Path) -> Iterator[os.stat_result]:
    """Yields a regular file's status, and turns an `OSError` into an `UnreadableError`."""
    try:
        yield file_status(path)
    except OSError as error:
        raise _cannot_open(error) from error


def _cannot_open(error: OSError) -> UnreadableError:
    return UnreadableError(f"it cannot be opened ({error.strerror})")


def peek(path: Path, count: int = 20_000_000, from_end: bool = False) -> bytes:
    """Returns the first or last bytes of a file, or none if they cannot be read."""
    with suppress(UnreadableError), accessing(path), path.open("rb") as file:
        if from_end:
            file.seek(-count, os.SEEK_END)
        return file.read(count)
    return b""


def refuse_address(path: str | Path) -> None:
    """Refuses an address such as gs://bucket/run, which would pass for a local folder."""
    if found := ADDRESS.search(text := str(path)):
        is_gcs = found[0].strip("/\\: ").lower() == "gs"
        mount = f" On Vertex AI, that is /gcs/{text[found.end() :]}." if is_gcs else ""
        raise InputError(
            f"{text} is an address. Download or mount it, and give the local path.{mount}"
        )


def cache_folder() -> Path:
    """The folder for downloads and normalised images: `NIN_KERAS_CACHE`, or the user's cache."""
    folder = os.environ.get("NIN_KERAS_CACHE") or platformdirs.user_cache_dir("nin-keras")
    refuse_address(folder)
    return Path(folder).expanduser()


def check_writable(name: str, value: Path, folder: Path) -> None:
    refuse_address(value)
    existing = next(p for p in (folder, *folder.absolute().parents) if p.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"`{name}={value}`: {existing} is not a writable folder. Name one.")


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yields a scratch path that replaces `path` if the block succeeds, and is removed if not."""
    refuse_address(path)
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Keras and Pillow choose the format by the suffix.
    scratch = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: str | Path, content: bytes | str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
