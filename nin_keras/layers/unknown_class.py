from typing import Any

import keras
import numpy as np
from keras import ops

from nin_keras.layers.normalization import deviation

# Of the scaled features. It leaves room for their squares in a phone's float16.
TYPICAL_SIZE = 0.25


@keras.saving.register_keras_serializable("nin_keras")
class UnknownClass(keras.layers.Layer):
    """Takes `[logits, features]` and adds a last logit, for images unlike any class.

    An image's likeness is the cosine between its features and the nearest class's mean. The added
    logit leads exactly when that is below a threshold. Until the layer is adapted, it never does.
    """

    scope = "likeness"
    """Goes into the names of its operations, by which the converter leaves them unquantised."""

    def build(self, input_shape: list[tuple[Any, ...]]) -> None:
        (_, classes), (_, channels) = input_shape

        def constant(name: str, shape: tuple[int, ...], value: float) -> keras.Variable:
            start = keras.initializers.Constant(value)
            return self.add_weight(shape, start, trainable=False, name=name)

        self.scale = constant("scale", (), 1)
        self.kernel = constant("kernel", (channels, classes), 0)
        self.threshold = constant("threshold", (), -1)
        self.slope = constant("slope", (), 20)

    def adapt(self, features: np.ndarray, targets: np.ndarray) -> None:
        """Measures the mean of each class. `threshold` and `slope` are left to the caller."""
        kernel = np.zeros(self.kernel.shape, np.float32)
        for target in np.unique(targets):
            mean = features[targets == target].mean(0)
            kernel[:, target] = mean / (np.linalg.norm(mean) or 1)
        self.scale.assign(TYPICAL_SIZE / (np.sqrt(np.square(features).mean()) or 1))
        self.kernel.assign(kernel / np.sqrt(len(kernel)))

    def likeness(self, features: Any) -> Any:
        """`[images, 1]`, from -1 to 1."""
        x = features * self.scale
        spread = deviation(ops.mean(x * x, -1, keepdims=True), 0.0)
        return ops.max(ops.matmul(x, self.kernel), -1, keepdims=True) / spread

    def call(self, inputs: list[Any]) -> Any:
        logits, features = inputs
        with keras.name_scope(self.scope):
            lead = self.slope * (self.threshold - self.likeness(features))
        return ops.concatenate([logits, ops.max(logits, -1, keepdims=True) + lead], -1)

    def compute_output_shape(self, input_shape: list[tuple[Any, ...]]) -> tuple[Any, ...]:
        batch, classes = input_shape[0]
        return batch, classes + 1
