"""What a model should answer for each image. A task with new needs extends `Targets`."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from nin_keras.labels import Labels


@dataclass(frozen=True, eq=False)
class Targets:
    """A row of `values` for each image. As it stands, these are numbers, with no classes."""

    values: np.ndarray

    splits_by_name: ClassVar[bool] = False
    """Whether the images are divided in the order of their names, and not in the source's."""

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows])

    def image_classes(self) -> np.ndarray:
        """Returns each image's one class. Where images have none or several, all count as 0."""
        return np.zeros(len(self.values), int)

    def classes_shown(self) -> np.ndarray:
        """Returns a row of (image, class) for each class that each image shows, in that order."""
        return np.zeros((0, 2), int)

    def strata(self) -> np.ndarray:
        """Returns a number from 0 for each image. A split keeps each number in proportion.

        It stands for the image's rarest class, so that both splits get the rare classes.
        """
        images, classes = self.classes_shown().T
        rarest_first = np.lexsort((classes, np.bincount(classes)[classes]))
        labelled, firsts = np.unique(images[rarest_first], return_index=True)
        strata = np.zeros(len(self.values), int)
        strata[labelled] = 1 + classes[rarest_first[firsts]]
        return strata

    def digest(self, labels: Labels, held_out: np.ndarray) -> bytes:
        """Returns what the fingerprint hashes besides the images. Stored runs depend on it."""
        return json.dumps(labels.ids).encode() + self.values.tobytes() + held_out.tobytes()


class Classes(Targets):
    """One class for each image, as its position in the labels, in int32."""

    @classmethod
    def from_ids(cls, class_ids: Iterable[str], labels: Labels) -> Self:
        positions = {class_id: position for position, class_id in enumerate(labels.ids)}
        return cls(np.fromiter((positions[class_id] for class_id in class_ids), "<i4"))

    def image_classes(self) -> np.ndarray:
        return self.values

    def classes_shown(self) -> np.ndarray:
        return np.column_stack([np.arange(len(self.values)), self.values])
