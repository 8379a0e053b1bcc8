"""Converts DINOv2 from the names and layout of its file on the Hugging Face hub to ours."""

import math
from collections.abc import Iterator, Mapping
from itertools import count, takewhile
from pathlib import Path

import numpy as np

from nin_keras.weights.pytorch import first_kernel, reading_safetensors
from nin_keras.weights.stored import StoredWeights

REMEDY = "Give the model.safetensors of facebook/dinov2-small."


def read_dinov2(path: Path) -> StoredWeights:
    """Returns the file's weights under our names, for RGB input that `PIXEL_SCALE` has scaled."""
    with reading_safetensors(path, REMEDY) as arrays:
        found = list(_layers(arrays))
    names = {ours: theirs for ours, theirs, _ in found}
    return StoredWeights(path, {ours: weights for ours, _, weights in found}, names)


def _layers(arrays: Mapping[str, np.ndarray]) -> Iterator[tuple[str, str, list[np.ndarray]]]:
    """Yields our name for each layer, the file's, and its weights."""

    def pair(name: str) -> list[np.ndarray]:
        return [arrays[f"{name}.weight"].T, arrays[f"{name}.bias"]]

    name = "embeddings.patch_embeddings.projection"
    yield "patches", name, [first_kernel(arrays[f"{name}.weight"]), arrays[f"{name}.bias"]]
    (positions,), (class_token,) = (
        arrays[f"embeddings.{each}"] for each in ("position_embeddings", "cls_token")
    )
    side = math.isqrt(len(positions) - 1)
    grid = positions[1:].reshape(side, side, positions.shape[1])
    yield "tokens", "embeddings", [class_token + positions[:1], grid]
    for index in takewhile(lambda n: f"encoder.layer.{n}.norm1.weight" in arrays, count()):
        theirs = f"encoder.layer.{index}"
        # A block's layer scales are folded into the layers that they follow.
        first, second = (arrays[f"{theirs}.layer_scale{n}.lambda1"] for n in (1, 2))
        for part, name, scale in (
            ("attention_norm", "norm1", 1),
            ("query", "attention.attention.query", 1),
            ("key", "attention.attention.key", 1),
            ("value", "attention.attention.value", 1),
            ("merge", "attention.output.dense", first),
            ("mlp_norm", "norm2", 1),
            ("expand", "mlp.fc1", 1),
            ("project", "mlp.fc2", second),
        ):
            weights = [each * scale for each in pair(f"{theirs}.{name}")]
            # The keys' bias adds the same to all of a query's scores, which the softmax ignores.
            # It is large, so in 16 bits it would cost them their precision.
            kept = weights[:1] if part == "key" else weights
            yield f"block{index + 1}_{part}", f"{theirs}.{name}", kept
    yield "norm", "layernorm", pair("layernorm")
