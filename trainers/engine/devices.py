"""What this process computes on, and whether it could do better."""

import ctypes
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable

import tensorflow as tf

from nin_keras.logs import get_logger
from tflite.benchmark.latency import cpu_name

log = get_logger(__name__)


def local_devices(replicas: int) -> list[str]:
    """The name of the device under each of this process's replicas."""
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    gpus = [each.get("device_name", "GPU") for each in details]
    return gpus[:replicas] or [f"CPU ({cpu_name()})"] * replicas


def counted(names: Iterable[str]) -> str:
    return ", ".join(f"{n} × {name}" if n > 1 else name for name, n in Counter(names).items())


def cause_of(error: Exception) -> str:
    """Returns the error's message without TensorFlow's traceback and names of nodes."""
    before = re.split(r"\t \[\[|\[Op:", getattr(error, "message", str(error)))[0]
    return before.strip().rpartition("\n")[2].strip()


def warn_of_unusable_gpu() -> bool:
    """Warns of a driver with no usable GPU, since a command hides TensorFlow's complaint."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1")
    if is_hidden or tf.config.list_physical_devices("GPU") or not _has_nvidia_driver():
        return False
    log.warning(
        "This machine has an NVIDIA driver, but TensorFlow finds no GPU that it can use, so the "
        "CPU does the work. Install the CUDA libraries with `pip install '.[gpu]'` in nin-keras's "
        "folder, or with `pip install 'tensorflow[and-cuda]'`. If they are there, `--verbose` "
        "shows TensorFlow's reason. CUDA_VISIBLE_DEVICES=-1 chooses the CPU without this warning."
    )
    return True


def _has_nvidia_driver() -> bool:
    # A container may get only one of the two.
    try:
        return bool(shutil.which("nvidia-smi") or ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False
