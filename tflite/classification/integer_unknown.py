"""The class `unknown`, by a formula that makes the layer's decision and suits eight bits.

Features of unit power have a part inside the training photos' subspace and a part outside it, whose
powers add up to 1. The likeness is the root of the first. It can be as high as 0.99 for any photo,
which eight bits do not resolve, so the second is measured too and the two are compared.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy.fft import dct

from nin_keras.layers.unknown_class import TYPICAL_SIZE, UnknownClass
from tflite.lowering import Function, inference
from tflite.quantization.full_integer import BOUNDED

# Counted from the best real class's logit. Beyond these, no eight-bit score changes.
LEAST_LOGIT, MOST_LOGIT = -16.0, 8.0
# As multiples of the training photos' power. Beyond these, scores move but the decision holds.
POWERS = np.array([1 / 16, 4])
# The most that a power of 1 may come to, since the scaling to it is rough.
UNIT = 1.5
THRESHOLDS = (0.05, 0.99999)


def with_integer_unknown(model: keras.Model, layer: UnknownClass) -> Function:
    """Returns nearly what `model` computes. It must end in `layer` and a softmax.

    The calibration photos are all of known classes, so each range that other photos would exceed
    is stated by a clip.
    """
    inputs = inference(keras.Model(model.inputs[0], layer.input))
    scale, kernel, own_threshold, slope = layer.get_weights()
    (channels, directions), threshold = kernel.shape, float(np.clip(own_threshold, *THRESHOLDS))
    least, most = (POWERS * (TYPICAL_SIZE / scale) ** 2).tolist()
    # Any basis of the subspace will do. In this one, no direction dwarfs the others.
    basis = dct(kernel, axis=1, norm="ortho") * (channels / directions) ** 0.5
    # At the threshold, this is the ratio of the two powers, and this is the layer's slope in them.
    ratio, gain = threshold**-2 - 1, float(slope) * threshold / 2
    weight = (ratio * directions / channels) ** 0.5
    most_inside = min(UNIT * ratio, UNIT - LEAST_LOGIT / gain)
    most_outside = min(UNIT, most_inside + MOST_LOGIT / gain)
    # A threshold that no likeness is below, as before `adapt`, never lets the class lead.
    most_lead = MOST_LOGIT if own_threshold > 0 else LEAST_LOGIT + 1

    def function(images: Any) -> Any:
        logits, features = inputs(images)
        with tf.name_scope("unknown"), tf.name_scope(BOUNDED):
            inverse_size = tf.math.rsqrt(tf.clip_by_value(_power(features), least, most))
            unit = features * tf.minimum(inverse_size, least**-0.5)
            inside = unit @ (basis * weight)
            outside = unit - inside @ (basis.T / weight)
            allowed = tf.minimum(_power(inside), most_inside)
            excess = tf.minimum(_power(outside), most_outside) - allowed
            lead = gain * tf.clip_by_value(excess, LEAST_LOGIT / gain, most_lead / gain)
            both = tf.concat([logits - tf.reduce_max(logits, -1, keepdims=True), lead], -1)
            return tf.nn.softmax(tf.clip_by_value(both, LEAST_LOGIT, MOST_LOGIT))

    return function


def _power(x: Any) -> Any:
    return tf.reduce_mean(x * x, -1, keepdims=True)
