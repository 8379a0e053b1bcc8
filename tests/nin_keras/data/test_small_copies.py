import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from nin_keras.data import Augmentation, load_dataset
from nin_keras.data.dataset import pixel_hashes, shrunk
from nin_keras.data.images import small_copies
from nin_keras.errors import InputError

SIZES = [(120, 160), (200, 90), (30, 500), (48, 48), (1500, 1600)]


@pytest.fixture
def split(tmp_path, picture, monkeypatch):
    monkeypatch.setenv("NIN_KERAS_CACHE", str(tmp_path / "cache"))
    (folder := tmp_path / "photos/a").mkdir(parents=True)
    for number, size in enumerate(SIZES):
        picture(number, *size).save(folder / f"{number}.{'png' if number % 2 else 'jpg'}")
    return load_dataset(folder.parent, validation_fraction=None).validation


def test_only_larger_photos_shrink_and_all_keep_their_identity(split):
    small = shrunk(split, 48)
    sizes = [(48, 64), (107, 48), (30, 500), (48, 48), (48, 51)]
    assert [image.shape[:2] for image in small.photos()] == sizes
    for image, original in zip(small.photos(), split.photos(), strict=True):
        expected = Image.fromarray(original).resize(image.shape[1::-1])
        assert np.abs(image.astype(int) - expected).mean() < 2
    assert pixel_hashes(small).tolist() == pixel_hashes(split).tolist()
    assert shrunk(split, 1200).image(4).shape == (1200, 1280, 3)


def test_training_reads_the_copies_and_they_are_made_once(split, as_trained, tmp_path):
    expected, some = as_trained(split)[:2], split.take([0, 1])
    first = as_trained(some, augmentation=Augmentation(short_side=48))
    assert 0 < np.abs(first - expected).mean() < 2
    shutil.rmtree(tmp_path / "photos")
    np.testing.assert_array_equal(as_trained(some, augmentation=Augmentation(short_side=48)), first)
    with pytest.raises(InputError, match="changed or vanished"):
        shrunk(some, 40)


def test_a_full_disk_is_refused(split, monkeypatch):
    def refuse(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(small_copies, "write_atomically", refuse)
    with pytest.raises(InputError, match=r"No space left.*NIN_KERAS_CACHE"):
        shrunk(split, 48)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(InputError, match="needs about"):
        shrunk(split, 48)
