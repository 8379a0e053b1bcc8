"""What a model should answer for each image. A task with new needs extends `Targets`."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import compress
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

    def classes_of_each(self) -> list[tuple[int, ...]]:
        """Returns the classes that each image shows."""
        shown: list[tuple[int, ...]] = [()] * len(self.values)
        for image, target in self.classes_shown().tolist():
            shown[image] += (target,)
        return shown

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

    def hold_out(self, shuffled: np.ndarray, fraction: float) -> np.ndarray:
        """Returns which of the images at the positions `shuffled` are for validation."""
        strata = self.strata()[shuffled]
        counts, order = np.bincount(strata), np.argsort(strata, kind="stable")
        ends = np.cumsum(counts) - counts + _quotas(counts, fraction)
        held_out = np.empty(len(strata), bool)
        held_out[order] = np.arange(len(strata)) < ends[strata[order]]
        return held_out

    def in_order(self, labels: Labels) -> tuple[Self, Labels]:
        """Returns the targets and their labels as a data set has them."""
        return self, labels

    def as_classes(self, labels: Labels) -> tuple["Targets", Labels]:
        """Returns one class for each image, and those classes."""
        return self, labels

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


class LabelSets(Targets):
    """Any number of labels for each image, as a row of 0 and 1 in uint8."""

    @classmethod
    def from_ids(cls, sets_of_ids: Iterable[Iterable[str]], labels: Labels) -> Self:
        positions = {class_id: position for position, class_id in enumerate(labels.ids)}
        rows = [[positions[class_id] for class_id in ids] for ids in sets_of_ids]
        values = np.zeros((len(rows), len(labels)), np.uint8)
        for row, shown in zip(values, rows, strict=True):
            row[shown] = 1
        return cls(values)

    def classes_shown(self) -> np.ndarray:
        return np.argwhere(self.values)

    def hold_out(self, shuffled: np.ndarray, fraction: float) -> np.ndarray:
        """Divides by iterative stratification (Sechidis and others, 2011), rarest label first."""
        # Having no label counts as one more.
        shown = np.column_stack([self.values, ~self.values.any(axis=1)])[shuffled].astype(bool)
        counts = shown.sum(axis=0)
        wanted, left = _quotas(counts, fraction), counts.copy()
        held_out, is_open = np.zeros(len(shown), bool), np.ones(len(shown), bool)
        for label in np.argsort(counts, kind="stable"):
            for row in np.flatnonzero(shown[:, label] & is_open):
                own = shown[row]
                if 0 < wanted[label] < left[label]:
                    # Whether validation has so far had less than its share of these labels.
                    held_out[row] = np.mean(wanted[own] / left[own]) > fraction
                else:
                    held_out[row] = wanted[label] > 0
                wanted[own] -= held_out[row]
                left[own] -= 1
            is_open &= ~shown[:, label]
        return held_out

    def in_order(self, labels: Labels) -> tuple[Self, Labels]:
        """Sorts the labels that have images, so that it does not matter how they were written."""
        ids = labels.ids
        are_numbers = all(class_id.isdecimal() for class_id in ids)
        kept = sorted(
            np.flatnonzero(self.values.any(axis=0)).tolist(),
            key=lambda at: (len(ids[at]) if are_numbers else 0, ids[at]),
        )
        names = tuple(labels.names[at] for at in kept)
        in_order = Labels(tuple(ids[at] for at in kept), names, multi_label=True)
        return replace(self, values=np.ascontiguousarray(self.values[:, kept], np.uint8)), in_order

    def as_classes(self, labels: Labels) -> tuple[Targets, Labels]:
        """Makes a class of each set of labels."""
        sets, classes = np.unique(self.values, axis=0, return_inverse=True)
        names = (" + ".join(compress(labels.names, row)) or "no label" for row in sets)
        return Classes(classes.ravel().astype("<i4")), Labels.from_names(names)


def _quotas(counts: np.ndarray, fraction: float) -> np.ndarray:
    """Returns `fraction` of each count, with one in each split if there are two."""
    quotas = np.maximum(np.rint(counts * fraction), fraction > 0)
    return np.minimum(quotas, np.maximum(counts - 1, 0))
