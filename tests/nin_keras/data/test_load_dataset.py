import gc
import os
import shutil

import numpy as np
import pytest

from nin_keras.data import load_dataset
from nin_keras.data.splits import hold_out
from nin_keras.errors import InputError


def numbered(folder, count):
    return [f"{folder}/{number}.png" for number in range(count)]


@pytest.fixture(scope="module")
def uneven(tmp_path_factory, write_photos):
    names = numbered("a", 40) + numbered("b", 10) + numbered("c", 2) + numbered("d", 1)
    return write_photos(tmp_path_factory.mktemp("uneven"), *names)


def test_the_split_is_stratified_and_seeded(uneven, contents, caplog):
    dataset = load_dataset(uneven, seed=1)
    train, validation = contents(dataset, uneven)

    assert np.bincount(dataset.train.targets).tolist() == [32, 8, 1, 1]
    assert np.bincount(dataset.validation.targets).tolist() == [8, 2, 1]
    assert not train.keys() & validation.keys()
    assert contents(load_dataset(uneven, seed=1), uneven)[1] == validation
    assert contents(load_dataset(uneven, seed=2), uneven)[1] != validation
    assert "no validation images cannot be scored: 'd'" in caplog.text
    assert dataset.image_size == (24, 32)


@pytest.mark.parametrize(("fraction", "sizes"), [(None, (0, 53)), (0, (53, 0)), (0.99, (4, 49))])
def test_extreme_fractions(uneven, fraction, sizes):
    dataset = load_dataset(uneven, validation_fraction=fraction)
    assert (len(dataset.train), len(dataset.validation)) == sizes


def test_loading_leaves_the_garbage_collector_as_it_was(uneven, tmp_path):
    before = gc.get_threshold()
    load_dataset(uneven)
    with pytest.raises(InputError):
        load_dataset(tmp_path / "missing")
    assert gc.get_threshold() == before


def test_a_part_of_the_data_can_be_divided_again(uneven):
    part = load_dataset(uneven, validation_fraction=None).validation.take(range(40, 50))
    assert hold_out(part, 0.2, seed=0).sum() == 2


def test_a_sample_is_spread_over_the_classes(uneven):
    split = load_dataset(uneven, validation_fraction=None).validation

    sample = split.sample(13, seed=0)

    assert np.bincount(sample.targets).tolist() == [5, 5, 2, 1]
    assert len({sample.name(index) for index in range(13)}) == 13
    assert len(split.sample(1000, seed=0)) == 53


def test_unreadable_files_are_listed_until_there_are_too_many(tmp_path, write_photos, caplog):
    write_photos(tmp_path, *numbered("a", 14), *numbered("b", 13))
    (tmp_path / "a/empty.jpg").touch()
    (tmp_path / "a/link.jpg").symlink_to(tmp_path / "gone.jpg")
    os.mkfifo(tmp_path / "b/pipe.jpg")
    expected = [
        f"{tmp_path}/a/empty.jpg: it is empty",
        f"{tmp_path}/a/link.jpg: it cannot be opened (No such file or directory)",
        f"{tmp_path}/b/pipe.jpg: it is not a file",
    ]

    for _ in ("checked", "remembered"):
        caplog.clear()
        assert list(map(str, load_dataset(tmp_path).left_out)) == expected
        assert all(line in caplog.text for line in expected)

    (tmp_path / "b/drawing.svg").write_text("<svg/>")
    with pytest.raises(InputError, match=r"(?s)4 of the 31 .* more than 10%.*drawing.svg"):
        load_dataset(tmp_path)


def test_an_unreadable_validation_side_is_not_replaced_silently(tmp_path, write_photos):
    write_photos(tmp_path, *numbered("train/a", 20), "val/a/0.png")
    (tmp_path / "val/a/0.png").write_bytes(b"")
    with pytest.raises(InputError, match="None of the validation images"):
        load_dataset(tmp_path)


def test_training_gives_up_a_photo_that_validation_has(tmp_path, write_photos, picture, caplog):
    write_photos(tmp_path, "train/a/1.png", "train/b/1.png", "val/a/1.png", "val/c/1.png")
    assert load_dataset(tmp_path).left_out == ()
    assert "cannot be scored: 'b'" in caplog.text
    assert "cannot be learnt: 'c'" in caplog.text

    picture(0).save(tmp_path / "train/a/twin.png")
    picture(0).save(tmp_path / "val/a/twin.bmp")
    dataset = load_dataset(tmp_path)
    said = f"{tmp_path}/train/a/twin.png: it is a copy of {tmp_path}/val/a/twin.bmp"
    assert (len(dataset.train), len(dataset.validation)) == (2, 3)
    assert list(map(str, dataset.left_out)) == [said]
    assert said in caplog.text
    assert "two labels" not in caplog.text


