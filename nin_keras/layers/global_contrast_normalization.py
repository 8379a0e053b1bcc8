import math
from typing import Any

import keras
from keras import ops

from nin_keras.layers.arguments import auto_config
from nin_keras.layers.normalization import Float32Normalization, deviation, peak

IMAGE_AXES = (1, 2, 3)


@keras.saving.register_keras_serializable("nin_keras")
@auto_config
class GlobalContrastNormalization(Float32Normalization):
    """Gives each image zero mean and the same L2 norm.

    Args:
        norm: That norm. The paper's 55 gives a 32×32×3 image about unit variance.
        epsilon: The least norm to divide by, so that a blank image stays blank.

    Example:
        >>> GlobalContrastNormalization()(keras.Input((32, 32, 3))).shape
        (None, 32, 32, 3)
    """

    scope = "gcn"

    def __init__(self, norm: float = 55.0, epsilon: float = 1e-8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.norm = norm
        self.epsilon = epsilon

    def normalize(self, x: Any) -> Any:
        # Without this shift the mean of a blank image is off by a rounding error, which the
        # division would blow up to full contrast.
        x = x - x[:, :1, :1, :1]
        unit = peak(x, IMAGE_AXES)
        x = x / unit
        x = x - ops.mean(x, IMAGE_AXES, keepdims=True)
        # A mean stays within float16 at any image size, where a sum would not.
        power = ops.mean(x * x, IMAGE_AXES, keepdims=True)
        root_size = ops.sqrt(ops.cast(math.prod(ops.shape(x)[1:]), "float32"))
        return x / deviation(power, self.epsilon / root_size / unit) * (self.norm / root_size)
