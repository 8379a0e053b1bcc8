"""What a hand-held camera does to a photo. Each change is a pure function of uniform draws."""

import math
from collections.abc import Callable

import tensorflow as tf

from nin_keras.data.pipeline.augmentation import Augmentation

# The first draw of each change decides whether it happens, and the others how.
CAMERA_DRAWS = (2, 3, 5, 3)  # of tilt, blur, light and noise

TILT_CHANCE, MAX_TILT_DEGREES = 0.3, 25
DEFOCUS_CHANCE, SHAKE_CHANCE = 0.25, 0.25
# As fractions of the image's side: a deviation of 2.5 px and a streak of 14 px at 224 px.
MAX_DEFOCUS, MAX_SHAKE = 2.5 / 224, 14 / 224
SHAKE_COPIES = 14
TINT_CHANCE = 0.5
# The logarithms of the gains of red, green and blue: from daylight to a bulb, and to green.
WARM, GREEN = (0.2, 0.0, -0.4), (-0.05, 0.08, -0.05)
DIM_CHANCE, EXPOSURES = 0.4, (0.3, 1.3)
NOISE_CHANCE, MAX_NOISE = 0.2, 8.0


def through_camera(image: tf.Tensor, draws: tf.Tensor, augmentation: Augmentation) -> tf.Tensor:
    """Takes and gives one float32 RGB image, changed in the order in which a camera does it."""
    tilting, blurring, lighting, noising = tf.split(draws, CAMERA_DRAWS)
    if augmentation.tilt:
        degrees = MAX_TILT_DEGREES * (2 * tilting[1] - 1)
        image = _if(tilting[0] < TILT_CHANCE, tilt, image, degrees)
    if augmentation.blur:
        extent = (0.25 + 0.75 * blurring[1]) * math.sqrt(image.shape[0] * image.shape[1])
        image = _if(blurring[0] < DEFOCUS_CHANCE, defocus, image, MAX_DEFOCUS * extent)
        is_shaken = blurring[0] >= 1 - SHAKE_CHANCE
        image = _if(is_shaken, shake, image, MAX_SHAKE * extent, math.pi * blurring[2])
    if augmentation.tint:
        warm, green = tf.unstack(2 * lighting[1:3] - 1)
        image = _if(lighting[0] < TINT_CHANCE, tint, image, warm, green)
    if augmentation.dim:
        least, most = EXPOSURES
        exposure = least * (most / least) ** lighting[4]
        image = _if(lighting[3] < DIM_CHANCE, tf.multiply, image, exposure)
        # In dim light there is always noise.
        is_noisy = (noising[0] < NOISE_CHANCE) | (lighting[3] < DIM_CHANCE)
        image = _if(is_noisy, add_noise, image, MAX_NOISE * noising[1], noising[2])
    return image


def tilt(image: tf.Tensor, degrees: tf.Tensor | float) -> tf.Tensor:
    """Turns the image anticlockwise about its centre, and fills the corners by reflection."""
    height, width, _ = image.shape
    angle = tf.cast(degrees, tf.float32) * (math.pi / 180)
    cos, sin, x, y = tf.cos(angle), tf.sin(angle), (width - 1) / 2, (height - 1) / 2
    transform = [cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y, 0.0, 0.0]
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=image[None],
        transforms=tf.stack(transform)[None],
        output_shape=[height, width],
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="REFLECT",
    )[0]


def defocus(image: tf.Tensor, deviation: tf.Tensor | float) -> tf.Tensor:
    """Blurs by a Gaussian, as a product with a matrix for each axis."""
    for _ in range(2):
        side = image.shape[0]
        places = tf.range(side, dtype=tf.float32)
        weights = tf.nn.softmax(-0.5 * ((places[:, None] - places) / deviation) ** 2)
        blurred = tf.reshape(weights @ tf.reshape(image, [side, -1]), image.shape)
        image = tf.transpose(blurred, [1, 0, 2])
    return image


def shake(image: tf.Tensor, length: tf.Tensor | float, angle: tf.Tensor | float) -> tf.Tensor:
    """Smears the image along a line of `length` pixels."""
    height, width, _ = image.shape
    along = length * tf.linspace(-0.5, 0.5, SHAKE_COPIES)[:, None]
    shifts = tf.cast(tf.round(along * [tf.sin(angle), tf.cos(angle)]), tf.int32)
    margins = tf.reduce_max(tf.abs(shifts), 0)
    rows, columns = (
        tf.clip_by_value(tf.range(-margin, side + margin), 0, side - 1)
        for side, margin in zip((height, width), tf.unstack(margins), strict=True)
    )
    padded = _as_rows(tf.gather(tf.gather(image, rows), columns, axis=1))
    corners = tf.unstack((shifts + margins) * [1, 3])
    copies = [tf.slice(padded, corner, [height, 3 * width]) for corner in corners]
    return tf.reshape(tf.add_n(copies) / SHAKE_COPIES, image.shape)


def tint(image: tf.Tensor, warm: tf.Tensor | float, green: tf.Tensor | float) -> tf.Tensor:
    """Changes the white balance. Each amount is from -1 to 1."""
    gains = tf.exp(warm * tf.constant(WARM) + green * tf.constant(GREEN))
    return tf.reshape(_as_rows(image) * tf.tile(gains, image.shape[1:2]), image.shape)


def add_noise(image: tf.Tensor, deviation: tf.Tensor, draw: tf.Tensor) -> tf.Tensor:
    key = tf.stack([tf.bitcast(draw, tf.int32), 0])
    # Even noise is drawn several times as fast as normal noise, and has the same effect.
    count, step = image.shape.num_elements(), math.sqrt(3) * deviation / 128
    # Random bits are the cost, so each value gets eight.
    words = tf.random.stateless_uniform([(count + 3) // 4], key, None, None, tf.uint32)
    levels = tf.cast(tf.reshape(tf.bitcast(words, tf.int8), [-1])[:count], tf.float32)
    return image + tf.reshape((levels + 0.5) * step, image.shape)


def _as_rows(image: tf.Tensor) -> tf.Tensor:
    """An axis of three channels is too short for the CPU's vectors, so this joins it to the row."""
    return tf.reshape(image, [tf.shape(image)[0], -1])


def _if(
    happens: tf.Tensor, change: Callable[..., tf.Tensor], image: tf.Tensor, *amounts: tf.Tensor
) -> tf.Tensor:
    changed = tf.cond(happens, lambda: change(image, *amounts), lambda: image)
    return tf.ensure_shape(changed, image.shape)
