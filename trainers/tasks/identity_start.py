"""Starts a plain stack of convolutions as if it had shortcuts, so that short runs go further."""

import numpy as np

from nin_keras import Classifier

# Of the filters that stay random: from He's initialisation to PyTorch's, as in Jordan (2024).
RANDOM_SCALE = 6**-0.5
COLOURS = 3


def start_at_identity(model: Classifier) -> None:
    """Has the first filters of each hidden convolution that does not narrow pass its input on."""
    top = set(map(id, model.top_variables))
    for kernel in model.trainable_variables:
        if kernel.ndim != 4 or id(kernel) in top:
            continue
        height, width, channels, filters = kernel.shape
        if COLOURS < channels <= filters:
            values = RANDOM_SCALE * kernel.numpy()
            values[..., :channels] = 0
            values[height // 2, width // 2, :, :channels] = np.eye(channels)
            kernel.assign(values)
