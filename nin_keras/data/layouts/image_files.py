"""Finds the photos under a folder."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nin_keras.data.images.photos import RAW_SUFFIXES, opened
from nin_keras.data.layouts.naming import as_text
from nin_keras.data.wording import LeftOut, printable
from nin_keras.errors import InputError
from nin_keras.files import UnreadableError, accessing
from nin_keras.logs import get_logger
from nin_keras.own_files import own_names

log = get_logger(__name__)

# Besides these, every name that starts with a dot.
CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found", "icon\r"}
TOOLS_FOLDER = re.compile(r"\.(.*(cache|checkpoints|env)|git|dvc|thumb.*|trash.*|tmp.*)", re.I)
# Files so named are meant as pictures, so one that cannot be read is reported.
PICTURE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".pjpeg", ".pjp", ".mpo", ".png", ".apng", ".webp"),
    *(".avif", ".heic", ".heif", ".hif", ".gif", ".bmp", ".dib", ".tif", ".tiff", ".jp2"),
    *(".j2k", ".jxl", ".ppm", ".pgm", ".pbm", ".pnm", ".qoi", ".ico", ".svg", *RAW_SUFFIXES),
)

Entries = list[os.DirEntry[str]]


def children(folder: str | Path) -> tuple[Entries, Entries]:
    """Returns the subfolders and the files, in the same order on every system.

    Clutter is left out, and so are the runs, sites, audits and pictures that nin-keras wrote.
    """
    try:
        with os.scandir(folder) as found:
            entries = [e for e in found if e.name[0] != "." and e.name.lower() not in CLUTTER]
        if own := own_names(folder, [entry.name for entry in entries]):
            entries = [entry for entry in entries if entry.name not in own]
        entries.sort(key=lambda entry: as_text(entry.name))
        return [e for e in entries if e.is_dir()], [e for e in entries if not e.is_dir()]
    except OSError as error:
        raise InputError(
            f"Cannot list {error.filename}: {error.strerror}. Make it readable, or move it away."
        ) from error


def walk(
    folder: str | Path, above: tuple[Path, ...] = (), depth: float = math.inf
) -> Iterator[Entries]:
    """Yields each folder's files. Links are followed, except back to a folder that holds them."""
    real = Path(folder).resolve()
    if depth >= 0 and not any(parent.is_relative_to(real) for parent in above):
        folders, files = children(folder)
        yield files
        for subfolder in folders:
            yield from walk(subfolder.path, (*above, real), depth - 1)


class Walker:
    """Lists photos. Of the other files, it keeps those with `kept_suffixes` and counts the rest."""

    def __init__(self, kept_suffixes: tuple[str, ...] = ()) -> None:
        self.others: Counter[str] = Counter()
        self.kept: list[Path] = []
        self.dangling: dict[str, LeftOut] = {}
        self._kept_suffixes = kept_suffixes

    def log_others(self) -> None:
        """Says which kinds of file were passed over, if any were."""
        if self.others:
            counts = ", ".join(f"{kind} ({count:,})" for kind, count in self.others.most_common(8))
            log.info(f"Passing over files that are not images: {counts}.")

    def under(self, folder: str | Path) -> Iterator[str]:
        return (photo for files in walk(folder) for photo in self.among(files))

    def among(self, files: Entries) -> Iterator[str]:
        self._note_dangling(files)
        # A camera set to "RAW + JPEG" saves every photo twice.
        raw = {file.name for file in files if file.name.lower().endswith(RAW_SUFFIXES)}
        others = (file.name for file in files if raw and file.name not in raw)
        developed = {Path(name).stem for name in others if has_picture_suffix(name)}
        for file in files:
            is_twin = file.name in raw and Path(file.name).stem in developed
            if file.name.lower().endswith(self._kept_suffixes):
                self.kept.append(Path(file))
            elif not is_twin and (has_picture_suffix(file.name) or _starts_as_a_picture(file)):
                yield file.path
            else:
                self.others[Path(file.name).suffix.lower() or "no suffix"] += 1

    def _note_dangling(self, files: Entries) -> None:
        """Notes the links that lead nowhere, since one may be a class or a split."""
        for file in files:
            if file.is_symlink() and not (has_picture_suffix(file.name) or Path(file).exists()):
                cause = f"it is a link to {printable(str(Path(file).readlink()))}, which is missing"
                self.dangling[file.path] = LeftOut(file.path, cause)


def hidden_folders(folder: Path) -> list[str]:
    """Returns those with photos that no known tool made. A class may be called ".308"."""
    hidden = (path for path in folder.glob(".*") if not TOOLS_FOLDER.fullmatch(path.name))
    readable = (path for path in hidden if path.is_dir() and os.access(path, os.R_OK | os.X_OK))
    return sorted(str(path) for path in readable if any(Walker().under(path)))


def has_picture_suffix(name: str) -> bool:
    return name.lower().endswith(PICTURE_SUFFIXES)


def _starts_as_a_picture(file: os.DirEntry[str]) -> bool:
    """Browsers save images with no suffix, or with the end of an address for one."""
    path = Path(file)
    with suppress(UnreadableError), accessing(path), path.open("rb") as content, opened(content):
        return True
    return False
