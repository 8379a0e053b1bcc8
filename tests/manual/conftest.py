"""Small stand-ins for the files that the manual names."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image

from tests.nin_keras.weights.conftest import (  # noqa: F401
    blobs,
    dinov2_arrays,
    dinov2_file,
    encode,
    headless_blobs,
    timm_arrays,
    timm_file,
    use_tiny_dinov2,
)

ROOT = Path(__file__).parents[2]
COLOURS = {"n01440764": (200, 40, 40), "n01443537": (40, 40, 200)}


@pytest.fixture(scope="package")
def workspace(tmp_path_factory, encode, headless_blobs, timm_file, dinov2_file):  # noqa: F811
    """The working folder. Pages run in the manual's order, and use what earlier ones wrote."""
    root, random = tmp_path_factory.mktemp("manual"), np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (root / "photos" / name).mkdir(parents=True)
        for index in range(10):
            # Of several sizes, or they would count as small images, and not as photos.
            pixels = (colour + random.integers(-40, 40, (40, 50 + index, 3))).astype(np.uint8)
            Image.fromarray(pixels).save(root / "photos" / name / f"{index}.jpg")
    (root / "more_photos").mkdir()
    for index, colour in enumerate([*COLOURS.values()] * 4):
        other = (colour + random.integers(-40, 40, (40, 50 + index, 3))).astype(np.uint8)
        Image.fromarray(other).save(root / "more_photos" / f"{index}.jpg")
    for name in ("cifar10", "data/imagenet", "imagenet-sample"):
        shutil.copytree(root / "photos", root / name)
    for name in ("new.jpg", "photo.jpg", "other.png"):
        Image.fromarray(pixels).save(root / name)
    shutil.copytree(ROOT / "tests/contract/stored/shapes", root / "cells")
    shutil.copy(ROOT / "examples/classify_photo.py", root)

    redder = keras.initializers.Constant([[5, 0], [0, 0], [0, 5]])
    layers = [keras.Input((32, 32, 3)), keras.layers.GlobalAveragePooling2D()]
    layers.append(keras.layers.Dense(2, "softmax", kernel_initializer=redder))
    keras.Sequential(layers).save(root / "mobilenet.keras")
    (root / "labels.txt").write_text("\n".join(COLOURS))

    weights = root / "bvlc_googlenet.caffemodel"
    weights.write_bytes(encode(headless_blobs))
    stand_ins = {path.suffix: path for path in (weights, timm_file)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "nin_keras.weights.pretrained.Pretrained.path", lambda record: stand_ins[record.suffix]
        )
        use_tiny_dinov2(patch, dinov2_file)
        patch.chdir(root)
        yield root
