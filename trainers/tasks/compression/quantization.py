"""Quantisation-aware training that rounds where our converter does, and keeps earlier compression.

tfmot's own prune- and cluster-preserving schemes give each channel a scale, which spreads a shared
value over many different bytes. So its wrappers and quantisers are placed from here.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from nin_keras.models.graph import weighted_layers
from tflite.quantization.weights import is_clustered
from trainers.tasks.compression.libraries import tf_keras, tfmot
from trainers.tasks.compression.stage import Stage, is_pruned, wrap_layers

api = tfmot.quantization.keras
# Their inputs are written straight onto the output's scale.
MERGING = tf_keras.layers.Concatenate | tf_keras.layers.Maximum


def quantization(twin: Any, calibration: Iterable[tf.Tensor]) -> Stage:
    """`calibration` is a few batches of the twin's input."""
    kernels = {layer.name: KernelQuantizer(layer.kernel.numpy()) for layer in weighted_layers(twin)}
    outputs = _output_quantizers(twin, calibration)
    shared = [twin.get_layer(name).kernel for name in kernels if kernels[name].clustered]

    def wrap(layer: Any) -> Any:
        return api.QuantizeWrapperV2(
            layer, _Config(kernels.get(layer.name), outputs.get(layer.name))
        )

    model = wrap_layers(twin, frozenset(kernels | outputs), wrap)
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


class _OutputQuantizer(api.quantizers.MovingAverageQuantizer):  # type: ignore[name-defined]
    """tfmot starts every range at ±6 and moves it slowly. BVLC's activations reach thousands."""

    def __init__(self, low: float, high: float) -> None:
        super().__init__(num_bits=8, per_axis=False, symmetric=False, narrow_range=False)
        self._range = min(low, 0.0), max(high, 0.0)

    def build(self, tensor_shape: Any, name: str, layer: Any) -> dict[str, tf.Variable]:
        return _seeded(super().build(tensor_shape, name, layer), *self._range)


def _seeded(variables: dict[str, tf.Variable], low: Any, high: Any) -> dict[str, tf.Variable]:
    variables["min_var"].assign(low)
    variables["max_var"].assign(high)
    return variables


def _output_quantizers(twin: Any, calibration: Iterable[tf.Tensor]) -> dict[str, _OutputQuantizer]:
    merges = [layer for layer in twin.layers if isinstance(layer, MERGING)]
    merged = {tensor.ref() for layer in merges for tensor in layer.input}
    rounded = [
        layer
        for layer in twin.layers
        if layer.output.ref() not in merged and (layer.weights or layer in merges)
    ]
    probe = tf_keras.Model(twin.input, [layer.output for layer in rounded])

    @tf.function(autograph=False)
    def extremes(images: tf.Tensor) -> list[Any]:
        return [(tf.reduce_min(x), tf.reduce_max(x)) for x in tf.nest.flatten(probe(images))]

    seen = np.array([extremes(images) for images in calibration])
    return {
        layer.name: _OutputQuantizer(float(own.min()), float(own.max()))
        for layer, own in zip(rounded, seen.swapaxes(0, 1), strict=True)
    }


@dataclass(eq=False)
class _Config(api.QuantizeConfig):  # type: ignore[name-defined]
    kernel: KernelQuantizer | None
    output: _OutputQuantizer | None

    def get_weights_and_quantizers(self, layer: Any) -> list[Any]:
        return [(layer.kernel, self.kernel)] if self.kernel else []

    def set_quantize_weights(self, layer: Any, quantize_weights: list[tf.Tensor]) -> None:
        if self.kernel:
            (layer.kernel,) = quantize_weights

    def get_activations_and_quantizers(self, layer: Any) -> list[Any]:
        return []

    def set_quantize_activations(self, layer: Any, quantize_activations: list[Any]) -> None:
        """There are none: a layer's output comes after its activation."""

    def get_output_quantizers(self, layer: Any) -> list[Any]:
        return [self.output] if self.output else []

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError("A quantisation-aware twin is exported, never saved.")
