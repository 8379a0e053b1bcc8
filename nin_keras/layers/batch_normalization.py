from typing import Any

import keras
from keras.src.utils.module_utils import tensorflow as tf  # imported on first use

# oneDNN's kernel is ten times slower unless a pixel's channels fill whole vectors of this size.
VECTOR_BYTES = 32


@keras.saving.register_keras_serializable("nin_keras")
class FusedBatchNormalization(keras.layers.BatchNormalization):
    """Keras's batch normalisation, on TensorFlow's fused kernel wherever that applies.

    Keras 3 spells the layer out in element-wise operations, each a pass over memory.
    """

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if mask is not None or not self._can_fuse(inputs):
            return super().call(inputs, training=training, mask=mask)
        if not (training and self.trainable):
            return tf.compat.v1.nn.fused_batch_norm(
                inputs,
                self.gamma,
                self.beta,
                self.moving_mean,
                self.moving_variance,
                self.epsilon,
                is_training=False,
            )[0]
        outputs, mean, variance = self._with_batch_statistics(inputs)
        # The kernel reports the variance with Bessel's correction, and Keras keeps it without.
        samples = tf.cast(tf.reduce_prod(tf.shape(inputs)[:-1]), variance.dtype)
        variance *= (samples - 1) / samples
        for moving, batch in ((self.moving_mean, mean), (self.moving_variance, variance)):
            moving.assign(moving * self.momentum + batch * (1 - self.momentum))
        return outputs

    def _with_batch_statistics(self, inputs: Any) -> list[Any]:
        channels = inputs.shape[-1]
        spare = -channels % (VECTOR_BYTES // inputs.dtype.size)
        arguments = [inputs, self.gamma, self.beta]
        if not spare or tf.config.list_physical_devices("GPU"):
            return tf.compat.v1.nn.fused_batch_norm(*arguments, epsilon=self.epsilon)

        def padded(x: Any) -> Any:
            shape = tf.concat([tf.shape(x)[:-1], [spare]], 0)
            return tf.concat([x, tf.zeros(shape, x.dtype)], -1)

        results = tf.compat.v1.nn.fused_batch_norm(*map(padded, arguments), epsilon=self.epsilon)
        return [tf.split(result, [channels, spare], -1)[0] for result in results]

    def _can_fuse(self, inputs: Any) -> bool:
        return (
            keras.backend.backend() == "tensorflow"
            and len(inputs.shape) == 4
            and self.axis in (-1, 3)
            and self.scale
            and self.center
            and not self.renorm
            and self.variable_dtype == "float32"
            and not (self.synchronized and tf.distribute.get_strategy().num_replicas_in_sync > 1)
        )
