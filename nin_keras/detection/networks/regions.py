"""The arithmetic of regions on a feature map, in operators that TFLite has built in."""

from typing import Any

import numpy as np
from keras import ops

from nin_keras.detection.boxes import LARGEST_LOG_SCALE

NO_PEAK = -1e4


def cell_centres(side: int) -> np.ndarray:
    """`[side × side, 2]`: x and y as fractions, row by row."""
    steps = (np.arange(side, dtype=np.float32) + 0.5) / side
    return np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)


def moved(boxes: Any, deltas: Any) -> Any:
    """R-CNN's box regression: a shift in units of the box's size, and the log of a stretch."""
    sizes = boxes[..., 2:] - boxes[..., :2]
    centres = boxes[..., :2] + sizes * (0.5 + deltas[..., :2])
    halves = 0.5 * sizes * ops.exp(ops.minimum(deltas[..., 2:], LARGEST_LOG_SCALE))
    return ops.concatenate([centres - halves, centres + halves], -1)


def peaks(logits: Any, count: int) -> tuple[Any, Any]:
    """The highest local maxima of `[N, side, side, 1]`: their logits and their cells."""
    highest = ops.max_pool(logits, 3, strides=1, padding="same")
    only_peaks = ops.where(ops.equal(logits, highest), logits, NO_PEAK)
    return ops.top_k(ops.reshape(only_peaks, (-1, logits.shape[1] * logits.shape[2])), count)


def pool_regions(features: Any, boxes: Any, bins: int) -> Any:
    """Resizes each box's part of `[N, side, side, C]` to `[N, regions, bins × bins × C]`.

    It is an antialiased bilinear resize, written as one matrix product for each axis.
    """
    _, side, _, channels = features.shape
    regions = boxes.shape[1]
    across, down = (
        ops.cast(_bin_weights(boxes[..., axis], boxes[..., axis + 2], bins, side), features.dtype)
        for axis in (0, 1)
    )
    rows = ops.matmul(
        ops.reshape(down, (-1, regions * bins, side)),
        ops.reshape(features, (-1, side, side * channels)),
    )
    pooled = ops.matmul(
        ops.reshape(across, (-1, 1, bins, side)), ops.reshape(rows, (-1, bins, side, channels))
    )
    return ops.reshape(pooled, (-1, regions, bins * bins * channels))


def _bin_weights(start: Any, end: Any, bins: int, side: int) -> Any:
    """`[N × regions, bins, side]`: how much each cell counts in each bin."""
    start, length = (ops.reshape(x, (-1, 1, 1)) * side for x in (start, end - start))
    middles = (np.arange(bins, dtype=np.float32)[:, None] + 0.5) / bins
    distances = ops.abs(start + length * middles - (np.arange(side, dtype=np.float32) + 0.5))
    weights = ops.relu(1 - distances / ops.maximum(length / bins, 1.0))
    return weights / ops.maximum(ops.sum(weights, -1, keepdims=True), 1e-6)
