from typing import Any

import keras
from keras.src.utils.module_utils import tensorflow as tf  # imported on first use


@keras.saving.register_keras_serializable("nin_keras")
class ReplicaDropout(keras.layers.Dropout):
    """Dropout that draws another mask on each `tf.distribute` replica, where Keras's draws one.

    The random state stays the same on all replicas, so one checkpoint restores them all.
    """

    def call(self, inputs: Any, training: bool = False) -> Any:
        each_value = training and 0 < self.rate < 1 and self.noise_shape is None
        if not (each_value and keras.backend.backend() == "tensorflow"):
            return super().call(inputs, training=training)
        context = tf.distribute.get_replica_context()
        replica = context.replica_id_in_sync_group if context else 0
        state = tf.cast(self.seed_generator.next(), tf.int32)
        seed = tf.random.experimental.stateless_fold_in(state, replica)
        # Random bits are the cost, so each value gets 16. In bfloat16 a uniform draw has only 7.
        count = tf.size(inputs, tf.int64)
        words = tf.random.stateless_uniform([(count + 1) // 2], seed, None, None, tf.uint32)
        draws = tf.reshape(tf.reshape(tf.bitcast(words, tf.uint16), [-1])[:count], tf.shape(inputs))
        kept = tf.cast(draws, tf.float32) >= self.rate * 2**16
        outputs = tf.raw_ops.Select(condition=kept, x=inputs, y=tf.zeros_like(inputs))
        return outputs / (1 - self.rate)
