from typing import Any

import keras
from keras import ops


@keras.saving.register_keras_serializable("nin_keras")
class TwoClasses(keras.layers.Layer):
    """From one probability p, the second class's, to [1 - p, p]."""

    def call(self, inputs: Any) -> Any:
        return ops.concatenate([1 - inputs, inputs], axis=-1)
