"""The photos that a `predict` command is given."""

from collections.abc import Sequence
from pathlib import Path

from nin_keras.data.images.photos import RAW_SUFFIXES, UnreadableError, opened
from nin_keras.data.layouts.image_files import Walker
from nin_keras.errors import InputError
from nin_keras.evaluation.ensemble import DECODING_THREADS
from nin_keras.logs import get_logger
from nin_keras.own_files import holds_own_files

log = get_logger(__name__)

# Four of a phone's usual photos. Each pixel takes about 11 bytes until it is resized.
PIXELS_AT_ONCE = 50_000_000


def list_photos(paths: Sequence[Path]) -> list[Path]:
    """Each folder stands for the photos in it, at any depth, but not for what nin-keras drew."""
    walker, photos = Walker(), []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Name image files, or folders of them.")
        found = list(map(Path, walker.under(path))) if path.is_dir() else [path]
        if not found and holds_own_files(path):
            raise InputError(f"{path} holds only what nin-keras wrote. Name a folder of photos.")
        if not found:
            raise InputError(f"{path} holds no images. Name image files, or folders of them.")
        photos += found
    for link in walker.dangling.values():
        log.warning(f"Passing over {link}.")
    if walker.others:
        counts = ", ".join(f"{kind} ({count:,})" for kind, count in walker.others.most_common(8))
        log.info(f"Passing over files that are not images: {counts}.")
    return photos


def decoding_threads(photos: Sequence[Path]) -> int:
    """Fewer for large photos. To take turns would not do: malloc keeps what each thread frees."""
    largest = max(1, *map(_pixels, photos))
    return min(DECODING_THREADS, PIXELS_AT_ONCE // largest or 1)


def _pixels(path: Path) -> int:
    # To open a raw file is to develop it, and a pipe can be read only once.
    if path.suffix.lower() in RAW_SUFFIXES or not path.is_file():
        return PIXELS_AT_ONCE
    try:
        with path.open("rb") as file, opened(file) as photo:
            return photo.width * photo.height
    except (OSError, UnreadableError):
        return 0  # reading it will say why
