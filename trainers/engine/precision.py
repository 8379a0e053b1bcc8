"""Mixed precision: which kind this machine gains from, and loss scaling for float16."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import keras
import tensorflow as tf
from tensorflow.python.util._pywrap_util_port import IsMklEnabled

from nin_keras.logs import get_logger

log = get_logger(__name__)

POLICIES = {"float32": "float32", "bfloat16": "mixed_bfloat16", "float16": "mixed_float16"}


def fastest_precision() -> str:
    """A 16-bit type where the hardware multiplies in it. Emulated, it is slower than float32."""
    if gpus := tf.config.list_physical_devices("GPU"):
        details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
        generation = min(detail.get("compute_capability", (0,))[0] for detail in details)
        return "bfloat16" if generation >= 8 else "float16" if generation == 7 else "float32"
    cpu = Path("/proc/cpuinfo")
    if IsMklEnabled() and cpu.exists() and "avx512_bf16" in cpu.read_text():
        return "bfloat16"
    return "float32"


def warn_without_onednn() -> None:
    is_x86 = platform.machine() in ("x86_64", "AMD64")
    if is_x86 and not tf.config.get_visible_devices("GPU") and not IsMklEnabled():
        log.warning(
            "oneDNN is off, so training on this CPU may take twice as long. Import trainers.api "
            "before Keras and TensorFlow, or set TF_ENABLE_ONEDNN_OPTS=1 before Python starts."
        )


@contextmanager
def computing_in(precision: str) -> Iterator[None]:
    """Layers made in this block compute in `precision`."""
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(POLICIES[precision])
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)


class LossScale:
    """Keeps float16 gradients from underflowing: halves on overflow, doubles after a calm spell."""

    START = 2.0**15
    CALM_STEPS = 2000

    def __init__(self) -> None:
        self.scale = tf.Variable(self.START, trainable=False)
        self._calm = tf.Variable(0.0, trainable=False)
        self.variables = [self.scale, self._calm]

    def update(self, finite: tf.Tensor) -> None:
        calm = tf.where(finite, self._calm + 1, 0.0)
        grow = calm >= self.CALM_STEPS
        self.scale.assign(self.scale * tf.where(finite, tf.where(grow, 2.0, 1.0), 0.5))
        self._calm.assign(tf.where(grow, 0.0, calm))
