import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras

from nin_keras.errors import InputError
from nin_keras.layers.arguments import auto_config, count
from nin_keras.layers.composite import CLASSIFIER_INITIALIZER, ConvolutionBlock, LayerSet

WINDOW = 5
STRIDE = 3

WeightedLogits = list[tuple[float, Any]]


class _Collector(threading.local):
    """One for each thread, because `tf.distribute` interleaves its replicas' forward passes."""

    logits: WeightedLogits | None = None


_collector = _Collector()


@contextmanager
def collecting_logits() -> Iterator[WeightedLogits]:
    """Yields a list that gains (loss weight, logits) from each head that trains in the block."""
    outer = _collector.logits
    # A classifier inside another one leaves its heads' losses to the outer one.
    _collector.logits = logits = [] if outer is None else outer
    try:
        yield logits
    finally:
        _collector.logits = outer


@keras.saving.register_keras_serializable("nin_keras")
@auto_config
class AuxiliaryHead(ConvolutionBlock):
    """A side classifier that feeds gradient into the middle of a network. It returns its input.

    In training it computes 5×5 average pooling with stride 3, a 1×1 convolution, a dense layer,
    dropout and a linear layer, and the `nin_keras.Classifier` around it adds the loss of those
    logits to its own. At inference it does nothing. On a map under 5×5 the window shrinks to fit.

    Args:
        classes: The number of logits.
        loss_weight: What its loss counts for, against 1 for the main output's.
        filters: The width of the convolution.
        units: The width of the dense layer.
        dropout: The fraction of those units to drop.
        **kwargs: `batch_norm`, `kernel_initializer`, `kernel_regularizer`, and any layer's.

    Example:
        >>> AuxiliaryHead(classes=10)(keras.Input((14, 14, 512))).shape
        (None, 14, 14, 512)
    """

    def __init__(
        self,
        classes: int,
        loss_weight: float = 0.3,
        filters: int = 128,
        units: int = 1024,
        dropout: float = 0.7,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.classes = count("classes", classes)
        self.loss_weight = loss_weight
        self.filters = count("filters", filters)
        self.units = count("units", units)
        self.dropout = dropout

    def wire(self, layers: LayerSet, x: Any) -> Any:
        name, options = self.name, self.kernel_options()
        x = layers.AveragePooling2D(self._window, strides=STRIDE, name=f"{name}_pool")(x)
        x = self.convolve(layers, x, "conv", self.filters)
        x = layers.Flatten(name=f"{name}_flatten")(x)
        x = layers.Dense(self.units, activation="relu", name=f"{name}_fc", **options)(x)
        x = layers.Dropout(self.dropout, name=f"{name}_dropout")(x)
        options["kernel_initializer"] = CLASSIFIER_INITIALIZER
        return layers.Dense(self.classes, dtype="float32", name=f"{name}_classifier", **options)(x)

    def build(self, input_shape: tuple[Any, ...]) -> None:
        if None in input_shape[1:]:
            raise InputError(
                f"An auxiliary head has a dense layer, so it needs a fixed input size. "
                f"Received: {input_shape}"
            )
        self._window = tuple(min(WINDOW, side) for side in input_shape[1:3])
        super().build(input_shape)

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        if training and _collector.logits is not None:
            _collector.logits.append((self.loss_weight, super().call(inputs)))
        elif training:
            warnings.warn(
                f"The auxiliary head '{self.name}' will not train. Make the outermost model a "
                "nin_keras.Classifier(inputs, outputs), and in a loop of your own call its "
                "`logits`.",
                stacklevel=1,
            )
        return inputs

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return input_shape
