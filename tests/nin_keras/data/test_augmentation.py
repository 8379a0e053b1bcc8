import colorsys
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from nin_keras.data import Augmentation, load_dataset, training_batches
from nin_keras.data.pipeline.augmentation import AREA_DRAWS, area_windows
from nin_keras.data.pipeline.colour import distort_colours
from nin_keras.data.pipeline.decoding import EncodedReader
from nin_keras.errors import InputError
from nin_keras.resizing import ResizeRule

LUMA = [0.299, 0.587, 0.114]


def test_padding_gives_every_shift_and_mirror_and_nothing_else():
    split = load_dataset("sample").train.take([8])
    padded = np.pad(split.image(0), [(2, 2), (2, 2), (0, 0)])
    crops = [padded[y : y + 28, x : x + 28] for y in range(5) for x in range(5)]
    augmentation = Augmentation("pad", pad=2, mirror=True)

    images, _ = next(iter(training_batches(split, ResizeRule(28, 28), augmentation, 600)))

    expected = {variant.tobytes() for crop in crops for variant in (crop, crop[:, ::-1])}
    assert {image.tobytes() for image in images.numpy().astype(np.uint8)} == expected


def windows(sizes):
    draws = np.random.default_rng(0).random((len(sizes), AREA_DRAWS), np.float32)
    return area_windows(tf.constant(sizes, tf.int32), draws, 0.08, 1.0).numpy()


def test_area_windows_have_the_papers_areas_and_aspects():
    top, left, height, width = windows([(375, 500)] * 5000).T
    areas, aspects = height * width / (375 * 500), width / height

    assert areas.min() == pytest.approx(0.08, abs=0.002)
    assert areas.max() > 0.95
    assert (aspects.min(), aspects.max()) == pytest.approx((3 / 4, 4 / 3), abs=0.01)
    centres = np.mean(top + height / 2), np.mean(left + width / 2)
    assert centres == pytest.approx((375 / 2, 500 / 2), abs=3)


def test_area_windows_lie_inside_an_image_of_any_shape():
    sizes = np.exp(np.random.default_rng(1).uniform(0, 9, (5000, 2))).astype(int)
    corners, extents = np.split(windows(sizes), 2, axis=1)
    assert (corners >= 0).all()
    assert (extents >= 1).all()
    assert (corners + extents <= sizes).all()


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_area_crops_show_their_window_and_are_antialiased(tmp_path, suffix):
    # Red and green say where a pixel was. Blue has stripes that only aliasing would keep.
    rows, columns = np.mgrid[:250, :250]
    pixels = np.stack([rows, columns, columns % 2 * 200], -1).astype(np.uint8)
    (tmp_path / "a").mkdir()
    Image.fromarray(pixels).save(tmp_path / f"a/1.{suffix}", quality=100, subsampling=0)
    split = load_dataset(tmp_path).train

    batches = training_batches(split, ResizeRule(10, 10), Augmentation("area", min_area=0.3), 200)
    images = next(iter(batches))[0].numpy()

    heights = (images[:, 7, 5, 0] - images[:, 2, 5, 0]) * 2
    widths = (images[:, 5, 7, 1] - images[:, 5, 2, 1]) * 2
    areas = heights * widths / 250**2
    assert 0.28 < areas.min() < 0.33
    assert 0.85 < areas.max() < 1.03
    assert np.abs(images[..., 2] - 100).max() < 12


@pytest.mark.parametrize(
    ("extent", "ratio"),
    [
        ((19, 300), 1),
        ((39, 300), 1),
        ((40, 59), 1),
        ((41, 61), 2),
        ((203, 121), 4),
        ((333, 401), 8),
    ],
)
def test_a_jpeg_is_decoded_no_larger_than_it_need_be(tmp_path, extent, ratio):
    rows, columns = np.mgrid[:333, :401] // 2
    pixels = np.stack([rows, columns, rows], -1).astype(np.uint8)
    (tmp_path / "a").mkdir()
    Image.fromarray(pixels).save(tmp_path / "a/1.jpg", quality=100)
    split = load_dataset(tmp_path).train
    reader = EncodedReader(split._images, split._rows)

    # In the far corner, where rounding could take it outside the smaller image.
    top, left = np.subtract((333, 401), extent)
    window = tf.constant([top, left, *extent], tf.int32)
    part = reader.window(tf.constant(0), window, tf.constant([20, 30])).numpy()

    assert part.shape == (*np.floor(np.divide(extent, ratio) + 0.5), 3)
    expected = Image.fromarray(pixels[top:, left:]).resize(part.shape[1::-1], Image.Resampling.BOX)
    assert np.abs(part - np.asarray(expected, int)).max() <= 2 + ratio


