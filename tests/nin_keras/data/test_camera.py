import math
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from scipy import ndimage

from nin_keras.data import Augmentation, evaluation_batches, load_dataset, training_batches
from nin_keras.data.pipeline import camera
from nin_keras.data.pipeline.augmentation import AREA_DRAWS, frame_windows
from nin_keras.resizing import ResizeRule

IMAGE = np.random.default_rng(0).uniform(0, 255, (40, 56, 3)).astype(np.float32)
INSIDE = np.s_[12:-12, 12:-12]
WHOLE = ResizeRule(24, 32, stretch=True)
EVERYTHING = Augmentation("frame", min_area=0.4, tilt=True, blur=True, dim=True, tint=True)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for name in ("a", "b"):
        (root / name).mkdir()
        for number, size in enumerate([(90, 160), (160, 90), (13, 17)]):
            pixels = random.integers(0, 256, (*size, 3), np.uint8)
            Image.fromarray(pixels).save(root / name / f"{number}.{'png' if number else 'jpg'}")
    return load_dataset(root, validation_fraction=0).train


def first(split, augmentation, count, **more):
    return next(iter(training_batches(split, WHOLE, augmentation, count, **more)))[0].numpy()


def test_tilting_equals_scipys():
    expected = ndimage.rotate(IMAGE, 20, reshape=False, order=1)
    np.testing.assert_allclose(
        camera.tilt(tf.constant(IMAGE), 20)[INSIDE], expected[INSIDE], 0, 0.01
    )


def test_defocus_equals_scipys_gaussian():
    expected = ndimage.gaussian_filter(IMAGE, 1.5, axes=(0, 1))
    found = camera.defocus(tf.constant(IMAGE), 1.5)
    np.testing.assert_allclose(found[INSIDE], expected[INSIDE], atol=0.01)


@pytest.mark.parametrize(("angle", "axis"), [(0.0, 1), (math.pi / 2, 0)])
def test_shaking_spreads_a_point_along_a_line(angle, axis):
    point = np.zeros((21, 21, 3), np.float32)
    point[10, 10] = 255, 100, 0
    found = camera.shake(tf.constant(point), 8.0, angle).numpy()
    np.testing.assert_allclose(found.sum((0, 1)), point[10, 10], rtol=1e-5)
    lit = np.nonzero(found[..., 0])
    assert (set(lit[axis]), set(lit[1 - axis])) == (set(range(6, 15)), {10})


def test_a_frames_windows_lie_inside_it_and_reach_every_edge():
    random = np.random.default_rng(0)
    sizes = np.exp(random.uniform(0, 9, (5000, 2))).astype(np.int32)
    draws = random.random((len(sizes), AREA_DRAWS), np.float32)
    corners, extents = np.split(frame_windows(tf.constant(sizes), draws, 0.4).numpy(), 2, axis=1)
    assert ((corners >= 0) & (extents >= 1) & (corners + extents <= sizes)).all()
    areas = (extents / sizes).prod(1)[sizes.min(1) > 200]
    assert areas.min() == pytest.approx(0.4, abs=0.02)
    assert (areas == 1).mean() == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize("row", range(3))
def test_training_sees_a_whole_photo_as_evaluation_does(photos, row):
    one = photos.take([row])
    [(expected, _)] = evaluation_batches(one, WHOLE, 1)
    # OpenCV's positions are rounded to a 32nd of a pixel.
    assert np.abs(first(one, Augmentation(), 1) - expected).max() < 7
    views = first(one, Augmentation("frame", min_area=1), 100)
    aliased = np.abs(views - expected).max((1, 2, 3)) < 7
    assert 0.45 < aliased.mean() < 0.75


@pytest.mark.parametrize(
    ("name", "share"), [("tilt", 0.3), ("blur", 0.5), ("dim", 0.52), ("tint", 0.5)]
)
def test_each_change_touches_its_share_of_the_photos(photos, name, share):
    rule, plain = ResizeRule(96, 96, stretch=True), Augmentation()
    before, after = (
        next(iter(training_batches(photos, rule, each, 200)))[0].numpy()
        for each in (plain, replace(plain, **{name: True}))
    )
    assert (np.abs(before - after).max((1, 2, 3)) > 0.01).mean() == pytest.approx(share, abs=0.12)


@pytest.mark.parametrize("grey", [False, True])
def test_a_cameras_batch_depends_only_on_its_step(photos, grey):
    split = load_dataset("sample").train.take(range(6)) if grey else photos
    _, (second, _) = training_batches(split, WHOLE, EVERYTHING, 8).take(2)
    halves = [first(split, EVERYTHING, 8, start=1, shard=shard, shards=2) for shard in (0, 1)]
    np.testing.assert_array_equal(np.concatenate(halves), second)
    assert 0 <= second.numpy().min() < second.numpy().max() <= 255
