"""The `compress` extra, imported so that the rest of the process keeps Keras 3."""

import os

import tensorflow as tf

from nin_keras.errors import InputError

__all__ = ["tf_keras", "tfmot"]

# Importing tfmot sets this, which would turn `tf.keras` into Keras 2 here and in child processes.
_SWITCH = "TF_USE_LEGACY_KERAS"

_before = os.environ.get(_SWITCH)
_ = tf.keras.Model  # its first use decides for good which Keras it is
try:
    import tensorflow_model_optimization as tfmot
    import tf_keras
except ImportError as error:
    raise InputError(
        f"Compression needs the `compress` extra ({error}). Install it with "
        "pip install 'nin-keras[compress]', or in a checkout with pip install -e '.[compress]'."
    ) from error
finally:
    os.environ.pop(_SWITCH, None)
    if _before is not None:
        os.environ[_SWITCH] = _before
