"""Quantisation-aware training that rounds where our converter does, and keeps earlier compression.

tfmot's own prune- and cluster-preserving schemes give each channel a scale, which spreads a shared
value over many different bytes. So its wrappers and quantisers are placed from here.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tflite.quantization.ranges import Histogram, least_squares_range
from tflite.quantization.weights import SMALLEST_SCALE, is_clustered
from trainers.tasks.compression.libraries import tf_keras, tfmot
from trainers.tasks.compression.stage import Stage, is_pruned, wrap_layers
from trainers.tasks.compression.structure import DEPTHWISE, WITH_KERNEL, kernels, readers

api = tfmot.quantization.keras
# Their inputs are written straight onto the output's scale.
MERGING = tf_keras.layers.Concatenate | tf_keras.layers.Maximum
ROUNDING = WITH_KERNEL | MERGING | tf_keras.layers.Add | tf_keras.layers.ReLU


def quantization(twin: Any, calibration: Iterable[tf.Tensor], clip: bool = False) -> Stage:
    """Wraps the twin so that it rounds as its int8 file will.

    Args:
        calibration: A few batches of the twin's input.
        clip: Whether activations get fixed ranges of least squared error, or follow their extremes.
    """
    quantizers: dict[str, Any] = {}
    shared = []
    for name, kernel in kernels(twin).items():
        if isinstance(twin.get_layer(name), DEPTHWISE):
            quantizers[name] = _DepthwiseQuantizer()
        else:
            quantizers[name] = KernelQuantizer(kernel.numpy())
            if quantizers[name].clustered:
                shared.append(kernel)
    outputs = _output_quantizers(twin, calibration, clip)

    def wrap(layer: Any) -> Any:
        return api.QuantizeWrapperV2(
            layer, _Config(quantizers.get(layer.name), outputs.get(layer.name))
        )

    model = wrap_layers(twin, frozenset(quantizers | outputs), wrap)
    ranges = [v for v in model.non_trainable_weights if "output_m" in v.name]
    return Stage(model, None, shared, ranges)


class KernelQuantizer(api.quantizers.LastValueQuantizer):  # type: ignore[name-defined]
    """Gives no gradient to pruned weights, and the same one to weights that share a value."""

    def __init__(self, kernel: np.ndarray) -> None:
        self.clustered = is_clustered(kernel)
        per_channel = kernel.ndim == 4 and not self.clustered
        super().__init__(num_bits=8, per_axis=per_channel, symmetric=True, narrow_range=True)
        self._largest = np.abs(kernel).max(axis=(0, 1, 2) if per_channel else None)
        self._kept = tf.constant(kernel != 0, tf.float32) if is_pruned(kernel) else 1.0
        if self.clustered:
            values = np.unique(kernel)
            self._count = len(values)
            self._members = tf.constant(np.searchsorted(values, kernel), tf.int32)

    def build(self, tensor_shape: Any, name: str, layer: Any) -> dict[str, tf.Variable]:
        return _seeded(super().build(tensor_shape, name, layer), -self._largest, self._largest)

    def __call__(self, inputs: Any, training: bool, weights: Any, **kwargs: Any) -> tf.Tensor:
        if training:
            inputs = tf.custom_gradient(lambda x: (x, self._constrain))(tf.identity(inputs))
        return super().__call__(inputs, training, weights, **kwargs)

    def _constrain(self, gradient: tf.Tensor) -> tf.Tensor:
        if self.clustered:
            sums = tf.math.unsorted_segment_sum(gradient, self._members, self._count)
            gradient = tf.gather(sums, self._members)
        return gradient * self._kept


class _DepthwiseQuantizer:
    """Gives each channel a scale, as the converter does. tfmot's would give them all one."""

    def build(self, tensor_shape: Any, name: str, layer: Any) -> dict[str, tf.Variable]:
        return {}

    def __call__(self, inputs: Any, training: bool, weights: Any, **kwargs: Any) -> tf.Tensor:
        steps = tf.reduce_max(tf.abs(inputs), (0, 1), keepdims=True) / 127
        rounded = tf.round(inputs / tf.maximum(steps, SMALLEST_SCALE)) * steps
        return inputs + tf.stop_gradient(rounded - inputs) if training else rounded


