from typing import Any

import keras
from keras import ops

from nin_keras.layers.arguments import auto_config, count


@keras.saving.register_keras_serializable("nin_keras")
@auto_config
class SelfAttention(keras.layers.Layer):
    """Takes `[queries, keys, values]`, each `[batch, tokens, channels]`, and mixes the values.

    It has no weights: the projections are dense layers of their own, which the converter rounds.

    Args:
        heads: The channels are divided among so many.
    """

    def __init__(self, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads = count("heads", heads)

    def call(self, inputs: list[Any]) -> Any:
        _, tokens, channels = inputs[0].shape
        size = channels // self.heads
        queries, keys, values = (
            ops.transpose(ops.reshape(x, (-1, tokens, self.heads, size)), (0, 2, 1, 3))
            for x in inputs
        )
        # Scaled before the product, which could otherwise overflow a phone's float16.
        scores = ops.matmul(queries * size**-0.5, ops.swapaxes(keys, -1, -2))
        mixed = ops.matmul(ops.softmax(scores), values)
        return ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (-1, tokens, channels))

    def compute_output_shape(self, input_shape: list[tuple[Any, ...]]) -> tuple[Any, ...]:
        return input_shape[0]
