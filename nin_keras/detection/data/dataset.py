"""A loaded detection data set, whatever its layout."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from nin_keras.data.dataset import LeftOut, Split
from nin_keras.data.threads import parallel_map
from nin_keras.detection.boxes import Objects
from nin_keras.labels import Labels


@dataclass(frozen=True)
class DetectionSplit:
    """Photos in a fixed order, each with its objects. The split's own targets mean nothing."""

    split: Split
    objects: Sequence[Objects]

    def __len__(self) -> int:
        return len(self.objects)

    @property
    def object_count(self) -> int:
        return sum(int(each.counted.sum()) for each in self.objects)

    def photos(self) -> Iterator[np.ndarray]:
        return parallel_map(self.split.image, range(len(self)))

    def take(self, indices: np.ndarray) -> "DetectionSplit":
        return DetectionSplit(self.split.take(indices), [self.objects[index] for index in indices])

    def sample(self, count: int, seed: int = 0) -> "DetectionSplit":
        return self.take(self.choose(count, seed))

    def choose(self, count: int, seed: int) -> np.ndarray:
        """The indices of at most `count` random photos, of which one has objects if any does."""
        order = np.random.default_rng(seed).permutation(len(self))
        first = next((n for n, i in enumerate(order) if self.objects[i].counted.any()), 0)
        return np.sort(np.roll(order, -first)[:count])


@dataclass(frozen=True)
class DetectionDataset:
    """As `Dataset`. The labels' ids are the categories' numbers if the data gives any."""

    train: DetectionSplit
    validation: DetectionSplit
    labels: Labels
    fingerprint: str
    left_out: tuple[LeftOut, ...]
    has_own_splits: bool
    warnings: tuple[str, ...]
    """What was repaired in the annotations."""
    as_listed: "DetectionDataset | None" = field(default=None, repr=False)
