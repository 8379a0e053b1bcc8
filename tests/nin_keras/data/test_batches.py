import itertools
import os
from dataclasses import replace

import keras
import numpy as np
import pytest
from PIL import Image

from nin_keras.data import Augmentation, Split, evaluation_batches, load_dataset, training_batches
from nin_keras.data.images.storage import ArrayImages
from nin_keras.data.pipeline.batches import validation_batches
from nin_keras.data.pipeline.order import batch_indices
from nin_keras.data.targets import Classes, Targets
from nin_keras.errors import InputError
from nin_keras.resizing import ResizeRule

RULE = ResizeRule(16, 20, 0.875)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Noise of many shapes, on which any aliasing or shift would show."""
    root, random = tmp_path_factory.mktemp("noise"), np.random.default_rng(0)
    shapes = [(1, 1), (3, 400), (400, 3), *random.integers(8, 200, (11, 2))]
    for number, shape in enumerate(shapes):
        path = root / "ab"[number % 2] / f"{number}.{'jpg' if number % 3 else 'png'}"
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(random.integers(0, 256, (*shape, 3), np.uint8)).save(path)
    return load_dataset(root, validation_fraction=None).validation


@pytest.fixture(scope="module")
def arrays():
    return load_dataset("sample").train.take(range(14))


def first(batches, count):
    return list(itertools.islice(batches.as_numpy_iterator(), count))


def indices(targets, batch_size, count, seed=0, start=0, balanced=False):
    steps = first(batch_indices(np.asarray(targets), batch_size, seed, start, balanced), count)
    assert [step for step, _ in steps] == list(range(start, start + count))
    return np.stack([batch for _, batch in steps])


@pytest.mark.parametrize(
    ("source", "crop"),
    [("photos", "area"), ("photos", "pad"), ("arrays", "pad"), ("arrays", "area")],
)
def test_a_batch_depends_only_on_the_seed_and_the_step(request, source, crop):
    split = request.getfixturevalue(source)
    augmentation = Augmentation(crop, mirror=True, photometric=1)

    def stream(count, **options):
        return first(training_batches(split, RULE, augmentation, 6, **options), count)

    whole = stream(7, seed=3)
    np.testing.assert_equal(stream(3, seed=3, start=4), whole[4:])
    shards = [stream(3, seed=3, start=4, shard=shard, shards=2) for shard in range(2)]

    for (images, targets), *parts in zip(whole[4:], *shards, strict=True):
        # A CPU's vector and scalar code round differently, and the size decides which one runs.
        np.testing.assert_allclose(images, np.concatenate([part[0] for part in parts]), atol=1e-3)
        np.testing.assert_array_equal(targets, np.concatenate([part[1] for part in parts]))
        assert (images.shape, images.dtype, targets.dtype) == ((6, 16, 20, 3), "float32", "int32")
        assert 0 <= images.min() < images.max() <= 255
    assert not np.array_equal(stream(1, seed=4)[0][0], whole[0][0])


@pytest.mark.parametrize("source", ["photos", "arrays"])
@pytest.mark.parametrize("rule", [RULE, ResizeRule(45, 37)])
def test_training_and_evaluation_see_the_same_pixels(request, as_trained, source, rule):
    split = request.getfixturevalue(source)
    evaluated, _ = next(evaluation_batches(split, rule, len(split)))
    # Pillow rounds after each of its two passes.
    np.testing.assert_allclose(as_trained(split, rule), evaluated, atol=1.1)


@pytest.mark.parametrize(("count", "batch_size"), [(1, 4), (5, 12), (12, 4), (50, 7)])
def test_every_epoch_has_every_image_once(count, batch_size):
    stream = indices([0] * count, batch_size, count)
    for epoch in stream.reshape(batch_size, count):
        assert sorted(epoch) == list(range(count))
    later = indices([0] * count, batch_size, 1, start=count - 1)
    np.testing.assert_array_equal(later[0], stream[-1])


def test_a_late_start_does_not_run_through_the_steps_before_it():
    assert indices([0] * 50, 8, 2, start=10**15).shape == (2, 8)


def test_a_source_sorted_by_class_is_shuffled_as_well_as_by_chance():
    targets = np.repeat(np.arange(1000), 100)
    batches = targets[indices(targets, 250, 800)]

    classes_in_a_batch = np.mean([len(set(batch)) for batch in batches])
    assert classes_in_a_batch == pytest.approx(1000 * (1 - 0.999**250), abs=1)
    first_epoch, second_epoch = batches.reshape(2, -1)
    assert abs(np.corrcoef(first_epoch, second_epoch)[0, 1]) < 0.02
    assert abs(np.corrcoef(first_epoch, targets)[0, 1]) < 0.02


def test_balanced_batches_draw_classes_equally_and_reach_every_image():
    targets = np.array([0] * 90 + [2] * 8 + [5] * 2)
    drawn = indices(targets, 10, 300, balanced=True)

    assert np.bincount(targets[drawn].ravel())[[0, 2, 5]].tolist() == [1000] * 3
    assert set(drawn.ravel()) == set(range(100))
    np.testing.assert_array_equal(indices(targets, 10, 5, start=17, balanced=True), drawn[17:22])


@pytest.mark.parametrize("source", ["photos", "arrays"])
def test_evaluation_gives_each_image_once_and_in_order(request, source):
    split = request.getfixturevalue(source).take([9, 2, 5, 0, 13, 7, 1])

    images, targets = zip(*evaluation_batches(split, RULE, 3), strict=True)

    assert [len(batch) for batch in images] == [3, 3, 1]
    expected = [RULE.apply(split.image(index)) for index in range(7)]
    np.testing.assert_array_equal(np.concatenate(images), expected)
    np.testing.assert_array_equal(np.concatenate(targets), split.targets)
    assert list(evaluation_batches(split.take([]), RULE, 3)) == []
    model = keras.Sequential([keras.layers.GlobalMaxPooling2D()])
    assert len(model.predict(evaluation_batches(split, RULE, 3), verbose=0)) == 7


def test_a_path_may_have_any_bytes(write_photos, as_trained, tmp_path):
    names = ["猫/é.png", "a/long name, with spaces.png", os.fsdecode(b"caf\xe9/\xff.png")]
    split = load_dataset(write_photos(tmp_path, *names), validation_fraction=None).validation
    np.testing.assert_array_equal(as_trained(split), list(split.photos()))


def test_impossible_batches_are_refused(arrays):
    with pytest.raises(InputError, match="no equal part"):
        training_batches(arrays, RULE, Augmentation(), 8, shards=3)
    with pytest.raises(InputError, match="no images"):
        training_batches(arrays.take([]), RULE, Augmentation(), 8)


@pytest.mark.parametrize("source", ["photos", "arrays"])
@pytest.mark.parametrize("rule", [RULE, ResizeRule(16, 20, stretch=True)])
def test_validation_between_epochs_sees_what_evaluation_does(request, source, rule):
    split = request.getfixturevalue(source)
    both = validation_batches(split, rule, 4), evaluation_batches(split, rule, 4)
    for (images, targets), (expected, own) in zip(*both, strict=True):
        assert (images.dtype, targets.tolist()) == (np.uint8, own.tolist())
        assert np.abs(images.astype(int) - expected).mean((1, 2, 3)).max() < 1.5
    assert not list(validation_batches(split.take([]), rule, 4))


@pytest.mark.parametrize("start", [0, 7])
def test_alternating_shows_each_image_both_ways_in_any_two_epochs(arrays, start):
    numbered = replace(arrays, truth=Targets(np.arange(14)))
    augmentation = Augmentation(mirror=True, alternate=True)
    stream = training_batches(numbered, ResizeRule(28, 28), augmentation, 4, start=start)
    images, rows = map(np.concatenate, zip(*first(stream, 7), strict=True))
    for row in range(14):
        one, other = images[rows == row]
        np.testing.assert_array_equal(one, other[:, ::-1])
    plain = [(x == arrays.image(row)).all() for x, row in zip(images[:14], rows, strict=False)]
    assert sum(plain) == 7


def test_varying_a_batch_in_parts_changes_nothing(photos, monkeypatch):
    augmentation = Augmentation("area", mirror=True, photometric=1, cutout=0.3)
    whole = first(training_batches(photos, RULE, augmentation, 6), 3)
    monkeypatch.setattr("nin_keras.data.pipeline.batches.PIXELS_AT_ONCE", 4 * 16 * 20)
    stream = training_batches(photos, RULE, augmentation, 6)
    assert stream.element_spec[0].shape == (6, 16, 20, 3)
    for found, expected in zip(first(stream, 3), whole, strict=True):
        np.testing.assert_allclose(found[0], expected[0], atol=1e-3)
        np.testing.assert_array_equal(found[1], expected[1])


def test_alternating_flips_half_of_each_class_when_they_take_turns():
    images = np.tile(np.uint8([0, 255])[:, None], (8, 2, 1, 3))
    split = Split(ArrayImages(images, (("arrays", 8),)), np.arange(8), Classes(np.arange(8) % 2))
    stream = training_batches(split, ResizeRule(2, 2), Augmentation(mirror=True, alternate=True), 8)
    ((found, targets),) = first(stream, 1)
    assert np.bincount(targets[found[:, 0, 0, 0] > 0]).tolist() == [2, 2]


@pytest.mark.parametrize("stretch", [False, True])
def test_validation_leaves_photos_of_the_inputs_size_as_they_are(write_photos, tmp_path, stretch):
    split = load_dataset(write_photos(tmp_path, "a/1.png"), validation_fraction=None).validation
    [(images, _)] = validation_batches(split, ResizeRule(24, 32, stretch=stretch), 4)
    np.testing.assert_array_equal(images[0], split.image(0))


def test_uint8_batches_are_the_nearest_to_the_float_ones(photos):
    augmentation = Augmentation("area", mirror=True, photometric=1.0, dim=True)
    exact, rounded = (
        np.stack([x for x, _ in first(training_batches(photos, RULE, augmentation, 7, **kind), 4)])
        for kind in ({}, {"uint8": True})
    )
    assert (rounded.dtype, exact.min(), exact.max()) == (np.uint8, 0, 255)
    np.testing.assert_allclose(rounded, exact, 0, 0.5001)
