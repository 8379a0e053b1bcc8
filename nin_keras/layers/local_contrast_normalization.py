from typing import Any

import keras
import numpy as np
from keras import ops

from nin_keras.errors import InputError
from nin_keras.layers.arguments import auto_config, count
from nin_keras.layers.normalization import Float32Normalization, deviation, peak


@keras.saving.register_keras_serializable("nin_keras")
@auto_config
class LocalContrastNormalization(Float32Normalization):
    """In each channel, subtracts the local mean and divides by the local deviation.

    Both are taken under a Gaussian window, with zeros beyond the border. The divisor is at least
    its own mean over the image, so flat regions are not amplified (Jarrett et al., 2009).

    Args:
        kernel_size: The window's side. Odd.
        sigma: The Gaussian's standard deviation, in pixels.
        epsilon: The least deviation.

    Example:
        >>> LocalContrastNormalization()(keras.Input((32, 32, 3))).shape
        (None, 32, 32, 3)
    """

    scope = "lcn"

    def __init__(
        self, kernel_size: int = 7, sigma: float = 2.0, epsilon: float = 1e-4, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if count("kernel_size", kernel_size) % 2 == 0 or not sigma > 0:
            raise InputError(
                "`kernel_size` must be odd and `sigma` positive. "
                f"Received: kernel_size={kernel_size}, sigma={sigma}"
            )
        self.kernel_size = kernel_size
        self.sigma = sigma
        self.epsilon = epsilon

    def normalize(self, x: Any) -> Any:
        x = x - self._blur(x)
        unit = peak(x, (1, 2))
        x = x / unit
        local = deviation(self._blur(x * x), self.epsilon / unit)
        return x / ops.maximum(local, ops.mean(local, (1, 2), keepdims=True))

    def _blur(self, x: Any) -> Any:
        offsets = np.arange(self.kernel_size) - self.kernel_size // 2
        bell = np.exp(-0.5 * (offsets / self.sigma) ** 2)
        window = np.outer(bell, bell) / bell.sum() ** 2
        kernel = np.tile(window[..., None, None], (1, 1, x.shape[-1], 1)).astype("float32")
        return ops.depthwise_conv(x, ops.convert_to_tensor(kernel), padding="same")
