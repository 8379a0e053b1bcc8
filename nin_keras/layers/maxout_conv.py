from collections.abc import Sequence
from typing import Any

import keras

from nin_keras.layers.arguments import auto_config, count, one_of, pair
from nin_keras.layers.composite import ConvolutionBlock, LayerSet


@keras.saving.register_keras_serializable("nin_keras")
@auto_config
class MaxoutConv(ConvolutionBlock):
    """The maximum of several linear convolutions (Goodfellow et al., 2013).

    Args:
        filters: The output's channels.
        kernel_size: As in `Conv2D`, like `strides` and `padding`.
        pieces: How many convolutions compete.
        **kwargs: `batch_norm`, `kernel_initializer`, `kernel_regularizer`, and any layer's.

    Example:
        >>> MaxoutConv(96, kernel_size=8, pieces=2)(keras.Input((32, 32, 3))).shape
        (None, 32, 32, 96)
    """

    def __init__(
        self,
        filters: int,
        kernel_size: int | Sequence[int] = 3,
        pieces: int = 2,
        strides: int | Sequence[int] = 1,
        padding: str = "same",
        **kwargs: Any,
    ) -> None:
        # He's factor of two makes up for the half that ReLU drops. A maximum drops nothing.
        kwargs.setdefault("kernel_initializer", "lecun_normal")
        super().__init__(**kwargs)
        self.filters = count("filters", filters)
        self.kernel_size = pair("kernel_size", kernel_size)
        self.pieces = count("pieces", pieces, least=2)
        self.strides = pair("strides", strides)
        self.padding = one_of("padding", padding, ("same", "valid"))

    def wire(self, layers: LayerSet, x: Any) -> Any:
        size = tuple(self.kernel_size)
        patches: dict[str, Any] = {"strides": tuple(self.strides), "padding": self.padding}
        pieces = [
            self.convolve(layers, x, f"piece{index}", self.filters, size, linear=True, **patches)
            for index in range(self.pieces)
        ]
        return layers.Maximum(name=f"{self.name}_maximum")(pieces)
