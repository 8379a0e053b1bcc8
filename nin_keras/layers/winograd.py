"""Winograd's convolution (Lavin and Gray, 2016) as plain matrix products.

A tile of m outputs of an r-wide kernel takes m + r - 1 multiplications along each axis, in place
of m × r. Maps and kernels are transformed, multiplied point by point, and transformed back.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.util._pywrap_util_port import IsMklEnabled

# Where the polynomials are evaluated, beside infinity. With more, float32 loses too many digits.
POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
# For tiles that need no more. These lose half as much as the first five above, so bfloat16 serves.
FEW_POINTS = (0, 0.625, -0.625, 1.5, -1.5)
TILES = (4, 5)

_SIMD = np.show_config(mode="dicts")["SIMD Extensions"]
_EXTENSIONS = {*_SIMD["baseline"], *_SIMD.get("found", [])}
HAS_AVX512 = not _EXTENSIONS.isdisjoint({"AVX512F", "X86_V4"})
# Elsewhere bfloat16 is emulated.
SUITS_BFLOAT16 = HAS_AVX512 and IsMklEnabled()
# Its matrix units convolve bfloat16 faster directly, unless a row of the map leaves them half idle.
HAS_AMX, WIDEST_WITH_AMX = "AVX512_SPR" in _EXTENSIONS, 8
# The cost of moving a value through memory, in multiply-adds. Wider vectors speed up only those.
# Without oneDNN, TensorFlow does not pool its memory, and each large tensor faults its pages in.
VALUE_COST = (64 if HAS_AVX512 else 32) * (1 if IsMklEnabled() else 4)
# Of one value of a transformed kernel, beyond what oneDNN spends on reordering its own.
KERNEL_VALUE_COST = VALUE_COST / 4
# Of starting the operators, for a whole batch.
FIXED_COST = 400_000 * VALUE_COST
# Keras's default, for a batch of unknown size.
USUAL_BATCH = 32
# Room for the error of the estimate.
LEAST_GAIN = 1.15


@dataclass(frozen=True)
class Axis:
    """The height or the width of a convolution with stride 1, cut into tiles."""

    inputs: int
    outputs: int
    kernel: int
    tile: int

    @classmethod
    def tiled(cls, inputs: int, kernel: int, padding: str, points: Any = POINTS) -> "Axis | None":
        """With the fewest products, or None if the kernel is too large for those points."""
        outputs = inputs if padding == "same" else inputs - kernel + 1
        options = (cls(inputs, outputs, kernel, tile) for tile in TILES if outputs > 0)
        accurate = (axis for axis in options if axis.points <= len(points) + 1)
        return min(accurate, key=lambda axis: axis.products, default=None)

    @property
    def points(self) -> int:
        return self.tile + self.kernel - 1

    @property
    def tiles(self) -> int:
        return -(-self.outputs // self.tile)

    @property
    def products(self) -> int:
        return self.points * self.tiles

    @property
    def has_few_points(self) -> bool:
        return self.points <= len(FEW_POINTS) + 1

    @property
    def is_ragged(self) -> bool:
        return self.outputs % self.tile > 0

    def evaluation(self, coefficients: int) -> np.ndarray:
        """From a polynomial's coefficients to its value at each point."""
        points = FEW_POINTS if self.has_few_points else POINTS
        finite = np.vander(points[: self.points - 1], coefficients, increasing=True)
        return np.vstack([finite, np.eye(coefficients)[-1]])

    def input_transform(self) -> np.ndarray:
        """[products, inputs]: all the overlapping tiles at once, with the padding folded in."""
        block = np.linalg.inv(self.evaluation(self.points)).T
        band = np.zeros((self.points, self.tiles, self.tiles * self.tile + self.kernel - 1))
        for index in range(self.tiles):
            band[:, index, index * self.tile :][:, : self.points] = block
        padding = (self.outputs + self.kernel - 1 - self.inputs) // 2
        return band[..., padding:][..., : self.inputs].reshape(self.products, -1)

    def output_transform(self) -> np.ndarray:
        """[outputs, products], without the outputs that the last tile has too many."""
        band = np.einsum("po,ts->tops", self.evaluation(self.tile), np.eye(self.tiles))
        return band.reshape(-1, self.products)[: self.outputs]


