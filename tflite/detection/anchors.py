"""The anchors of a file that ends before suppression, as the grids that its details describe."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nin_keras.detection.boxes import LARGEST_LOG_SCALE


def grids_of(anchors: np.ndarray) -> list[dict[str, Any]]:
    """Describes `[cells, 4]` corners that lie row by row on grids, one grid to a size."""
    sizes, grids = anchors[:, 2:] - anchors[:, :2], []
    changes = np.flatnonzero(~np.isclose(sizes[1:], sizes[:-1], rtol=1e-3).all(1)) + 1
    for grid in np.split(anchors, changes):
        columns, (width, height) = int((grid[:, 1] == grid[0, 1]).sum()), grid[0, 2:] - grid[0, :2]
        shape = {"rows": len(grid) // columns, "columns": columns}
        grids.append(shape | {"width": float(width), "height": float(height)})
    return grids


def anchors_of(grids: Iterable[Mapping[str, Any]]) -> np.ndarray:
    """Returns `[cells, 4]`: each centre's y and x, and the height and width, as fractions."""
    parts = []
    for grid in grids:
        shape = grid["rows"], grid["columns"]
        centres = (np.indices(shape).reshape(2, -1).T + 0.5) / shape
        parts.append(np.hstack([centres, np.full_like(centres, (grid["height"], grid["width"]))]))
    return np.concatenate(parts, dtype=np.float32)


def decoded(anchors: np.ndarray, deltas: np.ndarray) -> np.ndarray:
    """Returns left, top, right and bottom, within the photo. `deltas` are ordered as `anchors`."""
    centres = anchors[:, :2] + anchors[:, 2:] * deltas[:, :2]
    halves = anchors[:, 2:] * np.exp(np.minimum(deltas[:, 2:], LARGEST_LOG_SCALE)) / 2
    return np.hstack([centres - halves, centres + halves])[:, [1, 0, 3, 2]].clip(0, 1)
