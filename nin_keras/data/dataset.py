"""A loaded data set, whatever its source."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nin_keras.data.images.detail import detailed
from nin_keras.data.images.small_copies import small_copies
from nin_keras.data.images.storage import EncodedImages, Images
from nin_keras.data.targets import Targets
from nin_keras.data.wording import LeftOut, printable
from nin_keras.labels import Labels
from nin_keras.resizing import ResizeRule
from nin_keras.threads import parallel_map


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """Labelled images in a fixed order."""

    _images: Images
    _rows: np.ndarray
    truth: Targets

    @property
    def targets(self) -> np.ndarray:
        """Each image's target. For a classifier, that is its class's position in the labels."""
        return self.truth.values

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<Split of {len(self):,} images>"

    def image(self, index: int) -> np.ndarray:
        """`[height, width, 3]` uint8. Any number of threads may call this at once."""
        return self._images.image(self._rows[index])

    def photos(self) -> Iterator[np.ndarray]:
        """Yields every image in order, decoded by several threads."""
        return parallel_map(self.image, range(len(self)))

    def name(self, index: int) -> str:
        """The image's path, or its file and position where a file holds many."""
        return printable(self._images.name(self._rows[index]))

    def take(self, indices: Sequence[int] | np.ndarray) -> "Split":
        chosen = np.asarray(indices) if len(indices) else np.zeros(0, int)
        return Split(self._images, self._rows[chosen], self.truth.take(chosen))

    def with_detail(self, *rules: ResizeRule, min_area: float = 1.0) -> "Split":
        """Returns the same photos, with enough pixels for a model that has any of these `rules`.

        Large photos are loaded shrunk, and those that a model would then have to enlarge are read
        again. Their hashes stay as they were. If none needs that, this returns the split itself.

        Args:
            min_area: The smallest part of a photo that a crop zooms in on.
        """
        images = detailed(self._images, self._rows, rules, min_area)
        return self if images is self._images else replace(self, _images=images)

    def sample(self, count: int, seed: int = 0) -> "Split":
        """Returns at most `count` random images, shared as evenly as the classes allow."""
        return self.take(self.choose(count, seed))

    def choose(self, count: int, seed: int) -> np.ndarray:
        """Returns the positions of a `sample`. Its first image shows a class, if any does."""
        shuffled = np.random.default_rng(seed).permutation(len(self))
        turns = places_in_class(self.truth.image_classes()[shuffled])
        order = shuffled[np.argsort(turns, kind="stable")]
        shows_class = np.isin(order, self.truth.classes_shown()[:, 0])
        return np.roll(order, -shows_class.argmax() if len(order) else 0)[:count]


@dataclass(frozen=True)
class Dataset:
    """Images with their targets, divided for training and validation.

    Args:
        image_size: Height and width, if all the images have the same.
        fingerprint: A hash of the images, their targets and the split. Copies of the data agree.
        left_out: The images that are not used, with the cause.
        has_own_splits: Whether the source itself parts training from validation.
        warnings: What was repaired in the annotations.
        as_listed: The data with every image, if those splits shared a photo and a copy is left out.
        answers: By a photo's pixel hash, what a person has said of it besides giving it a label.
        test_readers: Each gives labelled test photos that are not used, and must stay unseen.
    """

    train: Split
    validation: Split
    labels: Labels
    image_size: tuple[int, int] | None
    fingerprint: str
    left_out: tuple[LeftOut, ...] = ()
    has_own_splits: bool = False
    warnings: tuple[str, ...] = ()
    as_listed: "Dataset | None" = field(default=None, repr=False)
    answers: Mapping[int, str] = field(default_factory=dict, repr=False)
    test_readers: tuple[Callable[[], Images], ...] = field(default=(), repr=False)


def exact_name(split: Split, index: int) -> str:
    """Returns `Split.name` with nothing escaped, so that it opens the file."""
    return split._images.name(split._rows[index])


def shrunk(split: Split, short_side: int) -> Split:
    """Returns the same photos, read from copies in the cache if their short side is longer."""
    # A large photo is loaded shrunk, and may then be smaller than its copy is to be.
    images = split.with_detail(ResizeRule(short_side, short_side))._images
    return replace(split, _images=small_copies(images, split._rows, short_side))


def pixel_hashes(split: Split) -> np.ndarray:
    """Returns a uint64 for each image, which is the same for identical pictures in any file."""
    return split._images.pixel_hashes()[split._rows]


def image_sizes(split: Split) -> np.ndarray:
    """Returns each photo's own height and width, which are the most that `with_detail` gives."""
    return split._images.full_sizes()[split._rows]


def changed_files(split: Split, since: float) -> list[str]:
    """Returns the files that have changed since the split was loaded, at the time `since`."""
    if not isinstance(images := split._images, EncodedImages):
        return []
    changed = (images.paths[row] for row in split._rows if not images.is_intact(row, since))
    return list(map(printable, dict.fromkeys(changed)))


def joined(first: Split, second: Split) -> Split | None:
    """Returns one after the other, if they are parts of the same data set."""
    if first._images is not second._images:
        return None
    rows = np.concatenate([first._rows, second._rows])
    targets = np.concatenate([first.targets, second.targets])
    return Split(first._images, rows, replace(first.truth, values=targets))


def places_in_class(classes: np.ndarray) -> np.ndarray:
    """Returns, for each position, how many earlier ones have the same class."""
    order = np.argsort(classes, kind="stable")
    grouped = classes[order]
    places = np.empty(len(classes), np.int64)
    places[order] = np.arange(len(classes)) - np.searchsorted(grouped, grouped)
    return places
