from typing import Any

import keras
import numpy as np
from keras import ops

from nin_keras.layers.normalization import deviation

# Of the scaled features. It leaves room for their squares in a phone's float16.
TYPICAL_SIZE = 0.25
# Beyond one for each class. More gain little, and each adds a row of floats to the file.
SPARE_DIRECTIONS = 32
# With fewer, the subspace would hold the training images exactly.
IMAGES_FOR_A_DIRECTION = 4


@keras.saving.register_keras_serializable("nin_keras")
class UnknownClass(keras.layers.Layer):
    """Takes `[logits, features]` and adds a last logit, for images unlike any class.

    An image's likeness is the cosine between its features and the subspace in which the training
    images' features mostly lie. The added logit leads exactly when that is below a threshold. Until
    the layer is adapted, it never does.
    """

    scope = "likeness"
    """Goes into the names of its operations, by which the converter leaves them unquantised."""

    def build(self, input_shape: list[tuple[Any, ...]]) -> None:
        (_, classes), (_, channels) = input_shape

        def constant(name: str, shape: tuple[int, ...], value: float) -> keras.Variable:
            start = keras.initializers.Constant(value)
            return self.add_weight(shape, start, trainable=False, name=name)

        self.scale = constant("scale", (), 1)
        directions = min(classes + SPARE_DIRECTIONS, max(channels // 2, 1))
        self.kernel = constant("kernel", (channels, directions), 0)
        self.threshold = constant("threshold", (), -1)
        self.slope = constant("slope", (), 20)

    def adapt(self, features: np.ndarray, targets: np.ndarray) -> None:
        """Finds the principal directions. `threshold` and `slope` are left to the caller."""
        channels, room = self.kernel.shape
        sizes = np.bincount(targets)
        # Every class counts equally, so that a rare one is not taken for unknown.
        lengths = np.linalg.norm(features, axis=1) * np.sqrt(sizes[targets])
        rows = features / np.where(lengths, lengths, 1)[:, None]
        count = min(max(len(rows) // IMAGES_FOR_A_DIRECTION, len(np.unique(targets))), room)
        kernel = np.zeros((channels, room))
        kernel[:, :count] = np.linalg.eigh(rows.T @ rows)[1][:, -count:]
        self.scale.assign(TYPICAL_SIZE / (np.sqrt(np.square(features).mean()) or 1))
        self.kernel.assign(kernel * np.sqrt(room / channels))

    def likeness(self, features: Any) -> Any:
        """`[images, 1]`, from 0 to 1."""

        def size(x: Any) -> Any:
            return deviation(ops.mean(x * x, -1, keepdims=True), 0.0)

        scaled = features * self.scale
        return size(ops.matmul(scaled, self.kernel)) / size(scaled)

    def call(self, inputs: list[Any]) -> Any:
        logits, features = inputs
        with keras.name_scope(self.scope):
            lead = self.slope * (self.threshold - self.likeness(features))
        return ops.concatenate([logits, ops.max(logits, -1, keepdims=True) + lead], -1)