def tiling_that_pays(images: Any, kernel_shape: Any, padding: str) -> tuple[Axis, Axis] | None:
    """The rows and columns to give `convolve`, or None if a direct convolution is better."""
    batch, *sides, _ = images.shape
    if None in sides:
        return None
    ways: list[tuple[Any, float]] = [(POINTS, 1.0)] if images.dtype == tf.float32 else []
    if images.dtype == tf.bfloat16 and SUITS_BFLOAT16:
        # With more points the work is done in float32, at half the speed.
        ways = [(FEW_POINTS, 1.0), (POINTS, 0.5)]
        if HAS_AMX:
            ways = ways[:1] if sides[1] <= WIDEST_WITH_AMX else []
    for points, speed in ways:
        rows, columns = (Axis.tiled(sides[n], kernel_shape[n], padding, points) for n in (0, 1))
        if rows and columns:
            gain = speed * estimated_gain(batch or USUAL_BATCH, rows, columns, *kernel_shape[2:])
            return (rows, columns) if gain >= LEAST_GAIN else None
    return None


def estimated_gain(batch: int, rows: Axis, columns: Axis, channels: int, filters: int) -> float:
    """Over a direct convolution. `benchmarks/convolutions.py` compares it with the clock."""
    banded = columns.inputs * (1 + rows.inputs / columns.products)
    back = banded if rows.is_ragged or columns.is_ragged else rows.tile * columns.tile
    each = channels * filters + channels * (banded + VALUE_COST) + filters * (back + VALUE_COST)
    shared = rows.points * columns.points * channels * filters * KERNEL_VALUE_COST + FIXED_COST
    direct = rows.outputs * rows.kernel * columns.outputs * columns.kernel * channels * filters
    return batch * direct / (batch * rows.products * columns.products * each + shared)


def convolve(images: Any, kernel: Any, rows: Axis, columns: Axis) -> Any:
    """As `tf.nn.conv2d` with stride 1, to about 1e-5 of the largest value, or 2e-2 in bfloat16."""
    if images.dtype != tf.float32 and not (rows.has_few_points and columns.has_few_points):
        exact = convolve(tf.cast(images, tf.float32), tf.cast(kernel, tf.float32), rows, columns)
        return tf.cast(exact, images.dtype)
    *_, channels, filters = kernel.shape
    batch, points = tf.shape(images)[0], rows.points * columns.points
    both = np.kron(rows.evaluation(rows.kernel), columns.evaluation(columns.kernel))
    kernels = tf.reshape(_times(both, kernel), [points, channels, filters])

    x = _times(rows.input_transform(), images, batch)
    x = tf.reshape(x, [batch, rows.points, rows.tiles, columns.inputs, channels])
    x = _times(columns.input_transform(), tf.transpose(x, [1, 3, 2, 0, 4]), rows.points)
    # [row point, column point, column tile, row tile, image, channel]
    y = _product(tf.reshape(x, [points, columns.tiles * rows.tiles * batch, channels]), kernels)

    if rows.is_ragged or columns.is_ragged:
        y = _times(columns.output_transform(), y, rows.points)
        y = tf.reshape(y, [rows.points, columns.outputs, rows.tiles, batch, filters])
        y = _times(rows.output_transform(), tf.transpose(y, [3, 0, 2, 1, 4]), batch)
    else:  # with nothing to crop, one small matrix serves every tile
        y = _times(np.kron(rows.evaluation(rows.tile), columns.evaluation(columns.tile)).T, y)
        y = tf.reshape(y, [rows.tile, columns.tile, columns.tiles, rows.tiles, batch, filters])
        y = tf.transpose(y, [4, 3, 0, 2, 1, 5])
    return tf.reshape(y, [batch, rows.outputs, columns.outputs, filters])


@tf.custom_gradient
def _product(x: Any, kernels: Any) -> Any:
    """`x @ kernels`. The kernels' gradient comes first, to free `x` before its own takes room."""

    def gradients(upstream: Any) -> Any:
        of_kernels = tf.matmul(x, upstream, transpose_a=True)
        with tf.control_dependencies([of_kernels]):
            return tf.matmul(upstream, kernels, transpose_b=True), of_kernels

    return x @ kernels, gradients


def _times(matrix: np.ndarray, x: Any, *leading: Any) -> Any:
    """Transforms the axes of `x` that come after those of the sizes `leading`."""
    return tf.constant(matrix, x.dtype) @ tf.reshape(x, [*leading, matrix.shape[1], -1])
