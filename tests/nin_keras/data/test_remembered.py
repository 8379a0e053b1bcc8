import numpy as np
from PIL import Image

from nin_keras.data.arrays import from_arrays
from nin_keras.data.dataset import Split, pixel_hashes
from nin_keras.data.images.joining import concatenated
from nin_keras.data.remembered import remembered
from nin_keras.data.targets import Targets
from nin_keras.data.unlabelled import open_unlabelled
from nin_keras.files import cache_folder


def photos_of(count, seed):
    images = np.random.default_rng(seed).integers(0, 256, (count, 6, 5, 3), np.uint8)
    return from_arrays(images, np.arange(count) % 2, 0, 0).train


def test_each_photo_is_computed_once_and_comes_back_in_any_order(monkeypatch, tmp_path):
    monkeypatch.setenv("NIN_KERAS_CACHE", str(tmp_path))
    monkeypatch.setattr("nin_keras.data.remembered.ROWS_AT_ONCE", 7)
    photos, random, computed = photos_of(40, 0), np.random.default_rng(0), []

    def corners(some):
        computed.extend(pixel_hashes(some).tolist())
        return (photo[:1, 0] for photo in some.photos())

    def check():
        some = photos.take(random.integers(0, 40, 25))
        found = np.concatenate(list(remembered(some, "corners", np.dtype("f2"), corners, "")))
        np.testing.assert_array_equal(found, [photo[0, 0] for photo in some.photos()])

    for _ in range(5):
        check()
    assert len(computed) == len(set(computed))
    next(cache_folder().rglob("corners.sqlite")).write_bytes(b"damaged" * 1000)
    check()


def test_arrays_and_files_keep_their_pixels_and_hashes_when_joined(tmp_path):
    arrays = photos_of(4, 1)
    Image.new("RGB", (9, 7), "teal").save(tmp_path / "a.png")
    files = open_unlabelled(tmp_path)
    rows = np.append(arrays._rows, 4)
    both = Split(concatenated(arrays._images, files._images), rows, Targets(rows))
    for found, wanted in zip(both.photos(), [*arrays.photos(), *files.photos()], strict=True):
        np.testing.assert_array_equal(found, wanted)
    assert pixel_hashes(both).tolist() == [*pixel_hashes(arrays), *pixel_hashes(files)]
