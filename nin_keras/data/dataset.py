"""A loaded data set, whatever its source."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nin_keras.data.images.storage import Images
from nin_keras.data.wording import printable
from nin_keras.errors import InputError
from nin_keras.labels import Labels


@dataclass(frozen=True)
class LeftOut:
    """An image that is not used, and why."""

    path: str
    cause: str

    def __str__(self) -> str:
        return f"{printable(self.path)}: {self.cause}"


class ChangedPhotoError(InputError):
    """A photo that was readable when its data set was loaded no longer is."""


class Split:
    """Labelled images in a fixed order. `targets[i]` is image i's position in the labels."""

    def __init__(self, images: Images, rows: np.ndarray, targets: np.ndarray) -> None:
        self._images = images
        self._rows = rows
        self.targets = targets

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<Split of {len(self):,} images>"

    def image(self, index: int) -> np.ndarray:
        """`[height, width, 3]` uint8. Any number of threads may call this at once."""
        try:
            return self._images.image(self._rows[index])
        except InputError as error:
            raise ChangedPhotoError(str(error)) from error

    def name(self, index: int) -> str:
        """The image's path, or its file and position where a file holds many."""
        return printable(self._images.name(self._rows[index]))

    def take(self, indices: Sequence[int] | np.ndarray) -> "Split":
        chosen = np.asarray(indices) if len(indices) else np.zeros(0, int)
        return Split(self._images, self._rows[chosen], self.targets[chosen])

    def sample(self, count: int, seed: int = 0) -> "Split":
        """At most `count` random images, shared among the classes as evenly as they allow."""
        shuffled = np.random.default_rng(seed).permutation(len(self))
        turns = places_in_class(self.targets[shuffled])
        return self.take(shuffled[np.argsort(turns, kind="stable")[:count]])


@dataclass(frozen=True)
class Dataset:
    """What `load_dataset` gives.

    Args:
        image_size: Height and width, if all the images have the same.
        fingerprint: A hash of the images, their classes and the split. Copies of the data agree.
        left_out: The images that are not used, with the cause.
        has_own_splits: Whether the source itself parts training from validation.
        as_listed: The data with every image, if those splits shared a photo and a copy is left out.
    """

    train: Split
    validation: Split
    labels: Labels
    image_size: tuple[int, int] | None
    fingerprint: str
    left_out: tuple[LeftOut, ...] = ()
    has_own_splits: bool = False
    as_listed: "Dataset | None" = field(default=None, repr=False)


def pixel_hashes(split: Split) -> np.ndarray:
    """A uint64 for each image, which is the same for identical pictures in any file."""
    return split._images.pixel_hashes()[split._rows]


def joined(first: Split, second: Split) -> Split | None:
    """One after the other, if they are parts of the same data set."""
    if first._images is not second._images:
        return None
    rows = np.concatenate([first._rows, second._rows])
    return Split(first._images, rows, np.concatenate([first.targets, second.targets]))


def places_in_class(targets: np.ndarray) -> np.ndarray:
    """For each position, how many earlier ones have the same target."""
    order = np.argsort(targets, kind="stable")
    grouped = targets[order]
    places = np.empty(len(targets), np.int64)
    places[order] = np.arange(len(targets)) - np.searchsorted(grouped, grouped)
    return places
