"""Converts BVLC's GoogLeNet from Caffe's names and layout to ours."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nin_keras.errors import InputError
from nin_keras.weights.caffe import read_caffemodel
from nin_keras.weights.stored import PIXEL_SCALE, StoredWeights

MODULES = ("3a", "3b", "4a", "4b", "4c", "4d", "4e", "5a", "5b")
BRANCHES = ("1x1", "3x3_reduce", "3x3", "5x5_reduce", "5x5", "pool_proj")
AUX_HEADS = {"loss1": "aux_4a", "loss2": "aux_4d"}
AUX_MAP_SIDE = 4


def read_bvlc_googlenet(path: Path) -> StoredWeights:
    """Returns the file's weights under our names, for RGB input that `PIXEL_SCALE` has scaled."""
    blobs = read_caffemodel(path)
    layers = {}
    for theirs, ours in _names(blobs):
        if theirs not in blobs:
            raise InputError(
                f"{path} has no weights for the layer '{theirs}', so it is cut short or is another "
                "network's. Give BVLC's bvlc_googlenet.caffemodel."
            )
        try:
            kernel, bias = blobs[theirs]
            layers[ours] = [_keras_kernel(ours, kernel, bias.size), bias.ravel()]
        except ValueError as error:
            raise InputError(
                f"{path} is another network's: its layer '{theirs}' has blobs of shapes "
                f"{[blob.shape for blob in blobs[theirs]]}. Give BVLC's bvlc_googlenet.caffemodel."
            ) from error
    return StoredWeights(path, layers, {ours: theirs for theirs, ours in _names(blobs)})


def _names(blobs: dict[str, list[np.ndarray]]) -> Iterator[tuple[str, str]]:
    """Yields Caffe's name and ours for each layer that the file should have."""
    yield "conv1/7x7_s2", "conv1_conv"
    yield "conv2/3x3_reduce", "conv2_reduce_conv"
    yield "conv2/3x3", "conv2_conv"
    for module in MODULES:
        for branch in BRANCHES:
            yield f"inception_{module}/{branch}", f"inception_{module}_{branch}"
    yield "loss3/classifier", "classifier"
    for theirs, ours in AUX_HEADS.items():
        if f"{theirs}/conv" in blobs:
            for part in ("conv", "fc", "classifier"):
                yield f"{theirs}/{part}", f"{ours}_{part}"


def _keras_kernel(name: str, kernel: np.ndarray, outputs: int) -> np.ndarray:
    if name.endswith("classifier"):
        return kernel.reshape(outputs, -1).T
    if name.endswith("_fc"):
        # Caffe flattens a map channel first, and Keras channel last.
        maps = kernel.reshape(outputs, -1, AUX_MAP_SIDE, AUX_MAP_SIDE)
        return maps.transpose(2, 3, 1, 0).reshape(-1, outputs)
    kernel = kernel.transpose(2, 3, 1, 0)
    # Caffe's input is BGR, unscaled.
    return kernel[:, :, ::-1] / PIXEL_SCALE if name == "conv1_conv" else kernel
