"""Finds the files of a loaded split that are no longer as they were when it was checked."""

import hashlib
from pathlib import Path

import numpy as np

from nin_keras.data.dataset import Split
from nin_keras.data.images.storage import EncodedImages
from nin_keras.data.wording import printable


def changed_files(split: Split, since: float) -> list[str]:
    """Of the files that have kept their size, it reads only those touched after `since`."""
    images = split._images
    if not isinstance(images, EncodedImages):
        return []
    spans = ((images.paths[row], images.table[row]) for row in split._rows)
    changed = (path for path, span in spans if not _is_intact(Path(path), span, since))
    return list(map(printable, dict.fromkeys(changed)))


def _is_intact(path: Path, span: np.void, since: float) -> bool:
    try:
        status = path.stat()
        if status.st_size != span["file_size"]:
            return False
        # A copy in the cache is named by its original's digest, and is never rewritten.
        if status.st_ctime < since or path.name == span["digest"].tobytes().hex():
            return True
        with path.open("rb") as file:
            file.seek(span["offset"])
            digest = hashlib.sha256(file.read(span["length"])).digest()
    except OSError:
        return False
    return digest.startswith(span["digest"].tobytes())
