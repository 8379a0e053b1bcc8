"""Rounds a kernel one input at a time, and has the weights not yet rounded make up for the error.

A convolution's inputs are strongly correlated, so most of what one weight loses another can supply.
The method is that of GPTQ and SparseGPT (Frantar and others, 2023).
"""

from collections.abc import Callable

import numpy as np

# Of the mean square input. Keeps the corrections small along directions that the sample lacks.
DAMPING = 0.05
# Neighbouring patches say much the same.
PATCHES_PER_SIDE = 8
BLOCK = 64

Rounding = Callable[[np.ndarray, int], np.ndarray]
"""Takes the weights of one input and that input's number, and gives the values that they get."""


def round_kernel(kernel: np.ndarray, moments: np.ndarray | None, rounding: Rounding) -> np.ndarray:
    """The rounded kernel. Without `moments`, each weight is simply rounded."""
    weights = kernel.reshape(-1, kernel.shape[-1])
    if moments is None or not moments.any():
        return np.reshape([rounding(row, i) for i, row in enumerate(weights)], kernel.shape)
    # The strongest inputs go first, while there are many others left to make up for them.
    order = np.argsort(-moments.diagonal(), kind="stable")
    weights, feedback = weights[order], _error_feedback(moments[np.ix_(order, order)])
    rounded, errors = np.empty_like(weights), np.empty_like(weights)
    for start in range(0, len(order), BLOCK):
        block = slice(start, start + BLOCK)
        wanted = weights[block] + feedback[block, :start] @ errors[:start]
        for i, row in enumerate(wanted, start):
            rounded[i] = rounding(row + feedback[i, start:i] @ errors[start:i], order[i])
            errors[i] = weights[i] - rounded[i]
    return rounded[np.argsort(order)].reshape(kernel.shape)


def _error_feedback(moments: np.ndarray) -> np.ndarray:
    """Row `i` says how much of each earlier input's error input `i` takes over."""
    damped = moments / moments.diagonal().mean() + DAMPING * np.eye(len(moments), dtype=np.float32)
    upper = np.linalg.cholesky(damped[::-1, ::-1])[::-1, ::-1]
    return np.ascontiguousarray((upper / upper.diagonal()).T)
