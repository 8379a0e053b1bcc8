"""The photos that `predict` is given, as files or in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from nin_keras.data import read_image
from nin_keras.data.arrays import as_rgb
from nin_keras.data.images.photos import RAW_SUFFIXES, opened
from nin_keras.data.layouts.image_files import Walker
from nin_keras.errors import InputError
from nin_keras.evaluation.ensemble import DECODING_THREADS
from nin_keras.files import UnreadableError
from nin_keras.logs import get_logger
from nin_keras.own_files import holds_own_files
from nin_keras.predicted_labels import has_receipt

log = get_logger(__name__)

# Four of a phone's usual photos. Each pixel takes about 11 bytes until it is resized.
PIXELS_AT_ONCE = 50_000_000


@dataclass(frozen=True)
class Photo:
    name: str
    """Its path, or its place among the photos, as in "images[0]"."""
    source: Any
    """A path, an array or a Pillow image."""

    def read(self) -> np.ndarray:
        return read_image(self.source) if isinstance(self.source, Path) else as_rgb(self.source)


def list_photos(images: Sequence[Any]) -> list[Photo]:
    """Returns each photo. A batch stands for its images, and a folder for those at any depth."""
    walker = Walker()
    sources = [source for image in images for source in _sources(image, walker)]
    for link in walker.dangling.values():
        log.warning(f"Passing over {link}.")
    walker.log_others()
    if not sources:
        raise InputError("`images` is an empty batch.")
    return [
        Photo(str(source) if isinstance(source, Path) else f"images[{place}]", source)
        for place, source in enumerate(sources)
    ]


def _sources(image: Any, walker: Walker) -> Sequence[Any]:
    if isinstance(image, Image.Image):
        return [image]
    if not isinstance(image, Path):
        pixels = np.asarray(image)
        return list(pixels) if pixels.ndim == 4 else [pixels]
    if not image.exists():
        raise InputError(f"{image} does not exist. Name image files, or folders of them.")
    found = _photos_under(image, walker) if image.is_dir() else [image]
    if not found and holds_own_files(image):
        raise InputError(f"{image} holds only what nin-keras wrote. Name a folder of photos.")
    if not found:
        raise InputError(f"{image} holds no images. Name photos, folders of them, or videos.")
    return found


def _photos_under(folder: Path, walker: Walker) -> list[Path]:
    """Leaves out the copies among predicted labels, unless their own folder was named."""
    found = list(map(Path, walker.under(folder)))
    below = {
        each for each in {photo.parent for photo in found} if folder not in (each, each.parent)
    }
    copies = {each for each in below if has_receipt(each.parent)}
    return [photo for photo in found if photo.parent not in copies]


def decoding_threads(photos: Sequence[Photo]) -> int:
    """Returns fewer threads for large photos, since malloc keeps what each thread frees."""
    largest = max([1, *(_pixels(x.source) for x in photos if isinstance(x.source, Path))])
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
