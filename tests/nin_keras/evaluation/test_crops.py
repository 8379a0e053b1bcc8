import tracemalloc

import numpy as np
import pytest
from PIL import Image

from nin_keras.evaluation.crops import views
from nin_keras.resizing import ResizeRule

PAPER = ResizeRule(224, 224, 0.875)


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, (*shape, 3), dtype=np.uint8)


def five_crops(square, size):
    middle = (len(square) - size) // 2
    ends = (slice(None, size), slice(-size, None))
    corners = [square[rows, columns] for rows in ends for columns in ends]
    return [*corners, square[middle : middle + size, middle : middle + size]]


def scaled(image, width, height):
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))


def test_one_crop_is_the_models_own_rule():
    photo = noise(50, 70)
    np.testing.assert_array_equal(views(photo, PAPER, 1), [PAPER.apply(photo)])


def test_ten_crops_are_the_corners_and_centre_of_the_middle_square_and_their_mirrors():
    photo = noise(256, 400)
    expected = five_crops(photo[:, 72:328], 224)
    expected += [crop[:, ::-1] for crop in expected]
    np.testing.assert_array_equal(views(photo, PAPER, 10), expected)


@pytest.mark.parametrize(("size", "sides"), [(224, (256, 288, 320, 352)), (28, (32, 36, 40, 44))])
@pytest.mark.parametrize("portrait", [False, True])
def test_144_crops_follow_the_papers_steps(size, sides, portrait):
    photo = scaled(noise(6, 12), 600, 300)
    photo = np.ascontiguousarray(photo.swapaxes(0, 1)) if portrait else photo
    expected = []
    for side in sides:
        whole = scaled(photo, side, 2 * side) if portrait else scaled(photo, 2 * side, side)
        for start in (0, side // 2, side):
            square = whole[start : start + side] if portrait else whole[:, start : start + side]
            expected += [*five_crops(square, size), scaled(square, size, size)]
    expected += [crop[:, ::-1] for crop in expected]

    found = views(photo, ResizeRule(size, size), 144)

    # Only the filter's reach across a square's inner edge differs.
    difference = np.abs(found.astype(np.int16) - expected).mean(axis=(1, 2, 3))
    assert difference.max() < 0.5
    assert len({view.tobytes() for view in found}) == 144


@pytest.mark.parametrize("seed", range(10))
def test_any_photo_and_any_input_shape_give_the_right_views(seed):
    rows, columns, height, width = np.random.default_rng(seed).integers(1, 60, 4).tolist()
    for crops in (1, 10, 144):
        found = views(noise(rows, columns), ResizeRule(height, width), crops)
        assert (found.shape, found.dtype) == ((crops, height, width, 3), np.uint8)


def test_a_thin_panorama_takes_no_more_memory_than_its_views():
    photo = noise(1, 20_000)
    tracemalloc.start()
    found = views(photo, PAPER, 144)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * found.nbytes
