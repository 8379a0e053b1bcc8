"""Files with no metadata, as TensorFlow's own converter makes them."""

from functools import cache

import numpy as np
import pytest
import tensorflow as tf

from nin_keras.errors import InputError
from tflite.runtime import TFLitePredictor

IMAGES = np.full((1, 2, 2, 3), (0, 51, 255), np.uint8)

pytestmark = pytest.mark.filterwarnings("ignore:Statistics for quantized inputs")


@cache
def mean_colour(dtype, low=0, high=0):
    """A file that gives the mean of what it takes. An integer one is calibrated on that range."""
    function = tf.function(lambda images: tf.reduce_mean(images, (1, 2)), autograph=False)
    converter = tf.lite.TFLiteConverter([function.get_concrete_function(tf.zeros(IMAGES.shape))])
    if dtype != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: (
            [np.full(IMAGES.shape, end, np.float32)] for end in (low, high)
        )
        converter.inference_input_type = tf.as_dtype(dtype)
    return converter.convert()


@pytest.mark.parametrize(
    ("file", "given", "expected"),
    [
        (["float32"], (-1, 1), [-1, -0.6, 1]),
        (["float32"], "0,1", [0, 0.2, 1]),
        (["float32"], "0,255", [0, 51, 255]),
        (["uint8", -1, 1], None, [-1, -0.6, 1]),
        (["uint8", -1, 1], (-1, 1), [-1, -0.6, 1]),
        (["uint8", -1.2, 1.5], (-1, 1), [-1, -0.6, 1]),
        (["int8", -1, 1], None, [-1, -0.6, 1]),
        (["int8", 0, 0.8], (0, 1), [0, 0.2, 0.8]),
    ],
)
def test_the_network_gets_the_range_that_is_given_or_that_the_file_shows(file, given, expected):
    predictor = TFLitePredictor(mean_colour(*file), input_range=given)
    assert predictor.labels.names == ("0", "1", "2")
    np.testing.assert_allclose(predictor(IMAGES)[0], expected, atol=0.015)


def test_a_float_file_that_shows_no_range_gets_the_pixels_and_a_warning(caplog):
    np.testing.assert_allclose(TFLitePredictor(mean_colour("float32"))(IMAGES)[0], [0, 51, 255])
    assert "`input_range=-1,1`" in caplog.text


@pytest.mark.parametrize(
    ("file", "given", "message"),
    [
        (["int8", 0, 0.8], None, "does not say"),
        (["float32"], "1,0", "is not LOW,HIGH"),
        (["uint8", -1, 1], (0, 255), "Drop or correct `input_range=0,255`"),
        (["int8", -1, 1], (0, 1), "Drop or correct"),
    ],
)
def test_an_unknown_or_contradicted_range_is_refused(file, given, message):
    with pytest.raises(InputError, match=message):
        TFLitePredictor(mean_colour(*file), input_range=given)
