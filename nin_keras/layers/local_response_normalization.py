import math
from typing import Any

import keras
import numpy as np
from keras import ops

from nin_keras.layers.arguments import auto_config, count
from nin_keras.layers.normalization import Float32Normalization

# With a larger alpha the sum would overflow float16 for inputs of a few thousand, so it is shrunk.
LARGEST_ALPHA = 2.0**-12
# Any more, and the bias would underflow.
MOST_SHRINKING = 1024
SMALLEST_WEIGHT = 2.0**-16


@keras.saving.register_keras_serializable("nin_keras")
@auto_config
class LocalResponseNormalization(Float32Normalization):
    """Divides by `(bias + alpha * sum of squares over nearby channels) ** beta`.

    The arguments mean what they do in `tf.nn.local_response_normalization`, and their defaults are
    GoogLeNet's. Caffe's `alpha` is this one times the window, `2 * depth_radius + 1`.

    Example:
        >>> LocalResponseNormalization()(keras.Input((56, 56, 64))).shape
        (None, 56, 56, 64)
    """

    scope = "lrn"

    def __init__(
        self,
        depth_radius: int = 2,
        bias: float = 1.0,
        alpha: float = 2e-5,
        beta: float = 0.75,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.depth_radius = count("depth_radius", depth_radius, least=0)
        self.bias = bias
        self.alpha = alpha
        self.beta = beta

    def normalize(self, x: Any) -> Any:
        # The window's sum as a banded 1×1 convolution: TFLite's own LRN kernel is far slower.
        channels = np.arange(x.shape[-1])
        band = np.abs(channels[:, None] - channels) <= self.depth_radius
        shrinking = min(max(self.alpha / LARGEST_ALPHA, 1), MOST_SHRINKING)
        weight = self.alpha / shrinking
        # In float16 a square overflows above 256, so the weight's root goes in before squaring.
        # As a power of two, it rounds nothing.
        scale = 2.0 ** round(math.log2(max(weight, SMALLEST_WEIGHT)) / 2)
        kernel = (weight / scale**2 * band).astype("float32")[None, None]
        small = x * scale
        energy = ops.conv(small * small, ops.convert_to_tensor(kernel)) + self.bias / shrinking
        if shrinking > 1:
            x = x * shrinking**-self.beta
        if self.beta != 0.75:
            return x * ops.power(energy, -self.beta)
        # Two roots cost much less than one power.
        root = ops.rsqrt(energy)
        return x * root * ops.sqrt(root)
