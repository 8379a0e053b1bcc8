"""The rule by which photos keep their split, on data sets in memory."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nin_keras.data import load_dataset
from nin_keras.data.images.storage import ArrayImages
from nin_keras.data.splits import Collection, assemble
from nin_keras.errors import InputError
from trainers.runs import split_record
from trainers.runs.split_record import SplitRecord, resplit

# Photo n is the one pixel n, of class n % 3. A number may come twice, as a copy does.
COLLECTIONS = st.lists(st.integers(0, 60), min_size=12, max_size=50)


def load(numbers, seed=0):
    images = ArrayImages(np.uint8(numbers).reshape(-1, 1, 1, 1), (("all", len(numbers)),))
    found = Collection(images, [str(n % 3) for n in numbers], np.zeros(len(numbers), bool))
    return assemble(found, "all", 0.25, seed)


def numbers(split):
    return [int(split.image(index)[0, 0, 0]) for index in range(len(split))]


def following(record, dataset, is_new_run):
    return resplit(dataset, record.held_out(dataset, splits_new_photos=is_new_run))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(COLLECTIONS, min_size=2, max_size=4), st.booleans())
def test_no_generation_is_scored_on_what_an_ancestor_trained_on(generations, are_new_runs):
    first = load(generations[0])
    record, trained = SplitRecord.of(first), set(numbers(first.train))
    assert following(record, first, are_new_runs) is first
    for seed, photos in enumerate(generations[1:], 1):
        # Some are always unseen, or there would be nothing honest to score.
        photos = [*photos, *range(60 + 24 * seed, 84 + 24 * seed)]
        loaded = load(photos, seed)
        dataset = following(record, loaded, are_new_runs)
        train, validation = numbers(dataset.train), numbers(dataset.validation)
        assert sorted(train + validation) == sorted(photos)
        assert [n % 3 for n in validation] == dataset.validation.targets.tolist()
        assert set(dataset.train.targets) == {0, 1, 2}
        if set(numbers(loaded.validation)) - trained and dataset is not loaded:
            assert validation
            assert trained.isdisjoint(validation)
        record, trained = SplitRecord.of(dataset, record), trained | set(train)
        assert len(record.trained) == len(trained)
        if dataset is not loaded:
            assert following(record, loaded, False).fingerprint == dataset.fingerprint


def test_another_seed_does_not_move_the_split():
    first = load(range(40))
    again = following(SplitRecord.of(first), load(range(40), seed=1), True)
    assert numbers(again.validation) == numbers(first.validation)
    assert numbers(again.train) == numbers(first.train)


def test_roboflows_copies_of_a_training_photo_are_not_scored(paint, photos):
    record = SplitRecord.of(first := load_dataset(photos))
    for number, path in enumerate(map(Path, map(first.train.name, range(16)))):
        path.rename(path.with_name(f"{path.stem}_png.rf.a.png"))
        paint(path.parent, count=1, start=100 + number)
        (path.parent / f"{100 + number}.png").rename(path.with_name(f"{path.stem}_png.rf.b.png"))
    grown = following(record, load_dataset(photos, seed=1), True)
    assert set(map(grown.validation.name, range(len(grown.validation)))) == set(
        map(first.validation.name, range(4))
    )


def test_a_sources_own_splits_are_never_moved():
    other = replace(load(range(40), seed=1), has_own_splits=True)
    assert following(SplitRecord.of(load(range(40))), other, True) is other


def test_photos_that_were_all_held_out_can_still_be_trained_on():
    first = load(range(60))
    held_out = load(numbers(first.validation))
    assert following(SplitRecord.of(first), held_out, True) is held_out


def test_imagenets_record_takes_eight_bytes_a_photo(tmp_path):
    hashes = np.arange(1_331_167, dtype=np.uint64)
    record = replace(SplitRecord.unknown(), train=hashes[50_000:], validation=hashes[:50_000])
    record.write(tmp_path / "split.npz")
    assert (tmp_path / "split.npz").stat().st_size < 10.7e6
    np.testing.assert_array_equal(SplitRecord.read(tmp_path / "split.npz").trained, record.train)


def test_a_pickle_a_cut_file_and_a_newer_format_are_not_used(tmp_path, monkeypatch, caplog):
    path, record = tmp_path / "split.npz", SplitRecord.of(load(range(20)))
    replace(record, classes=np.array([{"a": 1}])).write(path)
    assert SplitRecord.read(path) is None
    record.write(path)
    path.write_bytes(path.read_bytes()[:-40])
    assert SplitRecord.read(path) is None
    assert caplog.text.count("split.npz is damaged") == 2
    with monkeypatch.context() as patch:
        patch.setattr(split_record, "FORMAT", 2)
        record.write(path)
    with pytest.raises(InputError, match="newer nin-keras"):
        SplitRecord.read(path)