class _OutputQuantizer(api.quantizers.MovingAverageQuantizer):  # type: ignore[name-defined]
    """tfmot starts every range at ±6 and moves it slowly. BVLC's activations reach thousands."""

    def __init__(self, low: float, high: float, fixed: bool) -> None:
        super().__init__(num_bits=8, per_axis=False, symmetric=False, narrow_range=False)
        self._range = min(low, 0.0), max(high, 0.0)
        self._fixed = fixed

    def build(self, tensor_shape: Any, name: str, layer: Any) -> dict[str, tf.Variable]:
        return _seeded(super().build(tensor_shape, name, layer), *self._range)

    def __call__(self, inputs: Any, training: bool, weights: Any, **kwargs: Any) -> tf.Tensor:
        return super().__call__(inputs, training and not self._fixed, weights, **kwargs)


def _seeded(variables: dict[str, tf.Variable], low: Any, high: Any) -> dict[str, tf.Variable]:
    variables["min_var"].assign(low)
    variables["max_var"].assign(high)
    return variables


def _output_quantizers(
    twin: Any, calibration: Iterable[tf.Tensor], clip: bool
) -> dict[str, _OutputQuantizer]:
    after = readers(twin)
    rounded = [
        layer
        for layer in twin.layers
        if isinstance(layer, ROUNDING)
        and not any(isinstance(reader, MERGING) for reader in after[layer.name])
        and [*map(type, after[layer.name])] != [tf_keras.layers.ReLU]  # the converter fuses them
    ]
    # The last gives the answer, whose extremes are rare and are what matters.
    histograms = {layer.name: Histogram() for layer in rounded[:-1] if clip}
    outputs = [layer.output for layer in rounded]
    probe = tf.function(tf_keras.Model(twin.input, outputs), autograph=False)
    seen: dict[str, list[float]] = {layer.name: [] for layer in rounded}
    for images in calibration:
        for name, values in zip(seen, map(np.asarray, tf.nest.flatten(probe(images))), strict=True):
            seen[name] += [float(values.min()), float(values.max())]
            if name in histograms:
                histograms[name].add(values, np.ones(1))
    ranges = {name: (min(ends), max(ends)) for name, ends in seen.items()}
    ranges |= {name: least_squares_range([own], ranges[name]) for name, own in histograms.items()}
    return {name: _OutputQuantizer(*ends, name in histograms) for name, ends in ranges.items()}


def _kernel_name(layer: Any) -> str:
    return "depthwise_kernel" if isinstance(layer, DEPTHWISE) else "kernel"


@dataclass(eq=False)
class _Config(api.QuantizeConfig):  # type: ignore[name-defined]
    kernel: KernelQuantizer | _DepthwiseQuantizer | None
    output: _OutputQuantizer | None

    def get_weights_and_quantizers(self, layer: Any) -> list[Any]:
        return [(getattr(layer, _kernel_name(layer)), self.kernel)] if self.kernel else []

    def set_quantize_weights(self, layer: Any, quantize_weights: list[tf.Tensor]) -> None:
        if self.kernel:
            setattr(layer, _kernel_name(layer), *quantize_weights)

    def get_activations_and_quantizers(self, layer: Any) -> list[Any]:
        return []

    def set_quantize_activations(self, layer: Any, quantize_activations: list[Any]) -> None:
        """There are none: a layer's output comes after its activation."""

    def get_output_quantizers(self, layer: Any) -> list[Any]:
        return [self.output] if self.output else []

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError("A quantisation-aware twin is exported, never saved.")
