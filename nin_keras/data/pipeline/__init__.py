"""The tf.data pipeline: order, decoding, augmentation and batches."""
