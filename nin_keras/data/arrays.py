"""Images and labels that a program already holds in memory."""

import math
from collections.abc import Sequence, Set
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from PIL import Image

from nin_keras.data.dataset import Dataset
from nin_keras.data.images.photos import upright_rgb
from nin_keras.data.images.storage import ArrayImages, OriginalArray
from nin_keras.data.images.validation import MAX_PIXELS_IN_PLACE, SHRUNK_PIXELS
from nin_keras.data.splits import Collection, assemble
from nin_keras.data.targets import LabelSets
from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.resizing import resize


def from_arrays(
    images: Any,
    labels: Any,
    validation_fraction: float | None,
    seed: int,
    multi_label: bool | None = None,
) -> Dataset:
    """Returns a data set of `images`, each as `as_rgb` takes it.

    Each has an integer or a name, or else several labels: a list of names, or a row of 0 and 1.
    """
    truth, in_order = _targets(labels, multi_label)
    if not np.iterable(images):
        raise InputError(f"The images must be an array or a list, not {type(images).__name__}.")
    pixels, originals = [], {}
    for row, image in enumerate(map(as_rgb, images)):
        pixels.append(_shrunk(image))
        # An iterator cannot be read twice, and its photos may not all fit in memory.
        if pixels[-1] is not image and isinstance(images, Sequence | np.ndarray):
            originals[row] = OriginalArray(image.shape[:2], partial(_read_again, images, row))
    if len(pixels) != (count := len(labels)):
        raise InputError(
            f"Received {len(pixels):,} images and {count:,} labels. Give one label for each."
        )
    have_one_size = len({image.shape for image in pixels}) == 1
    stored = ArrayImages(
        np.stack(pixels) if have_one_size else pixels, (("images", len(pixels)),), originals
    )
    found = Collection(stored, truth, np.zeros(len(pixels), bool), in_order)
    return assemble(found, "the data", validation_fraction, seed)


def as_rgb(image: Any) -> np.ndarray:
    """Returns a Pillow image or a uint8 array as `read_image` would, and leaves it as it is."""
    # In these two modes nothing says which value is white, so they are refused below.
    if isinstance(image, Image.Image) and image.mode not in ("I", "F"):
        # A copy would lose the tags that give a deep TIFF's scale.
        is_deep_tiff = image.format == "TIFF" and image.mode.startswith("I")
        try:
            return np.asarray(upright_rgb(image if is_deep_tiff else image.copy()))
        except Exception as error:  # Pillow's decoders raise a dozen unrelated types
            raise InputError(
                f"A Pillow image cannot be read ({error!r}). Is its file closed or damaged?"
            ) from error
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8:
        raise InputError(
            f"An image must be a Pillow image or a uint8 array, and one holds {pixels.dtype}. "
            'Scale its values to 0–255, and use .astype("uint8").'
        )
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or not pixels.size:
        raise InputError(
            "An image must have the shape (height, width) or (height, width, channels), with 1, 3 "
            f"or 4 channels. Received: {pixels.shape}."
        )
    pixels = np.atleast_3d(pixels)
    if pixels.shape[-1] == 4:
        return as_rgb(Image.fromarray(pixels))
    return pixels if pixels.shape[-1] == 3 else pixels.repeat(3, axis=-1)


def _targets(labels: Any, multi_label: bool | None) -> tuple[list[str] | LabelSets, Labels]:
    # As objects, since NumPy would turn a missing value among names into the name "nan".
    table = np.asarray(labels, object)
    if table.ndim not in (1, 2):
        raise InputError(f"The labels have the shape {table.shape}. Give one for each image.")
    rows = [list(x) if isinstance(x, list | tuple | Set | np.ndarray) else [x] for x in table]
    columns = range(0)
    if table.ndim == 2 and table.shape[1] > 1 and not any(isinstance(x, str) for x in table.flat):
        if not np.isin(table, (0, 1)).all():
            raise InputError(
                f"The labels have the shape {table.shape}, so each must be 0 or 1. Give such a "
                "column for each label, or each image's labels as a list of names."
            )
        rows, columns = [np.flatnonzero(row).tolist() for row in table], range(table.shape[1])
        if not multi_label and all(len(row) == 1 for row in rows):
            raise InputError(
                "Each image has exactly one of the labels. For one-hot labels, give "
                "labels.argmax(axis=1). If an image may have any number, add `multi_label=True`."
            )
    in_order = Labels.from_names(map(str, columns or sorted(set(_checked(rows)))))
    if not multi_label and all(len(row) == 1 for row in rows):
        return [str(row[0]) for row in rows], in_order
    if multi_label is False:
        raise InputError("Some images have several labels or none. Drop `multi_label=False`.")
    return LabelSets.from_ids((map(str, row) for row in rows), in_order), in_order


def _checked(rows: list[list[Any]]) -> list[Any]:
    """Returns all the images' labels, which must be all integers or all names."""
    classes = [label for row in rows for label in row]
    kind = str if classes and isinstance(classes[0], str) else Integral
    for position, label in ((at, x) for at, row in enumerate(rows) for x in row):
        if not isinstance(label, kind) or not str(label).strip():
            raise InputError(
                f"The labels must be all integers or all names, and label {position:,} is "
                f"{label!r}. Correct it, or convert them with .astype(int) or .astype(str)."
            )
    return classes


def _read_again(images: Any, row: int) -> np.ndarray:
    return as_rgb(images[row])


def _shrunk(pixels: np.ndarray) -> np.ndarray:
    """Shrinks a large photo as the cache does, or a few hundred would fill the memory."""
    height, width, _ = pixels.shape
    if height * width <= MAX_PIXELS_IN_PLACE:
        return pixels
    scale = math.sqrt(SHRUNK_PIXELS / (height * width))
    return resize(pixels, max(1, round(height * scale)), max(1, round(width * scale)))
