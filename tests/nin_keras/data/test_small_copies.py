import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from nin_keras.data import Augmentation, Split, load_dataset
from nin_keras.data.dataset import pixel_hashes, shrunk
from nin_keras.data.images import small_copies
from nin_keras.data.images.joining import concatenated
from nin_keras.data.images.storage import ArrayImages
from nin_keras.data.targets import Targets
from nin_keras.errors import InputError
from nin_keras.resizing import ResizeRule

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


def test_a_copy_has_one_size_at_whatever_detail_its_photo_was_read(tmp_path, picture):
    (folder := tmp_path / "photos/a").mkdir(parents=True)
    picture(0, 1512, 2016).save(folder / "phone.jpg")
    split = load_dataset(folder.parent, validation_fraction=None).validation
    for min_area in (1.0, 0.2, 0.15, 0.1, 0.08):
        small = shrunk(split.with_detail(ResizeRule(320, 320), min_area=min_area), 320)
        assert small.image(0).shape[:2] == tuple(small._images.sizes()[0]) == (320, 427)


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


def test_a_photo_that_changed_after_its_check_leaves_no_copy(split):
    path = Path(split.name(0))
    content, expected = path.read_bytes(), split.image(0).mean((0, 1))
    Image.new("RGB", (160, 120), "red").save(path)
    with pytest.raises(InputError, match=r"0\.jpg changed"):
        shrunk(split, 48)
    path.write_bytes(content)
    np.testing.assert_allclose(shrunk(split, 48).image(0).mean((0, 1)), expected, atol=1)


def test_arrays_that_were_joined_to_photos_stay_as_they_are(split):
    levels = np.arange(10, 250, 60, dtype=np.uint8)
    arrays = ArrayImages(np.tile(levels[:, None, None, None], (60, 60, 3)), (("arrays", 4),))
    both = Split(concatenated(arrays, split._images), np.arange(4), Targets(levels))
    np.testing.assert_array_equal(list(shrunk(both, 48).photos()), arrays.pixels)
