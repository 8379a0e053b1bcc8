"""Layers made of other layers, each wired once for both Keras 3 and its flat `tf_keras` twin.

A wiring is ordinary functional-API code, except that it takes its layer classes from an argument:
`layers.Conv2D(..., name=...)(x)`. Weights travel between files and twins by those names.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import keras

from nin_keras.errors import InputError
from nin_keras.layers.arguments import one_of
from nin_keras.layers.batch_normalization import FusedBatchNormalization
from nin_keras.layers.convolution import Conv2D, DepthwiseConv2D, can_fold, folded
from nin_keras.layers.dropout import ReplicaDropout

# Keras's 0.99 leaves a short run with stale statistics.
BATCH_NORM_MOMENTUM = 0.9
EPSILON = 1e-3
# Small logits at the start, whatever the depth. A config, because both Keras versions read it.
CLASSIFIER_INITIALIZER = {"class_name": "VarianceScaling", "config": {"scale": 0.1}}
# In a config: the parts that are frozen in a trainable layer, or the reverse.
TRAINABLE_PARTS = "trainable_parts"
REPLACEMENTS = {
    "BatchNormalization": FusedBatchNormalization,
    "Conv2D": Conv2D,
    "DepthwiseConv2D": DepthwiseConv2D,
    "Dropout": ReplicaDropout,
}


class LayerSet:
    """What a wiring takes its layers from: `layers.Conv2D(...)` is `make("Conv2D", ...)`."""

    def __init__(self, make: Callable[..., Any], is_training: bool = False) -> None:
        self._make, self.is_training = make, is_training

    def __getattr__(self, kind: str) -> Callable[..., Any]:
        return partial(self._make, kind)


def keras_class(kind: str) -> type:
    return REPLACEMENTS.get(kind) or getattr(keras.layers, kind)


class Composite(keras.layers.Layer):
    """A layer whose parts and forward pass both come from `wire`.

    Args:
        kernel_initializer: For every kernel in the layer.
        kernel_regularizer: Likewise.
    """

    def __init__(
        self,
        *,
        kernel_initializer: Any = "he_normal",
        kernel_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if keras.config.image_data_format() != "channels_last":
            raise InputError(
                "nin_keras needs images with channels last. "
                'Call keras.config.set_image_data_format("channels_last").'
            )
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.input_spec = keras.InputSpec(ndim=4)
        self.parts: list[keras.layers.Layer] = []
        # From a config, for parts that have yet to be made.
        self._trainable_parts: dict[str, bool] = {}

    def wire(self, layers: LayerSet, x: Any) -> Any:
        raise NotImplementedError

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        self._wire_symbolically(input_shape)

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        # Keras itself passes `training` on to the parts.
        return self.wire(LayerSet(self._part, bool(training)), inputs)

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return self._wire_symbolically(input_shape).shape

    def get_config(self) -> dict[str, Any]:
        config = super().get_config() | self.kernel_options()
        parts = dict(self._trainable_parts)
        parts |= {self._role(part.name): part.trainable for part in self.parts}
        exceptions = {role: value for role, value in parts.items() if value != self.trainable}
        return config | {TRAINABLE_PARTS: exceptions} if exceptions else config

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        exceptions = config.pop(TRAINABLE_PARTS, {})
        layer = super().from_config(config)
        layer._trainable_parts.update(exceptions)
        return layer

    def kernel_options(self) -> dict[str, Any]:
        # As configs: kernels that share one initializer object would start with equal values.
        regularizer = self.kernel_regularizer
        return {
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "kernel_regularizer": regularizer and keras.regularizers.serialize(regularizer),
        }

    def _wire_symbolically(self, input_shape: tuple[int | None, ...]) -> keras.KerasTensor:
        return self.wire(LayerSet(self._part), keras.KerasTensor(input_shape, self.compute_dtype))

    def _part(self, kind: str, *args: Any, name: str, **kwargs: Any) -> keras.layers.Layer:
        """Returns the part called `name`, made the first time that the wiring asks for it."""
        for part in self.parts:
            if part.name == name:
                return part
        kwargs = {"dtype": self.dtype_policy, "trainable": self.trainable} | kwargs
        kwargs["trainable"] = self._trainable_parts.get(self._role(name), kwargs["trainable"])
        self.parts.append(keras_class(kind)(*args, name=name, **kwargs))
        return self.parts[-1]

    def _role(self, part_name: str) -> str:
        """Returns what stays of a part's name in a copy of this layer under another name."""
        return part_name.removeprefix(f"{self.name}_")


class ConvolutionBlock(Composite):
    """A composite of convolutions, each with optional batch normalisation and an activation.

    Args:
        batch_norm: True, False, or "synchronized" to pool the statistics of all replicas.
        epsilon: What batch normalisation adds to the variance.
    """

    def __init__(
        self, *, batch_norm: bool | str = False, epsilon: float = EPSILON, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.batch_norm = one_of("batch_norm", batch_norm, (False, True, "synchronized"))
        self.epsilon = epsilon
        self.activation = keras.activations.relu

    def get_config(self) -> dict[str, Any]:
        config = super().get_config() | {"batch_norm": self.batch_norm}
        # The defaults are left out, so that releases without these arguments open the file.
        if self.epsilon != EPSILON:
            config["epsilon"] = self.epsilon
        if self.activation is not keras.activations.relu:
            config["activation"] = keras.activations.serialize(self.activation)
        return config

    def convolve(
        self,
        layers: LayerSet,
        x: Any,
        part: str,
        filters: int,
        kernel_size: Any = 1,
        linear: bool = False,
        **options: Any,
    ) -> Any:
        options = {"padding": "same"} | self.kernel_options() | options
        convolution = partial(layers.Conv2D, filters, kernel_size, **options)
        return self.activate(layers, x, f"{self.name}_{part}", convolution, linear)

    def activate(
        self, layers: LayerSet, x: Any, name: str, convolution: Callable[..., Any], linear: bool
    ) -> Any:
        """Applies a new `convolution`, its bias or normalisation, and the activation."""
        is_relu = self.activation is keras.activations.relu
        if not self.batch_norm:
            # By name, a twin gets Keras 2's own ReLU, which compression recognises.
            activation = "relu" if is_relu else self.activation
            return convolution(activation=None if linear else activation, name=name)(x)
        convolve = convolution(use_bias=False, name=name)
        normalize = layers.BatchNormalization(
            momentum=BATCH_NORM_MOMENTUM,
            epsilon=self.epsilon,
            synchronized=self.batch_norm == "synchronized",
            name=f"{name}_bn",
        )
        if layers.is_training and can_fold(convolve, normalize):
            x = folded(convolve, normalize, x)
        else:
            x = normalize(convolve(x))
        if linear:
            return x
        if is_relu:
            return layers.ReLU(name=f"{name}_relu")(x)
        return layers.Activation(self.activation, name=f"{name}_activation")(x)
