import math
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
from keras import ops

from nin_keras.errors import InputError
from nin_keras.layers.arguments import auto_config
from nin_keras.layers.normalization import Float32Normalization

# The matrix has this many rows and columns: 191 MB, against 38 MB for CIFAR's images.
MOST_VALUES = 48 * 48 * 3
IMAGES_AT_ONCE = 1024


@keras.saving.register_keras_serializable("nin_keras")
@auto_config
class ZCAWhitening(Float32Normalization):
    """Decorrelates the values of an image. It changes nothing until `adapt` has fitted it.

    Images may have at most 6,912 values (48×48×3), since the matrix grows with their square.

    Args:
        epsilon: Added to the covariance's eigenvalues. The paper's 0.1 suits images that have been
            through `GlobalContrastNormalization`.

    Example:
        >>> whitening = ZCAWhitening()
        >>> whitening.adapt(np.random.rand(100, 8, 8, 3))
        >>> whitening(keras.Input((8, 8, 3))).shape
        (None, 8, 8, 3)
    """

    scope = "zca"

    def __init__(self, epsilon: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not epsilon > 0:
            raise InputError(f"`epsilon` must be positive. Received: {epsilon}")
        self.epsilon = epsilon

    def build(self, input_shape: tuple[Any, ...]) -> None:
        shape = tuple(input_shape[1:])
        if None in shape or math.prod(shape) > MOST_VALUES:
            raise InputError(
                f"ZCA whitening takes images of one size with at most {MOST_VALUES:,} values "
                f"(48×48×3), and received {shape}. Use a smaller size (`input_shape`) or another "
                "normalization."
            )
        size = math.prod(shape)
        fixed = {"trainable": False, "dtype": "float32", "autocast": False}
        self.mean = self.add_weight((size,), "zeros", name="mean", **fixed)
        self.matrix = self.add_weight((size, size), "identity", name="matrix", **fixed)
        self.input_spec = keras.InputSpec(shape=(None, *shape))

    def adapt(self, data: np.ndarray | Iterable[Any]) -> None:
        """Fits the layer to training images: one array, or batches, which are read once."""
        batches: Iterable[Any] = [data] if hasattr(data, "shape") else data
        seen = 0
        for batch in batches:
            if not self.built:
                self.build((None, *batch.shape[1:]))
            if tuple(batch.shape[1:]) != tuple(self.input_spec.shape[1:]):
                raise InputError(
                    f"ZCA whitening expects batches of shape {self.input_spec.shape}, "
                    f"and received {tuple(batch.shape)}."
                )
            for start in range(0, len(batch), IMAGES_AT_ONCE):
                images = ops.convert_to_numpy(batch[start : start + IMAGES_AT_ONCE])
                rows = images.reshape(len(images), -1).astype("float64")
                if not seen:
                    total, products = np.zeros(rows.shape[1]), np.zeros(self.matrix.shape)
                seen += len(rows)
                total += rows.sum(0)
                products += rows.T @ rows
        if seen < 2:
            raise InputError(f"ZCA whitening needs at least 2 images to fit, and received {seen}.")
        mean = total / seen
        values, vectors = np.linalg.eigh(products / seen - np.outer(mean, mean))
        self.mean.assign(mean)
        self.matrix.assign(vectors / np.sqrt(values.clip(0) + self.epsilon) @ vectors.T)

    def normalize(self, x: Any) -> Any:
        rows = ops.reshape(x, (-1, self.mean.shape[0]))
        return ops.reshape(ops.matmul(rows - self.mean, self.matrix), (-1, *x.shape[1:]))
