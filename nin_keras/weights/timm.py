"""Converts timm's MobileNetV4-Conv-S from PyTorch's names and layout to ours."""

from collections.abc import Container, Iterator
from pathlib import Path

import numpy as np

from nin_keras.weights.pytorch import first_kernel, reading_safetensors
from nin_keras.weights.stored import StoredWeights

PARTS = {"dw_start": "start", "pw_exp": "expand", "dw_mid": "middle", "pw_proj": "project"}
NORMALIZATION = ("weight", "bias", "running_mean", "running_var")
REMEDY = "Give the model.safetensors of timm's mobilenetv4_conv_small."


def read_timm_mobilenet_v4(path: Path) -> StoredWeights:
    """Returns the file's weights under our names, for RGB input that `PIXEL_SCALE` has scaled."""
    layers: dict[str, list[np.ndarray]] = {}
    names: dict[str, str] = {}
    with reading_safetensors(path, REMEDY) as arrays:
        for ours, convolution, normalization in _names(arrays):
            layers[ours] = [_keras_kernel(ours, arrays[f"{convolution}.weight"])]
            layers[f"{ours}_bn"] = [arrays[f"{normalization}.{each}"] for each in NORMALIZATION]
            names |= {ours: convolution, f"{ours}_bn": normalization}
        layers["classifier"] = [arrays["classifier.weight"].T, arrays["classifier.bias"]]
    return StoredWeights(path, layers, names)


def _names(present: Container[str]) -> Iterator[tuple[str, str, str]]:
    """Yields our name for each convolution, then timm's for it and for its normalisation."""
    yield "block_1a_conv", "conv_stem", "bn1"
    plain = {"2a_conv": "0.0", "2a_mlp1": "0.1", "3a_conv": "1.0", "3a_mlp1": "1.1"}
    for ours, theirs in (plain | {"5g_conv": "4.0"}).items():
        yield f"block_{ours}", f"blocks.{theirs}.conv", f"blocks.{theirs}.bn1"
    for stage in (2, 3):
        for index, letter in enumerate("abcdef"):
            for theirs, ours in PARTS.items():
                part = f"blocks.{stage}.{index}.{theirs}"
                if f"{part}.conv.weight" in present:
                    yield f"block_{stage + 2}{letter}_{ours}", f"{part}.conv", f"{part}.bn"
    yield "block_6a_conv", "conv_head", "norm_head"


def _keras_kernel(name: str, kernel: np.ndarray) -> np.ndarray:
    if name.endswith(("_start", "_middle")):
        return kernel.transpose(2, 3, 0, 1)
    return first_kernel(kernel) if name == "block_1a_conv" else kernel.transpose(2, 3, 1, 0)
