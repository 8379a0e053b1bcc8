from typing import Any

import keras
import numpy as np
from keras import ops

from nin_keras.layers.arguments import auto_config, count

# The cubic's slope at its neighbours. PyTorch's and OpenCV's differs from TensorFlow's -0.5.
SLOPE = -0.75


@keras.saving.register_keras_serializable("nin_keras")
@auto_config
class Tokens(keras.layers.Layer):
    """Turns a map of patches into a transformer's `[batch, 1 + patches, channels]` tokens.

    The class token comes first. Each patch has an embedding of its position added.

    Args:
        grid: The side of the stored embeddings. They are resized to the map, so the same weights
            serve any input size.
    """

    def __init__(self, grid: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.grid = count("grid", grid)
        self.input_spec = keras.InputSpec(ndim=4)

    def build(self, input_shape: tuple[Any, ...]) -> None:
        channels, start = input_shape[-1], "random_normal"
        self.class_token = self.add_weight((1, channels), start, name="class_token")
        self.positions = self.add_weight((self.grid, self.grid, channels), start, name="positions")

    def call(self, inputs: Any) -> Any:
        _, rows, columns, channels = inputs.shape
        down, across = (
            ops.cast(bicubic_weights(self.grid, side), inputs.dtype) for side in (rows, columns)
        )
        positions = ops.einsum("ri,ijd->rjd", down, self.positions)
        positions = ops.einsum("cj,rjd->rcd", across, positions)
        added = ops.concatenate([self.class_token, ops.reshape(positions, (-1, channels))])
        patches = ops.reshape(inputs, (-1, rows * columns, channels))
        return ops.pad(patches, [(0, 0), (1, 0), (0, 0)]) + added

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        batch, rows, columns, channels = input_shape
        return batch, 1 + rows * columns, channels


def bicubic_weights(source: int, target: int) -> np.ndarray:
    """Returns the `[target, source]` matrix that resizes one axis, with no antialiasing.

    Keras's own resize gives other values on each back end.
    """
    centres = (np.arange(target)[:, None] + 0.5) * source / target - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    x = np.abs(taps - centres)
    near, far = ((SLOPE + 2) * x - (SLOPE + 3)) * x * x + 1, SLOPE * (((x - 5) * x + 8) * x - 4)
    weights = np.where(x <= 1, near, far)[..., None] * np.eye(source)[taps.clip(0, source - 1)]
    return weights.sum(1).astype(np.float32)
