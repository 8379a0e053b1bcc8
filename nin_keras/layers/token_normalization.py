from typing import Any

import keras
from keras import ops

from nin_keras.layers.arguments import auto_config
from nin_keras.layers.normalization import Float32Normalization, peak


@keras.saving.register_keras_serializable("nin_keras")
@auto_config
class TokenNormalization(Float32Normalization):
    """Layer normalisation of `[batch, tokens, channels]`, which is safe in float16.

    Args:
        epsilon: What is added to the variance.
    """

    scope = "layer_norm"

    def __init__(self, epsilon: float = 1e-6, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.epsilon = epsilon
        self.input_spec = keras.InputSpec(ndim=3)

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.gamma = self.add_weight(input_shape[-1:], "ones", autocast=False, name="gamma")
        self.beta = self.add_weight(input_shape[-1:], "zeros", autocast=False, name="beta")

    def normalize(self, x: Any) -> Any:
        x = x - ops.mean(x, -1, keepdims=True)
        # With this floor, neither square below exceeds 1.
        floor = self.epsilon**0.5
        gain = 1 / (peak(x, (-1,)) + floor)
        x = x * gain
        variance = ops.mean(x * x, -1, keepdims=True) + ops.square(floor * gain)
        return x * ops.rsqrt(variance) * self.gamma + self.beta
