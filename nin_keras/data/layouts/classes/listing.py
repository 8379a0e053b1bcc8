"""Photo files with their classes, as folders and tables both give them."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nin_keras.data.images.index import index_files
from nin_keras.data.layouts.image_files import Walker
from nin_keras.data.layouts.naming import respellings
from nin_keras.data.splits import Collection
from nin_keras.data.targets import Classes, LabelSets
from nin_keras.data.wording import LeftOut, lines
from nin_keras.errors import InputError
from nin_keras.labels import Labels

DETECTOR = "For photos with boxes, use `python -m trainers.detector`."


class Source(NamedTuple):
    """What the user gave as the data, and how to read it."""

    path: Path
    label_column: str | None = None


@dataclass
class Listing:
    paths: list[str] = field(default_factory=list)
    class_ids: list[str] = field(default_factory=list)
    held_out: list[bool] = field(default_factory=list)
    unlabelled: list[LeftOut] = field(default_factory=list)
    walker: Walker = field(default_factory=Walker)

    def add(self, path: str, class_id: str, held_out: bool) -> None:
        self.paths.append(path)
        self.class_ids.append(sys.intern(class_id))
        self.held_out.append(held_out)

    def collect(self, source: Path) -> Collection:
        """Checks the files, and orders them by split and then by class."""
        held_out = np.array(self.held_out, bool)
        ids = np.array(self.class_ids, object)
        if any("\n" in class_id for class_id in ids):
            index = index_files(source, self.paths)
            sets = [class_id.splitlines() for class_id in ids[index.files]]
            labels = Labels.from_names(sorted(set().union(*sets)))
            truth, scored = LabelSets.from_ids(sets, labels), held_out[index.files]
            return Collection(index.images, truth, scored, labels, index.unreadable, self.unlabelled)
        spelling = respellings(ids[~held_out], ids[held_out])
        ids[held_out] = [spelling.get(class_id, class_id) for class_id in ids[held_out]]
        labels = Labels.from_names(sorted(set(ids)))
        order = np.lexsort((Classes.from_ids(ids, labels).values, held_out))

        index = index_files(source, [self.paths[row] for row in order])
        rows = order[index.files]
        if held_out.any() and not held_out.all() and not held_out[rows].any():
            raise InputError(
                f"None of the validation images in {source} is readable. Replace or remove them:"
                + lines(index.unreadable)
            )
        unused = [*self.unlabelled, *self.walker.dangling.values()]
        class_ids = ids[rows].tolist()
        return Collection(index.images, class_ids, held_out[rows], labels, index.unreadable, unused)
