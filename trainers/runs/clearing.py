"""Finds and removes a run's files, whose folders may be links to other disks.

`folders` is checkpoints/ or logs/, and then the folder in it of each phase.
"""

import os
import re
import uuid
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from nin_keras.errors import InputError

CHECKPOINT = re.compile(r"step-\d{9,}\.(npz|damaged)")
EVENTS = re.compile(r"events\.out\.tfevents\..*")


def checkpoint_files(folders: Sequence[Path]) -> list[Path]:
    return _named(folders, CHECKPOINT)


def event_files(folders: Sequence[Path]) -> list[Path]:
    """Returns TensorBoard's files, but for those behind a link, which may be any program's."""
    inside = (path for path in folders if not (path.is_symlink() or folders[0].is_symlink()))
    return _named(inside, EVENTS)


def require_usable(folders: Sequence[Path]) -> None:
    """Refuses a checkpoints/ or logs/ that a run could not write to."""
    for path in filter(os.path.lexists, folders):
        if not path.exists():
            raise InputError(
                f"{path} is a link to {path.readlink()}, which is missing. Mount or create that "
                "folder, or remove the link."
            )
        if not path.is_dir() or not os.access(path, os.W_OK | os.X_OK):
            raise InputError(f"{path} is not a writable folder. Make it one, or move it away.")


def remove_together(files: Iterable[Path]) -> None:
    """Removes all of the files or none. Of a link, it removes only the link."""
    aside = []
    with ExitStack() as undo:
        for path in filter(os.path.lexists, files):
            if path.is_dir() and not path.is_symlink():
                raise InputError(f"{path} is a folder, and a run writes a file there. Move it.")
            # If the process is killed, the next run sweeps files of this name away.
            aside.append(path.rename(path.with_name(f".partial-{uuid.uuid4().hex}")))
            undo.callback(aside[-1].rename, path)
        undo.pop_all()
    for path in aside:
        path.unlink()


def remove_if_empty(folders: Sequence[Path]) -> None:
    """Removes empty folders. A link stays, so that the next run uses the same disk."""
    for path in reversed(folders):
        with suppress(OSError):
            path.rmdir()


def _named(folders: Iterable[Path], pattern: re.Pattern[str]) -> list[Path]:
    files = (path for folder in folders for path in folder.glob("*"))
    return sorted(path for path in files if pattern.fullmatch(path.name))
