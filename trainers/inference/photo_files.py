"""The photos that a `predict` command is given."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from nin_keras.data.images.photos import RAW_SUFFIXES, UnreadableError, opened
from nin_keras.data.sources.image_files import Walker
from nin_keras.errors import InputError

log = logging.getLogger(__name__)

# Four of a phone's usual photos. Each pixel takes about 11 bytes until it is resized.
PIXELS_AT_ONCE = 50_000_000


def list_photos(paths: Sequence[Path], pictures: Path | None) -> list[Path]:
    """Each folder stands for the photos in it, at any depth.

    Args:
        pictures: The folder that the command draws in. What it drew before is not a photo.
    """
    walker, photos = Walker(), []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Name image files, or folders of them.")
        found = list(map(Path, walker.under(path))) if path.is_dir() else [path]
        if pictures and path.resolve() in pictures.resolve().parents:
            own = path / pictures.resolve().relative_to(path.resolve())
            if drawn := {photo for photo in found if photo.parent == own}:
                log.info(f"Passing over the pictures in {own} ({len(drawn):,}).")
                found = [photo for photo in found if photo not in drawn]
        if not found:
            raise InputError(f"{path} holds no images. Name image files, or folders of them.")
        photos += found
    if walker.others:
        counts = ", ".join(f"{kind} ({count:,})" for kind, count in walker.others.most_common(8))
        log.info(f"Passing over files that are not images: {counts}.")
    return photos


class PixelBudget:
    """Lets threads hold many small photos at once, and only one that is very large."""

    def __init__(self) -> None:
        self._free = PIXELS_AT_ONCE
        self._changed = threading.Condition()

    @contextmanager
    def room_for(self, path: Path) -> Iterator[None]:
        pixels = min(_pixels(path), PIXELS_AT_ONCE)
        with self._changed:
            self._changed.wait_for(lambda: pixels <= self._free)
            self._free -= pixels
        try:
            yield
        finally:
            with self._changed:
                self._free += pixels
                self._changed.notify_all()


def _pixels(path: Path) -> int:
    # To open a raw file is to develop it, and a pipe can be read only once.
    if path.suffix.lower() in RAW_SUFFIXES or not path.is_file():
        return PIXELS_AT_ONCE
    try:
        with path.open("rb") as file, opened(file) as photo:
            return photo.width * photo.height
    except (OSError, UnreadableError):
        return 0  # reading it will say why
