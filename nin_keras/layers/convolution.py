"""Keras's convolutions, with faster ways to train them in TensorFlow on a CPU.

Inference stays Keras's, for the converter. The classes keep Keras's names, since saved weights go
by them. Shapes and the kind of CPU choose the way, and never a timing, so a resume is exact.
"""

from typing import Any

import keras
from keras.src.utils.module_utils import tensorflow as tf  # imported on first use

# oneDNN's fast kernel for a depthwise gradient takes no wider kernel.
WIDEST_DEPTHWISE = 3


@keras.saving.register_keras_serializable("nin_keras")
class Conv2D(keras.layers.Conv2D):
    """Trains a 1×1 kernel as a matrix product, and a larger one by Winograd's method if that pays.

    oneDNN finds a 1×1 kernel's gradient at half the speed of the same product.
    """

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        if not (training and _is_plain_on_cpu(self) and (*self.strides, self.groups) == (1, 1, 1)):
            return super().call(inputs)
        from nin_keras.layers import winograd

        if self.kernel_size == (1, 1):
            return self._as_product(inputs)
        if axes := winograd.tiling_that_pays(inputs, self.kernel.shape, self.padding):
            return _finish(self, winograd.convolve(inputs, self.kernel, *axes))
        return super().call(inputs)

    def _as_product(self, inputs: Any) -> Any:
        def as_maps(rows: Any) -> Any:
            maps = tf.reshape(rows, tf.concat([tf.shape(inputs)[:-1], [self.filters]], 0))
            maps.set_shape([*inputs.shape[:-1], self.filters])
            return maps

        channels = inputs.shape[-1]
        rows = tf.reshape(inputs, [-1, channels]) @ tf.reshape(self.kernel, [channels, -1])
        # oneDNN fuses a bias and a ReLU that follow at once. Other activations may need the maps.
        if self.activation is keras.activations.relu:
            return as_maps(_finish(self, rows))
        return _finish(self, as_maps(rows))


@keras.saving.register_keras_serializable("nin_keras")
class DepthwiseConv2D(keras.layers.DepthwiseConv2D):
    """Finds a wide kernel's gradient a few columns at a time, and in float32.

    In bfloat16, oneDNN has fast gradients only for narrow kernels without a stride.
    """

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        has_stride = self.strides != (1, 1)
        is_slow = self.kernel_size[1] > WIDEST_DEPTHWISE or (
            has_stride and self.compute_dtype == "bfloat16"
        )
        if not (training and is_slow and _is_plain_on_cpu(self)):
            return super().call(inputs)
        if self.padding == "same" and has_stride:  # its padding depends on the size
            return super().call(inputs)
        (height, width), strides = self.kernel_size, [1, *self.strides, 1]
        margins = [((n - 1) // 2, n // 2) for n in (1, height, width, 1)]

        @tf.custom_gradient
        def convolve(x: Any, kernel: Any) -> Any:
            def gradients(upstream: Any) -> Any:
                upstream, padded = tf.cast(upstream, tf.float32), tf.cast(x, tf.float32)
                if self.padding == "same":
                    padded = tf.pad(padded, margins)
                strips = []
                for start in range(0, width, WIDEST_DEPTHWISE):
                    stop = min(start + WIDEST_DEPTHWISE, width)
                    seen = padded[:, :, start : stop - width or None]
                    shape = [height, stop - start, *kernel.shape[2:]]
                    strips.append(
                        tf.nn.depthwise_conv2d_backprop_filter(
                            seen, shape, upstream, strides, "VALID"
                        )
                    )
                of_x = tf.nn.depthwise_conv2d_backprop_input(
                    tf.shape(x),
                    tf.cast(kernel, tf.float32),
                    upstream,
                    strides,
                    self.padding.upper(),
                )
                return tf.cast(of_x, x.dtype), tf.cast(tf.concat(strips, 1), kernel.dtype)

            return tf.nn.depthwise_conv2d(x, kernel, strides, self.padding.upper()), gradients

        return _finish(self, convolve(inputs, keras.ops.cast(self.kernel, inputs.dtype)))


def can_fold(convolution: Conv2D | DepthwiseConv2D, normalization: Any) -> bool:
    """Tells whether `folded` applies to a training step, and makes it faster."""
    if normalization.trainable or convolution.compute_dtype != "float32":
        return False
    # LoRA's kernel is no variable to stand in for, and rematerialisation would read it again later.
    is_simple = isinstance(convolution.kernel, keras.Variable)
    is_simple &= not getattr(convolution, "_remat_mode", None)
    return is_simple and _is_plain_on_cpu(convolution)


def folded(convolution: Conv2D | DepthwiseConv2D, normalization: Any, inputs: Any) -> Any:
    """Applies a convolution with no bias, and the frozen batch normalisation that follows it.

    That only scales and shifts each channel, and a kernel is far smaller to scale than the maps.
    """
    kernel, variance = convolution.kernel, normalization.moving_variance
    scale = normalization.gamma * tf.math.rsqrt(variance + normalization.epsilon)
    # A depthwise kernel has its outputs on the last two axes.
    scaled = tf.reshape(tf.reshape(kernel, [-1, scale.shape[0]]) * scale, kernel.shape)
    with keras.StatelessScope([(kernel, scaled)]):
        outputs = convolution(inputs)
    return tf.nn.bias_add(outputs, normalization.beta - normalization.moving_mean * scale)


def _is_plain_on_cpu(layer: Conv2D | DepthwiseConv2D) -> bool:
    if keras.backend.backend() != "tensorflow":
        return False
    is_plain = layer.data_format == "channels_last" and layer.dilation_rate == (1, 1)
    # These include a cluster's. Their products keep too few digits for Winograd's method.
    accelerators = [each for each in tf.config.list_logical_devices() if each.device_type != "CPU"]
    return is_plain and not (accelerators or tf.config.list_physical_devices("GPU"))


def _finish(layer: Conv2D | DepthwiseConv2D, outputs: Any) -> Any:
    return layer.activation(tf.nn.bias_add(outputs, layer.bias) if layer.use_bias else outputs)
