from collections.abc import Sequence
from typing import Any

import keras

from nin_keras.layers.arguments import activation_function, auto_config, counts, one_of, pair
from nin_keras.layers.composite import ConvolutionBlock, LayerSet


@keras.saving.register_keras_serializable("nin_keras")
@auto_config
class MLPConv(ConvolutionBlock):
    """A perceptron slid over the image: one k×k convolution, then any number of 1×1 ones.

    Args:
        filters: The width of each of the perceptron's layers. The last is the output's.
        kernel_size: The patch that the perceptron sees.
        strides: The step between patches.
        padding: "same" or "valid".
        activation: What follows each convolution: a name, a function or None.
        **kwargs: `batch_norm`, `epsilon`, `kernel_initializer`, `kernel_regularizer`, any layer's.

    Example:
        >>> MLPConv((192, 160, 96), kernel_size=5)(keras.Input((32, 32, 3))).shape
        (None, 32, 32, 96)
    """

    def __init__(
        self,
        filters: Sequence[int],
        kernel_size: int | Sequence[int] = 3,
        strides: int | Sequence[int] = 1,
        padding: str = "same",
        activation: Any = "relu",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.activation = activation_function(activation)
        self.filters = counts("filters", filters)
        self.kernel_size = pair("kernel_size", kernel_size)
        self.strides = pair("strides", strides)
        self.padding = one_of("padding", padding, ("same", "valid"))

    def wire(self, layers: LayerSet, x: Any) -> Any:
        first, *others = self.filters
        patches: dict[str, Any] = {"strides": tuple(self.strides), "padding": self.padding}
        x = self.convolve(layers, x, "conv", first, tuple(self.kernel_size), **patches)
        for index, filters in enumerate(others, 1):
            x = self.convolve(layers, x, f"mlp{index}", filters)
        return x
