from typing import Any

import keras
from keras import ops


@keras.saving.register_keras_serializable("nin_keras")
class TokenDense(keras.layers.Dense):
    """A dense layer for `[batch, tokens, channels]`, which takes all the tokens as one matrix.

    Only then does oneDNN fuse in the bias and GELU. Alone, GELU is very slow in bfloat16.
    """

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        batch, tokens, channels = inputs.shape
        if batch == 1:  # as in a TFLite file, whose GPU delegate would take the rows for a batch
            return super().call(inputs)
        rows = super().call(ops.reshape(inputs, (-1, channels)))
        return ops.reshape(rows, (-1, tokens, self.units))
