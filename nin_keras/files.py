"""Where files go, and how they get there whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from nin_keras.errors import InputError


def cache_folder() -> Path:
    """The folder for downloads and normalised images: `NIN_KERAS_CACHE`, or the user's cache."""
    folder = os.environ.get("NIN_KERAS_CACHE") or platformdirs.user_cache_dir("nin-keras")
    return Path(folder).expanduser()


def check_writable(name: str, value: Path, folder: Path) -> None:
    existing = next(p for p in (folder, *folder.absolute().parents) if p.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"`{name}={value}`: {existing} is not a writable folder. Name one.")


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yields a scratch path that replaces `path` if the block succeeds, and is removed if not."""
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
