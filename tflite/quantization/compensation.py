"""Rounds a kernel one input at a time, and has the weights not yet rounded make up for the error.

A convolution's inputs are strongly correlated, so most of what one weight loses another can supply.
The method is that of GPTQ and SparseGPT (Frantar and others, 2023).
"""

import math
from collections.abc import Callable

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.lib.stride_tricks import sliding_window_view

from tflite.graph import Graph, Operator
from tflite.quantization.selection import has_weights

# Of the mean square input. Keeps the corrections small along directions that the sample lacks.
DAMPING = 0.05
# Neighbouring patches say much the same.
PATCHES_PER_SIDE = 8
BLOCK = 64
# Memory grows with the square of a patch's length, and the time to round with its cube.
LONGEST_PATCH = 2048
PATCHES_AT_ONCE = 512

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


class Moments:
    """Sums the outer products of a kernel's input patches."""

    def __init__(self, graph: Graph, operator: Operator) -> None:
        self._kernel_shape = graph.shape(operator.inputs[1])
        self._options = operator.builtinOptions
        self._length = math.prod(self._kernel_shape[1:])
        self._sum = np.zeros((self._length, self._length), np.float32)
        self._waiting: list[np.ndarray] = []
        self._count = 0

    @staticmethod
    def suits(graph: Graph, operator: Operator) -> bool:
        """Whether all of the operator's filters read the same patches, and short enough ones."""
        if not has_weights(graph, operator) or graph.kind(operator) == "DEPTHWISE_CONV_2D":
            return False
        shape, options = graph.shape(operator.inputs[1]), operator.builtinOptions
        return math.prod(shape[1:]) <= LONGEST_PATCH and (
            len(shape) == 2
            or (
                shape[-1] == graph.shape(operator.inputs[0])[-1]
                and options.dilationHFactor == options.dilationWFactor == 1
            )
        )

    def add(self, inputs: np.ndarray) -> None:
        self._waiting.append(self._patches(inputs).reshape(-1, self._length))
        if sum(map(len, self._waiting)) >= PATCHES_AT_ONCE:
            self._multiply()

    def total(self) -> np.ndarray | None:
        """None if there were too few patches to show how the inputs vary together."""
        self._multiply()
        return self._sum if self._count >= self._length else None

    def _multiply(self) -> None:
        if self._waiting:
            patches, self._waiting = np.concatenate(self._waiting), []
            self._sum += patches.T @ patches
            self._count += len(patches)

    def _patches(self, inputs: np.ndarray) -> np.ndarray:
        if len(self._kernel_shape) == 2:
            return inputs
        _, height, width, _ = self._kernel_shape
        if self._options.padding == schema.Padding.SAME and height * width > 1:
            inputs = np.pad(inputs, [(0, 0), (height // 2,) * 2, (width // 2,) * 2, (0, 0)])
        windows = sliding_window_view(inputs, (height, width), (1, 2))
        down, across = (math.ceil(side / PATCHES_PER_SIDE) for side in windows.shape[1:3])
        return np.moveaxis(windows[:, down // 2 :: down, across // 2 :: across], 3, -1)
