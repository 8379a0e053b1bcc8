"""Finds the photos that are worth asking about: those that nobody has seen, in any copy."""

from collections import Counter
from pathlib import PurePath

import numpy as np

from nin_keras.data import Dataset, Split
from nin_keras.data.copies import COPY_MARK, MOST_NAMED_COPIES, first_of_each, linked
from nin_keras.data.dataset import pixel_hashes
from nin_keras.data.unlabelled import first_copies


def unseen(heap: Split, dataset: Dataset | None) -> Split:
    """Returns one copy of each photo of the heap that is not labelled, skipped or turned away."""
    seen: list[Split] = []
    if dataset:
        listed, answered = dataset.as_listed or dataset, np.array([*dataset.answers], np.uint64)
        passed_over = heap.take(np.flatnonzero(np.isin(pixel_hashes(heap), answered)))
        seen = [listed.train, listed.validation, passed_over]
    splits = [*seen, heap]
    hashes = np.concatenate([pixel_hashes(each) for each in splits])
    groups = linked(hashes, first_copies(*splits), _namesakes(splits))
    firsts = first_of_each(groups) - sum(map(len, seen))
    return heap.take(firsts[firsts >= 0])


def _namesakes(splits: list[Split]) -> np.ndarray:
    """Returns a number for each photo, which Roboflow's augmented copies of one photo share."""
    names = (PurePath(each.name(index)).name for each in splits for index in range(len(each)))
    originals = [COPY_MARK.sub("", name) if COPY_MARK.search(name) else "" for name in names]
    counts, firsts = Counter(originals), dict[str, int]()
    return np.array(
        [
            firsts.setdefault(name, row) if name and counts[name] <= MOST_NAMED_COPIES else row
            for row, name in enumerate(originals)
        ]
    )
