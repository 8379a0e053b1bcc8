import numpy as np
import pytest

from nin_keras.data import Split
from nin_keras.data.copies import MOST_NAMED_COPIES, copy_groups, distinct, linked
from nin_keras.data.images.storage import ENCODED_IMAGE, EncodedImages
from nin_keras.data.targets import Classes


def split_of(names, hashes=None, targets=None):
    table, rows = np.zeros(len(names), ENCODED_IMAGE), np.arange(len(names))
    table["pixel_hash"] = rows if hashes is None else hashes
    return Split(EncodedImages(names, names, table), rows, Classes(np.array(targets or 0 * rows)))


def test_pixels_and_names_are_joined_transitively():
    names = ["z.jpg", "1_jpg.rf.a.jpg", "y.jpg", "2_jpg.rf.a.jpg", "1_jpg.rf.b (1).jpg"]
    split = split_of([*names, "2_jpg.rf.b.jpg", "x.jpg"], [9, 1, 5, 2, 2, 3, 3])
    assert copy_groups(split).tolist() == [0, 1, 2, 1, 1, 1, 1]
    assert list(map(distinct(split).name, range(3))) == names[:3]
    assert len(distinct(split.take([]))) == 0


@pytest.mark.parametrize(("across_folders", "groups"), [(False, [0, 1, 2]), (True, [0, 0, 1])])
def test_a_name_counts_only_in_its_class_and_folder(across_folders, groups):
    names = ["v.rf.2/a/1.rf.a.jpg", "v.rf.2/b/1.rf.b.jpg", "v.rf.2/a/1.rf.c.jpg"]
    split = split_of(names, targets=[0, 0, 1])
    assert copy_groups(split, across_folders=across_folders).tolist() == groups


def test_a_name_that_very_many_photos_have_joins_none():
    names = [f"image_jpg.rf.{number}.jpg" for number in range(MOST_NAMED_COPIES + 1)]
    assert len(distinct(split_of(names))) == len(names)
    assert len(distinct(split_of(names[1:]))) == 1


def test_a_chain_of_a_million_copies_is_one_group():
    """Work that grew with the square of the photos, or with a chain's length, would never end."""
    places = np.arange(1_000_000)
    assert not linked(places // 2, (places + 1) // 2).any()
