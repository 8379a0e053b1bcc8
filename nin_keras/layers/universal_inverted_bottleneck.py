from functools import partial
from typing import Any

import keras

from nin_keras.errors import InputError
from nin_keras.layers.arguments import auto_config, count
from nin_keras.layers.composite import ConvolutionBlock, LayerSet


@keras.saving.register_keras_serializable("nin_keras")
@auto_config
class UniversalInvertedBottleneck(ConvolutionBlock):
    """MobileNetV4's block: two 1×1 convolutions that widen and narrow, and optional depthwise ones.

    The input is added to the output unless the block has a stride or changes the channels.

    Args:
        filters: The output's channels.
        expansion: How many times wider than the input the middle is.
        start_kernel: The side of the depthwise convolution before the widening, or None.
        middle_kernel: The side of the one after it, or None.
        strides: The step of the last depthwise convolution.
        **kwargs: As for `MLPConv`, except that `batch_norm` is true by default.

    Example:
        >>> block = UniversalInvertedBottleneck(96, 3, start_kernel=5, middle_kernel=5, strides=2)
        >>> block(keras.Input((28, 28, 64))).shape
        (None, 14, 14, 96)
    """

    def __init__(
        self,
        filters: int,
        expansion: int = 4,
        start_kernel: int | None = None,
        middle_kernel: int | None = 3,
        strides: int = 1,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("batch_norm", True)
        super().__init__(**kwargs)
        self.filters = count("filters", filters)
        self.expansion = count("expansion", expansion)
        self.start_kernel = _odd("start_kernel", start_kernel)
        self.middle_kernel = _odd("middle_kernel", middle_kernel)
        self.strides = count("strides", strides)
        if strides > 1 and not (start_kernel or middle_kernel):
            raise InputError("`strides` needs a `start_kernel` or a `middle_kernel` to apply to.")

    def wire(self, layers: LayerSet, x: Any) -> Any:
        inputs, channels = x, x.shape[-1]
        if self.start_kernel:
            strides = 1 if self.middle_kernel else self.strides
            x = self._depthwise(layers, x, "start", self.start_kernel, strides, linear=True)
        x = self.convolve(layers, x, "expand", channels * self.expansion)
        if self.middle_kernel:
            x = self._depthwise(layers, x, "middle", self.middle_kernel, self.strides)
        x = self.convolve(layers, x, "project", self.filters, linear=True)
        if self.strides > 1 or channels != self.filters:
            return x
        return layers.Add(name=f"{self.name}_add")([inputs, x])

    def _depthwise(
        self, layers: LayerSet, x: Any, part: str, size: int, strides: int, linear: bool = False
    ) -> Any:
        name = f"{self.name}_{part}"
        options = {
            f"depthwise{key.removeprefix('kernel')}": v for key, v in self.kernel_options().items()
        }
        options |= {"strides": strides, "padding": "valid" if strides > 1 else "same"}
        if strides > 1:  # "same" would pad one side more, and shift the map under timm's weights
            x = layers.ZeroPadding2D(size // 2, name=f"{name}_pad")(x)
        return self.activate(
            layers, x, name, partial(layers.DepthwiseConv2D, size, **options), linear
        )


def _odd(name: str, size: int | None) -> int | None:
    if size is not None and count(name, size) % 2 == 0:
        raise InputError(f"`{name}` must be odd, or None. Received: {size!r}")
    return size
