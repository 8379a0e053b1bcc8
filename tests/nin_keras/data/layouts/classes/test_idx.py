import gzip
import struct
from importlib import resources
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nin_keras.data import load_dataset
from nin_keras.data.unlabelled import new_photos, open_unlabelled
from nin_keras.errors import InputError
from nin_keras.evaluation.matching import match_classes

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
PIXELS = np.random.default_rng(0).integers(0, 256, (24, 5, 6), np.uint8)
NUMBERS = np.arange(24, dtype=np.uint8) % 12
ARCHIVE = resources.files("nin_keras.data") / "sample/fashion_mnist.npz"


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def write_pair(folder, pattern, pixels=PIXELS, numbers=NUMBERS):
    for name, array in (
        (pattern.format("images", 3), pixels),
        (pattern.format("labels", 1), numbers),
    ):
        pack = gzip.compress if name.endswith(".gz") else bytes
        (folder / name).write_bytes(pack(idx(array)))


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train-{}-idx{}-ubyte.gz", "t10k-{}-idx{}-ubyte.gz"),
        ("train-{}.idx{}-ubyte", "t10k-{}.idx{}-ubyte"),
        ("emnist-digits-train-{}-idx{}-ubyte", "emnist-digits-test-{}-idx{}-ubyte.gz"),
    ],
)
def test_the_test_set_is_the_validation_split(tmp_path, train, test):
    write_pair(tmp_path, train, PIXELS[:20], NUMBERS[:20])
    write_pair(tmp_path, test, PIXELS[20:], NUMBERS[20:])

    dataset = load_dataset(tmp_path)

    assert dataset.labels.ids == tuple(map(str, range(12)))
    assert (len(dataset.train), dataset.image_size) == (20, (5, 6))
    assert dataset.validation.targets.tolist() == [8, 9, 10, 11]
    assert dataset.validation.name(1) == f"{tmp_path / test.format('images', 3)}#1"
    np.testing.assert_array_equal(dataset.validation.image(1), np.dstack([PIXELS[21]] * 3))


def test_an_unused_test_set_is_kept_from_a_teacher(tmp_path):
    for name, rows in {"train": slice(16), "val": slice(16, 20), "test": slice(20, 23)}.items():
        write_pair(tmp_path, name + "-{}-idx{}-ubyte", PIXELS[rows], NUMBERS[rows])
    dataset = load_dataset(tmp_path)
    (heap := tmp_path / "heap").mkdir()
    for row in (22, 23):
        Image.fromarray(PIXELS[row]).save(heap / f"{row}.png")

    new, counts = new_photos(open_unlabelled(heap), dataset)

    assert (len(new), new.name(0), counts["validation_copies"]) == (1, str(heap / "23.png"), 1)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("train-images-idx3-ubyte", idx(PIXELS)[:-1], "length does not fit"),
        ("train-images-idx3-ubyte", b"<html>", "not that of an IDX file"),
        ("train-images-idx3-ubyte", b"\0\0\x08\x03" + b"\x7f" * 12, "more than the limit"),
        ("train-labels-idx1-ubyte", idx(NUMBERS[1:]), "one label each"),
        ("t10k-images-idx3-ubyte", idx(PIXELS), "Put t10k-labels-idx1-ubyte beside it"),
        ("other-train-images-idx3-ubyte", idx(PIXELS), "several IDX data sets"),
    ],
    ids=range(6),
)
def test_faulty_files_are_named(tmp_path, name, content, message):
    write_pair(tmp_path, "train-{}-idx{}-ubyte")
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path)


def test_a_file_of_labels_beside_them_that_cannot_be_read_is_named(tmp_path):
    write_pair(tmp_path, "train-{}-idx{}-ubyte")
    (tmp_path / "labels.xlsx").write_text("PK")
    assert [each.path for each in load_dataset(tmp_path).left_out] == [f"{tmp_path}/labels.xlsx"]


def test_the_sample_is_balanced_small_and_numbered_as_the_idx_files(tmp_path, caplog):
    sample = load_dataset("sample")

    assert not caplog.messages
    assert np.bincount(sample.train.targets).tolist() == [500] * 10
    assert np.bincount(sample.validation.targets).tolist() == [100] * 10
    assert len(ARCHIVE.read_bytes()) < 4_000_000
    write_pair(tmp_path, "t10k-{}-idx{}-ubyte", numbers=NUMBERS % 10)
    assert match_classes(load_dataset(tmp_path).labels, sample.labels) == {n: n for n in range(10)}


@pytest.mark.skipif(not FASHION_MNIST.is_dir(), reason="dataset-fashion-mnist is not installed")
def test_the_sample_is_the_first_600_training_images_of_each_class():
    train, sample = load_dataset(FASHION_MNIST).train, load_dataset("sample")
    rows = np.stack([np.flatnonzero(train.targets == target)[:600] for target in range(10)], 1)
    for split, part in ((sample.train, rows[:500]), (sample.validation, rows[500:])):
        expected = train.take(part.ravel())
        np.testing.assert_array_equal(split.targets, expected.targets)
        np.testing.assert_array_equal(list(split.photos()), list(expected.photos()))
