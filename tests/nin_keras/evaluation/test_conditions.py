import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from nin_keras import Labels
from nin_keras.data import load_dataset
from nin_keras.evaluation.conditions import CONDITIONS, score_conditions
from nin_keras.resizing import ResizeRule

RULE = ResizeRule(224, 224, stretch=True)


def test_light_scales_each_channel_and_dim_light_is_noisy():
    grey = np.full((300, 400, 3), 100, np.uint8)
    assert CONDITIONS["warm"].apply(grey, RULE)[0, 0].tolist() == [110, 92, 65]
    dim = CONDITIONS["dim"].apply(grey, RULE)
    assert (dim.mean(), dim.std()) == pytest.approx((35, 4), abs=0.1)


def test_blurs_have_their_stated_widths():
    line = np.zeros((224, 224, 3), np.uint8)
    line[:, 100] = 252
    shaken, blurred = (
        CONDITIONS[name].apply(line, RULE)[50, :, 0] for name in ("shaken", "out_of_focus")
    )
    assert shaken[95:106].tolist() == [0, *[28] * 9, 0]
    assert np.average((np.arange(224) - 100) ** 2, weights=blurred) == pytest.approx(4, abs=0.2)


def test_a_model_that_goes_by_brightness_fails_only_in_dim_light(tmp_path):
    for name, level in (("day", 180), ("night", 40)):
        (tmp_path / name).mkdir()
        for number in range(4):
            Image.new("RGB", (90, 60), (level + number,) * 3).save(
                tmp_path / name / f"{number}.png"
            )

    class ByBrightness:
        labels, resize_rule = Labels.from_names(["night", "day"]), ResizeRule(20, 30)

        def __call__(self, images):
            return np.eye(2)[(images.mean((1, 2, 3)) > 100).astype(int)]

    data = load_dataset(tmp_path, validation_fraction=None)
    rows = score_conditions(ByBrightness(), data.validation, data.labels, seed=0)
    assert {row["name"]: row["top1"] for row in rows} == dict.fromkeys(CONDITIONS, 1) | {"dim": 0.5}


@pytest.mark.parametrize("size", [(224, 224), (40, 300), (90, 30)])
def test_a_tilt_fills_the_corners_by_reflection(size):
    photo = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    expected = ndimage.rotate(photo, 15, reshape=False, order=1, mode="reflect")
    np.testing.assert_allclose(CONDITIONS["tilted"].change(photo), expected.astype(int), atol=1)
