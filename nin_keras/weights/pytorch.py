"""What the published weights of PyTorch's networks have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.numpy

from nin_keras.errors import InputError
from nin_keras.weights.stored import PIXEL_SCALE

PIXEL_MEAN = (123.675, 116.28, 103.53)
PIXEL_DEVIATION = (58.395, 57.12, 57.375)


@contextmanager
def reading_safetensors(path: Path, remedy: str) -> Iterator[dict[str, np.ndarray]]:
    """Yields the file's arrays, and refuses the file if the block misses one or its shape."""
    try:
        arrays = safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, TypeError) as error:
        raise InputError(f"{path} cannot be read as weights ({error}). {remedy}") from error
    try:
        yield arrays
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{path} is another network's: {error} is missing or has another shape. {remedy}"
        ) from error


def first_kernel(kernel: np.ndarray) -> np.ndarray:
    """Returns the kernel that reads RGB in Keras's layout, for pixels scaled by `PIXEL_SCALE`."""
    gains = PIXEL_SCALE * np.array(PIXEL_DEVIATION, np.float32)[:, None]
    return kernel.transpose(2, 3, 1, 0) / gains
