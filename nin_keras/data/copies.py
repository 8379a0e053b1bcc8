"""Finds the images that are copies of one photo, so that no score rests on a photo's own copy."""

import os
import re
from collections.abc import Hashable, Iterable
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from nin_keras.data.dataset import Split, pixel_hashes

# Roboflow calls the augmented copies of 1.jpg 1_jpg.rf.HASH.jpg.
COPY_MARK = re.compile(r"\.rf\.[^/\\]*$")
# A name that more files share is one that many photos were given, such as image.jpg.
MOST_NAMED_COPIES = 50

# A run asks for its training split's groups several times, and ImageNet's take seconds to find.
_known = WeakKeyDictionary[Split, dict[bool, np.ndarray]]()


def copy_groups(split: Split, *, across_folders: bool = False) -> np.ndarray:
    """Returns a number for each image, which it shares with its copies and with no other image.

    Copies have identical pixels, or Roboflow's names for one photo in one folder and class. A copy
    of a copy counts too. The groups are numbered from 0, in the order of their first images.

    Args:
        across_folders: Whether the names count in any folder, as between a source's own splits.
    """
    if across_folders not in (known := _known.setdefault(split, {})):
        names = map(split.name, range(len(split)))
        if across_folders:
            names = map(os.path.basename, names)
        photos = zip(names, split.truth.image_classes().tolist(), strict=True)
        known[across_folders] = linked(pixel_hashes(split), first_namesakes(photos))
    return known[across_folders].copy()


def first_namesakes(photos: Iterable[tuple[str, Hashable]]) -> np.ndarray:
    """Returns, for each name and class, the first position of a copy that Roboflow made of it."""
    found, seen = [], dict[Hashable, int]()
    for index, (name, target) in enumerate(photos):
        mark = COPY_MARK.search(name)
        found.append(seen.setdefault((name[: mark.start()], target), index) if mark else index)
    firsts = np.array(found, int)
    return np.where(np.bincount(firsts)[firsts] > MOST_NAMED_COPIES, np.arange(len(firsts)), firsts)


def linked(*keys: np.ndarray) -> np.ndarray:
    """Numbers the groups that form when positions that share any one of the keys are joined."""
    count = len(keys[0])
    starts = np.tile(np.arange(count), len(keys))
    ends = np.concatenate([_firsts(key) for key in keys])
    links = coo_array((np.ones(len(ends), bool), (starts, ends)), (count, count))
    groups = connected_components(links, directed=False)[1]
    return np.unique(_firsts(groups), return_inverse=True)[1]


def first_of_each(groups: np.ndarray) -> np.ndarray:
    """Returns the position of each group's first image, in the order of the groups' numbers."""
    return np.unique(groups, return_index=True)[1]


def distinct(split: Split) -> Split:
    """Returns one image of each photo."""
    return split.take(first_of_each(copy_groups(split)))


def _firsts(key: np.ndarray) -> np.ndarray:
    """For each position, the first one with the same key."""
    _, firsts, inverse = np.unique(key, return_index=True, return_inverse=True)
    return firsts[inverse]
