"""The paper's proposals: regions that are alike in colour and texture, whatever their class."""

import hashlib
from contextlib import suppress

import numpy as np

from nin_keras.detection.libraries import opencv_segmentation
from nin_keras.files import atomic_path, cache_folder
from nin_keras.resizing import resize

# R-CNN searched at 500 px. The GoogLeNet paper doubled the superpixels, as this size about does.
LONG_SIDE = 320
SMALLEST_SIDE = 10
# Raise it when the search changes.
CACHE = "proposals-v1"


def propose(photo: np.ndarray, cached: bool = True) -> np.ndarray:
    """`[regions, 4]` boxes, with the whole photo always among them."""
    scale = LONG_SIDE / max(photo.shape[:2])
    small = resize(photo, *(max(SMALLEST_SIDE, round(side * scale)) for side in photo.shape[:2]))
    if not cached:
        return _search(small)
    key = hashlib.sha256(repr(small.shape).encode() + small.tobytes()).hexdigest()
    path = cache_folder() / CACHE / key[:2] / f"{key[:32]}.npz"
    # Whatever is wrong with the entry, searching again repairs it.
    with suppress(Exception), np.load(path) as stored:
        return stored["boxes"]
    boxes = _search(small)
    with atomic_path(path) as scratch:
        np.savez(scratch, boxes=boxes)
    return boxes


def _search(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    search = opencv_segmentation().createSelectiveSearchSegmentation()
    search.setBaseImage(np.ascontiguousarray(image[..., ::-1]))
    search.switchToSelectiveSearchFast()
    # OpenCV gives the same set each time, in a random order.
    found = np.unique([*search.process(), (0, 0, width, height)], axis=0)
    found = found[found[:, 2:].min(1) >= SMALLEST_SIDE]
    corners = np.concatenate([found[:, :2], found[:, :2] + found[:, 2:]], 1)
    return (corners / (width, height, width, height)).astype(np.float32)
