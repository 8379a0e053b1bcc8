"""Zip and tar archives, unpacked once into the cache."""

import hashlib
import json
import lzma
import os
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import IO

from nin_keras.data.images.cache import locked_folder
from nin_keras.data.layouts.image_files import children
from nin_keras.data.layouts.naming import role_of
from nin_keras.errors import InputError
from nin_keras.files import peek, write_atomically
from nin_keras.logs import get_logger
from nin_keras.progress import progress

log = get_logger(__name__)

ARCHIVE = re.compile(r"(.+?)\.(zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz))", re.IGNORECASE)
ARCHIVE_SUFFIXES: tuple[str, ...] = (".zip", ".tar", ".tgz", ".tbz", ".tbz2", ".txz", ".gz")
ARCHIVE_SUFFIXES += (".bz2", ".xz", ".zst", ".7z", ".rar")
PAPERWORK = re.compile(r"readme|licen[cs]e|citation", re.IGNORECASE)
MAX_BYTES = 200_000_000_000
# Photos hardly compress, so a large archive that swells more than this holds something else.
MAX_RATIO, BYTES_AT_ANY_RATIO = 100, 1_000_000_000
MAX_FILES = 3_000_000
MAX_DEPTH = 50
REMEDY = "If you trust it, unpack it yourself and give the folder."
# RuntimeError is zipfile's answer to a password or to an unknown compression.
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError)

# A file's name, size and content. A link or a device has no content.
Member = tuple[str, int, IO[bytes] | None]


def unpacked(path: Path) -> Path:
    """The folder that holds an archive's contents. Any other path is returned as it is.

    Raises:
        InputError: The archive is damaged or past a limit, or it points outside itself.
    """
    named = ARCHIVE.fullmatch(path.name)
    if not (named and path.is_file()):
        return path

    def unpack(folder: Path) -> None:
        try:
            _unpack(path, folder)
        except UnicodeDecodeError as error:
            raise InputError(
                f"{path} has a name that is not UTF-8: {error.object!r}. {REMEDY}"
            ) from error
        except (*DAMAGE, OSError, ValueError) as error:
            # gzip and bz2 report damage as an OSError with no number.
            if isinstance(error, InputError) or getattr(error, "errno", None):
                raise
            raise InputError(
                f"{path} is damaged, encrypted or packed in an unknown way. Copy it again, or "
                "unpack it yourself and give the folder."
            ) from error

    return _innermost(cached([path], named[1].strip(".") or "archive", unpack))


def cached(files: Sequence[Path], name: str, unpack: Callable[[Path], None]) -> Path:
    """Returns the folder that `unpack` fills from `files`, again if they change or it is pruned."""
    # Not the change time, which chmod moves. The ends hold a zip's checksums and Parquet's index.
    stamp = hashlib.sha256()
    for file in files:
        stamp.update(f"{file.stat().st_size} {file.stat().st_mtime_ns}".encode())
        stamp.update(peek(file, 1 << 20) + peek(file, 1 << 20, from_end=True))
    with locked_folder("archives-v2", files[0], stamp.hexdigest()) as home:
        folder, scratch, receipt = home / name, home / ".partial", home / ".files.json"
        if receipt.is_file() and _files_in(folder) >= set(json.loads(receipt.read_bytes())):
            return folder
        log.info(f"Unpacking {files[0]} into {folder}.")
        shutil.rmtree(scratch, ignore_errors=True)  # a killed run leaves it
        try:
            scratch.mkdir()
            unpack(scratch)
            write_atomically(receipt, json.dumps(sorted(_files_in(scratch))))
            shutil.rmtree(folder, ignore_errors=True)
            return scratch.rename(folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _files_in(folder: Path) -> set[str]:
    start = len(str(folder))
    return {f"{parent[start:]}/{name}" for parent, _, names in os.walk(folder) for name in names}


def _unpack(path: Path, folder: Path) -> None:
    limit = min(MAX_BYTES, max(BYTES_AT_ANY_RATIO, MAX_RATIO * path.stat().st_size))
    members = _zip_members(path) if path.suffix.lower() == ".zip" else _tar_members(path)
    size, files = 0, progress(members, "Unpacking", unit=" files")
    for count, (written, length, content) in enumerate(files, 1):
        # Windows's rules are the stricter: either slash parts folders, and "C:" is a root.
        name = PureWindowsPath(written)
        size += length
        if content is None:
            raise InputError(f"{path} holds {written!r}, a link or a device. {REMEDY}")
        faults = {
            f"holds {written!r}, which lies outside it": name.anchor or ".." in name.parts,
            f"nests folders past the limit of {MAX_DEPTH}": len(name.parts) > MAX_DEPTH,
            f"is past the limit of {MAX_FILES:,} files": count > MAX_FILES,
            f"unpacks past its limit of {limit:,} bytes": size > limit,
        }
        if fault := next((text for text, holds in faults.items() if holds), None):
            raise InputError(f"{path} {fault}. {REMEDY}")
        target = Path(f"{folder}/{name.as_posix()}")  # joining would start afresh at "a/C:/b"
        target.parent.mkdir(parents=True, exist_ok=True)
        copy = folder.with_name(".repeat") if target.exists() else target
        with copy.open("wb") as file:
            shutil.copyfileobj(content, file)
        if copy != target and copy.read_bytes() != target.read_bytes():
            raise InputError(
                f"{path} holds different files under the one name {written!r}, so one would be "
                "lost. Pack it again with a name for each, or give the folder that it was made of."
            )


def _zip_members(path: Path) -> Iterator[Member]:
    # macOS writes UTF-8 without setting its flag.
    with zipfile.ZipFile(path, metadata_encoding="utf-8") as archive:
        for entry in archive.infolist():
            if stat.S_ISLNK(entry.external_attr >> 16):
                yield entry.filename, 0, None
            elif not entry.filename.endswith(("/", "\\")):
                with archive.open(entry) as content:
                    yield entry.filename, entry.file_size, content


def _tar_members(path: Path) -> Iterator[Member]:
    with tarfile.open(path) as archive:
        for entry in archive:
            if not entry.isdir():
                yield entry.name, entry.size, archive.extractfile(entry) if entry.isfile() else None
        # tarfile takes a damaged or missing header for the end. The true end is all zeros.
        if set(archive.fileobj.read(1 << 20)) != {0}:
            raise EOFError("it ends too early")


def _innermost(folder: Path) -> Path:
    """Most archives wrap their contents in one folder, which is no class."""
    folders, files = children(folder)
    is_wrapper = len(folders) == 1 and all(PAPERWORK.match(file.name) for file in files)
    return _innermost(Path(folders[0])) if is_wrapper and not role_of(folders[0].name) else folder