def test_a_shrunk_crop_keeps_its_colours_where_they_are_stored_at_an_eighth(tmp_path):
    # Written by `cjpeg -sample 4x2`, which Pillow cannot do.
    (tmp_path / "a").mkdir()
    photo = shutil.copy(Path(__file__).with_name("ramps_410.jpg"), tmp_path / "a")
    split = load_dataset(tmp_path).train
    reader = EncodedReader(split._images, split._rows)
    part = reader.window(tf.constant(0), tf.constant([16, 64, 64, 128]), tf.constant([32, 32]))
    expected = Image.open(photo).reduce(2, (64, 16, 192, 80))
    assert np.abs(part.numpy() - np.asarray(expected, int)).max() < 10


def test_area_crops_are_mirrored_half_of_the_time(tmp_path):
    (tmp_path / "a").mkdir()
    Image.linear_gradient("L").rotate(90).save(tmp_path / "a/1.jpg")
    split = load_dataset(tmp_path).train
    plain, mirrored = (
        next(iter(training_batches(split, ResizeRule(8, 8), varied, 200)))[0].numpy()
        for varied in (Augmentation("area"), Augmentation("area", mirror=True))
    )
    flipped = (plain != mirrored).any((1, 2, 3))
    assert 70 < flipped.sum() < 130
    np.testing.assert_array_equal(mirrored[flipped], plain[flipped][:, :, ::-1])


def distorted(images, strength=1.0, **changes):
    names = ["brightness", "contrast", "saturation", "hue", "first", "second", "third"]
    draws = np.float32([[changes.get(name, 0.5) for name in names]] * len(images))
    return distort_colours(tf.constant(images, tf.float32), draws, strength).numpy()


@pytest.fixture(params=[(5, 3), (5, 4), (6, 8)])
def images(request):
    return np.random.default_rng(0).uniform(0, 255, (2, *request.param, 3))


def test_one_matrix_equals_brightness_contrast_and_saturation_in_turn(images):
    expected = images * 1.4
    mean = (expected @ LUMA).mean((1, 2))[:, None, None, None]
    expected = mean + 0.6 * (expected - mean)
    grey = (expected @ LUMA)[..., None]
    expected = grey + 1.2 * (expected - grey)

    actual = distorted(images, brightness=1, contrast=0, saturation=0.75)
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    np.testing.assert_allclose(distorted(images), images, atol=1e-3)
    np.testing.assert_allclose(distorted(images, 0.5, brightness=1), images * 1.2, atol=1e-3)


def test_hue_turns_the_colour_and_keeps_its_grey(images):
    def yiq(pixels):
        y, i, q = colorsys.rgb_to_yiq(*pixels.reshape(-1, 3).T)
        return y, i + 1j * q

    (grey, chroma), (new_grey, new_chroma) = yiq(images), yiq(distorted(images, hue=1))

    np.testing.assert_allclose(new_grey, grey, atol=0.5)
    np.testing.assert_allclose(new_chroma, chroma * np.exp(2j * np.pi * 0.05), atol=1)


def test_lighting_shifts_a_whole_image_along_imagenets_main_colour_axis(images):
    shift = distorted(images, first=0.841345) - images  # one standard deviation
    expected = -255 * 0.1 * 0.2175 * np.array([0.5675, 0.5808, 0.5836])
    np.testing.assert_allclose(shift, np.broadcast_to(expected, shift.shape), atol=1e-2)


@pytest.mark.parametrize(
    "wrong", [{"crop": "random"}, {"pad": -1}, {"min_area": 0}, {"photometric": float("nan")}]
)
def test_impossible_settings_are_named(wrong):
    with pytest.raises(InputError, match=f"{next(iter(wrong))} must be"):
        Augmentation(**wrong)


def test_cutout_paints_one_square_of_its_size_anywhere():
    split, rule = load_dataset("sample").train.take([8]), ResizeRule(28, 28)

    images, _ = next(iter(training_batches(split, rule, Augmentation(cutout=0.5), 300)))

    painted = (images.numpy() == 127.5).all(-1)
    rows, columns = painted.any(2), painted.any(1)
    np.testing.assert_array_equal(painted, rows[:, :, None] & columns[:, None])
    assert (rows.sum(1).min(), rows.sum(1).max(), columns.sum(1).max()) == (7, 14, 14)
    assert painted.any(0).all()
    originals = np.broadcast_to(split.image(0), images.shape)
    np.testing.assert_array_equal(images.numpy()[~painted], originals[~painted])
