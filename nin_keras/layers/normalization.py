from typing import Any

import keras
from keras import ops

# The least normal float16. GPUs take anything smaller for zero.
TINY = 2.0**-14


class Float32Normalization(keras.layers.Layer):
    """A layer that keeps its input's shape, and works in float32 under any precision.

    Sums of squared pixels overflow float16. A phone's GPU computes in it whatever the model says,
    so `normalize` must also scale values down before it squares them.
    """

    scope: str
    """Goes into the names of its operations, by which the converter leaves them unquantised."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.autocast = False
        self.input_spec = keras.InputSpec(ndim=4)

    def normalize(self, x: Any) -> Any:
        raise NotImplementedError

    def call(self, inputs: Any) -> Any:
        with keras.name_scope(self.scope):
            return ops.cast(self.normalize(ops.cast(inputs, "float32")), self.compute_dtype)

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return input_shape


def peak(x: Any, axes: tuple[int, ...]) -> Any:
    """Returns the largest magnitude along `axes`, to divide by in a formula that ignores scale."""
    return ops.stop_gradient(ops.maximum(ops.max(ops.abs(x), axes, keepdims=True), TINY))


def deviation(power: Any, least: Any) -> Any:
    """Returns the root of a mean square: at least `least`, and never zero in float16."""
    # The inner floor keeps the root's gradient finite, but is itself zero in float16.
    return ops.maximum(ops.sqrt(ops.maximum(power, TINY**4)), ops.maximum(least, TINY))