def test_a_class_that_is_wholly_in_both_splits_is_divided(tmp_path, write_photos, contents):
    write_photos(tmp_path, *numbered("train/a", 10), *numbered("train/b", 3), "val/b/0.png")
    shutil.copytree(tmp_path / "train/a", tmp_path / "val/a")
    dataset = load_dataset(tmp_path)
    train, held = ({n[-7:] for n in split if "/a/" in n} for split in contents(dataset, tmp_path))
    assert (len(train), len(held), len(train | held)) == (8, 2, 10)
    assert (len(dataset.train), len(dataset.validation), len(dataset.left_out)) == (11, 3, 10)
    scored = load_dataset(tmp_path, validation_fraction=None)
    assert (len(scored.validation), scored.left_out) == (11, ())


def test_one_photo_under_two_labels_blames_neither(tmp_path, write_photos, picture, caplog):
    write_photos(tmp_path, "train/a/1.png", "train/b/1.png", "val/a/1.png", "val/b/1.png")
    picture(0).save(tmp_path / "train/a/twin.png")
    picture(0).save(tmp_path / "train/b/twin.bmp")

    load_dataset(tmp_path)

    [warning] = caplog.messages
    assert "under two labels (1). Either may be the wrong one" in warning
    assert f"{tmp_path}/train/a/twin.png (a) and {tmp_path}/train/b/twin.bmp (b)" in warning


def test_identical_photos_stay_in_one_split_under_any_name_or_label(tmp_path, write_photos):
    write_photos(tmp_path, *numbered("a", 10), *numbered("b", 10))
    for number in range(10):
        shutil.copy(tmp_path / f"a/{number}.png", tmp_path / f"{'ab'[number % 2]}/x{number}.png")
    for seed in range(10):
        dataset = load_dataset(tmp_path, seed=seed)
        train, held = (
            {split.image(index).tobytes() for index in range(len(split))}
            for split in (dataset.train, dataset.validation)
        )
        assert (len(train), len(held), len(train | held)) == (16, 4, 20)


def copies(folder, photos, count):
    return [f"{folder}/{n}_jpg.rf.{n:x}{c:031x}.png" for n in range(photos) for c in range(count)]


def test_roboflows_copies_of_a_photo_stay_in_one_split(tmp_path, write_photos, contents):
    write_photos(tmp_path, *copies("a", 5, 3), *copies("b", 10, 2))
    for seed in range(10):
        dataset = load_dataset(tmp_path, seed=seed)
        train, held = ({n.split(".")[0] for n in split} for split in contents(dataset, tmp_path))
        assert not train & held
        assert np.bincount(dataset.validation.targets).tolist() == [3, 4]


def test_roboflows_names_alone_do_not_move_the_split(tmp_path, write_photos):
    before = load_dataset(write_photos(tmp_path, *numbered("a", 9), *numbered("b", 9)))
    for path in list(tmp_path.glob("*/*")):
        path.rename(path.with_stem(f"{path.stem}_png.rf.abc"))
    assert load_dataset(tmp_path).fingerprint == before.fingerprint


def test_named_copies_that_the_data_itself_parts_are_not_trained_on(
    tmp_path, write_photos, contents
):
    write_photos(tmp_path, *copies("train/a", 2, 3), "val/a/1_jpg.rf.bb.png")
    train, held = contents(load_dataset(tmp_path), tmp_path)
    assert (list(train), list(held)) == (copies("train/a", 1, 3), ["val/a/1_jpg.rf.bb.png"])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("photo", r"photo does not exist.*Did you mean photos\?"),
        ("~nobody-at-all/x", "does not exist"),
        ("", "path is empty"),
        ("empty", "holds no images. Give each class a folder"),
        ("photos/cat", "none in a class folder"),
        ("photos/cat/1.jpg", "Give the data set's folder"),
        ("photos.zip", "is damaged"),
        ("photos.7z", "Unpack it"),
        ("data.yaml", "trainers.detector"),
        ("photos.xlsx", "Save it as"),
        ("gs://bucket/photos", "Download or mount"),
        ("x" * 5000, "Cannot read|does not exist"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes_get_a_remedy(tmp_path, monkeypatch, write_photos, source, message):
    monkeypatch.chdir(write_photos(tmp_path, "photos/cat/1.jpg"))
    (tmp_path / "empty").mkdir()
    for name in ("photos.zip", "photos.7z", "photos.xlsx", "data.yaml"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=message):
        load_dataset(source)
