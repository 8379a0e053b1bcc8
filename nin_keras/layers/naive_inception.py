from typing import Any

import keras

from nin_keras.layers.arguments import activation_function, auto_config, count
from nin_keras.layers.composite import ConvolutionBlock, LayerSet


@keras.saving.register_keras_serializable("nin_keras")
@auto_config
class NaiveInception(ConvolutionBlock):
    """The Inception module before reductions: 1×1, 3×3, 5×5 and max pooling, concatenated.

    The pooling branch keeps all of the input's channels, so a stack of these only grows wider.

    Args:
        filters_1x1: The width of that convolution, like `filters_3x3` and `filters_5x5`.
        activation: What follows each convolution: a name, a function or None.
        **kwargs: `batch_norm`, `kernel_initializer`, `kernel_regularizer`, and any layer's.

    Example:
        >>> NaiveInception(64, 128, 32)(keras.Input((28, 28, 192))).shape
        (None, 28, 28, 416)
    """

    def __init__(
        self,
        filters_1x1: int,
        filters_3x3: int,
        filters_5x5: int,
        activation: Any = "relu",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.activation = activation_function(activation)
        self.filters_1x1 = count("filters_1x1", filters_1x1)
        self.filters_3x3 = count("filters_3x3", filters_3x3)
        self.filters_5x5 = count("filters_5x5", filters_5x5)

    def wire(self, layers: LayerSet, x: Any) -> Any:
        branches = [
            self.convolve(layers, x, "1x1", self.filters_1x1),
            self.convolve(layers, x, "3x3", self.filters_3x3, 3),
            self.convolve(layers, x, "5x5", self.filters_5x5, 5),
            layers.MaxPooling2D(3, strides=1, padding="same", name=f"{self.name}_pool")(x),
        ]
        return layers.Concatenate(name=f"{self.name}_output")(branches)
