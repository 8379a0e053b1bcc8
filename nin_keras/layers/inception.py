from collections.abc import Sequence
from typing import Any

import keras

from nin_keras.layers.arguments import activation_function, auto_config, count, counts
from nin_keras.layers.composite import ConvolutionBlock, LayerSet


@keras.saving.register_keras_serializable("nin_keras")
@auto_config
class Inception(ConvolutionBlock):
    """Four branches that see the input at different scales, concatenated in this order.

    Args:
        filters_1x1: The width of the 1×1 branch.
        filters_3x3: The widths of a 1×1 reduction and of the 3×3 convolution after it.
        filters_5x5: Likewise for the 5×5 convolution.
        filters_pool: The width of the 1×1 projection after 3×3 max pooling.
        activation: What follows each convolution: a name, a function or None.
        **kwargs: `batch_norm`, `kernel_initializer`, `kernel_regularizer`, and any layer's.

    Example:
        >>> Inception(64, (96, 128), (16, 32), 32)(keras.Input((28, 28, 192))).shape
        (None, 28, 28, 256)
    """

    def __init__(
        self,
        filters_1x1: int,
        filters_3x3: Sequence[int],
        filters_5x5: Sequence[int],
        filters_pool: int,
        activation: Any = "relu",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.activation = activation_function(activation)
        self.filters_1x1 = count("filters_1x1", filters_1x1)
        self.filters_3x3 = counts("filters_3x3", filters_3x3, 2)
        self.filters_5x5 = counts("filters_5x5", filters_5x5, 2)
        self.filters_pool = count("filters_pool", filters_pool)

    def wire(self, layers: LayerSet, x: Any) -> Any:
        branches = [self.convolve(layers, x, "1x1", self.filters_1x1)]
        for size, (reduction, filters) in ((3, self.filters_3x3), (5, self.filters_5x5)):
            reduced = self.convolve(layers, x, f"{size}x{size}_reduce", reduction)
            branches.append(self.convolve(layers, reduced, f"{size}x{size}", filters, size))
        pooled = layers.MaxPooling2D(3, strides=1, padding="same", name=f"{self.name}_pool")(x)
        branches.append(self.convolve(layers, pooled, "pool_proj", self.filters_pool))
        return layers.Concatenate(name=f"{self.name}_output")(branches)
