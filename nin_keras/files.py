"""Where files go, and how they get there whole."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from nin_keras.errors import InputError

# `Path` turns gs://bucket into gs:/bucket, and `absolute` then puts the working folder before it.
ADDRESS = re.compile(r"(?:^\s*[a-z][a-z\d+.-]+|[/\\](?:gs|s3)):[/\\]+", re.IGNORECASE)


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
