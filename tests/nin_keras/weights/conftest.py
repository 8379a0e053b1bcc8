"""Caffe files written byte by byte, so that they share nothing with the reader's schema."""

import numpy as np
import pytest
from safetensors.numpy import save_file

from nin_keras.models.backbones.dinov2 import DINOV2, META
from nin_keras.models.backbones.googlenet import MODULES


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def v1_layer(name, blobs):
    """Its blobs always have four dimensions."""
    encoded = field(4, name.encode()) + field(5, 4)  # 5 is the layer's type
    for blob in blobs:
        sides = enumerate((1, 1, 1, *blob.shape)[-4:], 1)
        encoded += field(6, b"".join(field(*side) for side in sides) + field(5, blob.tobytes()))
    return field(2, encoded)


def current_layer(name, blobs):
    encoded = field(1, name.encode()) + field(2, b"Convolution")
    for blob in blobs:
        shape = field(1, b"".join(map(varint, blob.shape)))
        encoded += field(7, field(5, blob.tobytes()) + field(7, shape))
    return field(100, encoded)


@pytest.fixture(scope="session")
def encode():
    def caffemodel(layers, layout="current"):
        layer = {"v1": v1_layer, "current": current_layer}[layout]
        # A real file also lists the layers that have no weights.
        pairs = (layer(name, blobs) + layer(f"{name}_relu", []) for name, blobs in layers.items())
        return field(1, b"GoogleNet") + b"".join(pairs)

    return caffemodel


@pytest.fixture(scope="session")
def blobs():
    """Random weights under BVLC's names and in Caffe's layout, auxiliary heads included."""
    shapes = {
        "conv1/7x7_s2": (64, 3, 7, 7),
        "conv2/3x3_reduce": (64, 64, 1, 1),
        "conv2/3x3": (192, 64, 3, 3),
    }
    channels = 192
    for module, (one, reduce3, three, reduce5, five, projection) in MODULES.items():
        shapes |= {
            f"inception_{module}/1x1": (one, channels, 1, 1),
            f"inception_{module}/3x3_reduce": (reduce3, channels, 1, 1),
            f"inception_{module}/3x3": (three, reduce3, 3, 3),
            f"inception_{module}/5x5_reduce": (reduce5, channels, 1, 1),
            f"inception_{module}/5x5": (five, reduce5, 5, 5),
            f"inception_{module}/pool_proj": (projection, channels, 1, 1),
        }
        channels = one + three + five + projection
        if loss := {"4a": "loss1", "4d": "loss2"}.get(module):
            shapes[f"{loss}/conv"] = (128, channels, 1, 1)
            shapes |= {f"{loss}/fc": (1024, 2048), f"{loss}/classifier": (1000, 1024)}
    shapes["loss3/classifier"] = (1000, 1024)
    rng = np.random.default_rng(0)
    return {
        name: [(rng.random(part, "float32") - 0.5) / 10 for part in (shape, shape[:1])]
        for name, shape in shapes.items()
    }


@pytest.fixture(scope="session")
def headless_blobs(blobs):
    return {name: pair for name, pair in blobs.items() if not name.startswith(("loss1", "loss2"))}


@pytest.fixture(scope="session")
def timm_arrays():
    """Random weights under timm's names and in PyTorch's layout, for MobileNetV4-Conv-S."""
    random, arrays = np.random.default_rng(0), {}

    def add(convolution, normalization, *shape):
        kernel = random.standard_normal(shape, "float32")
        arrays[f"{convolution}.weight"] = kernel / np.float32(np.sqrt(kernel[0].size))
        for name, value in {"weight": 1, "bias": 0.1, "running_mean": 0, "running_var": 1}.items():
            arrays[f"{normalization}.{name}"] = np.full(shape[0], value, "float32")

    add("conv_stem", "bn1", 32, 3, 3, 3)
    plain = {"0.0": (32, 32, 3), "0.1": (32, 32, 1), "1.0": (96, 32, 3), "1.1": (64, 96, 1)}
    for name, (filters, inputs, size) in (plain | {"4.0": (960, 128, 1)}).items():
        add(f"blocks.{name}.conv", f"blocks.{name}.bn1", filters, inputs, size, size)
    inputs = 64
    # Each block's expansion and its two depthwise kernels.
    for stage, filters, blocks in (
        (2, 96, "355 203 203 203 203 430"),
        (3, 128, "633 455 405 305 403 403"),
    ):
        for index, block in enumerate(blocks.split()):
            expansion, start, middle = map(int, block)
            wide = inputs * expansion
            shapes = {"dw_start": (inputs, 1, start), "pw_exp": (wide, inputs, 1)}
            shapes |= {"dw_mid": (wide, 1, middle), "pw_proj": (filters, wide, 1)}
            for part, shape in shapes.items():
                if shape[-1]:
                    name = f"blocks.{stage}.{index}.{part}"
                    add(f"{name}.conv", f"{name}.bn", *shape, shape[-1])
            inputs = filters
    add("conv_head", "norm_head", 1280, 960, 1, 1)
    arrays["classifier.weight"] = random.standard_normal((1000, 1280), "float32") / 30
    return arrays | {"classifier.bias": np.zeros(1000, "float32")}


@pytest.fixture(scope="session")
def timm_file(timm_arrays, tmp_path_factory):
    save_file(timm_arrays, path := tmp_path_factory.mktemp("timm") / "model.safetensors")
    return path


TINY_DINOV2 = {"blocks": 2, "channels": 128}


@pytest.fixture(scope="session")
def dinov2_arrays():
    """Random weights under the hub's names and in PyTorch's layout, for `TINY_DINOV2`."""
    random, arrays, width = np.random.default_rng(0), {}, TINY_DINOV2["channels"]

    def add(name, *shape, mean=0.0, deviation=0.1):
        arrays[name] = random.normal(mean, deviation, shape).astype("float32")

    def add_layer(name, *shape):
        spread = {"mean": 1} if len(shape) == 1 else {"deviation": np.prod(shape[1:]) ** -0.5}
        add(f"{name}.weight", *shape, **spread)
        add(f"{name}.bias", shape[0])

    add("embeddings.cls_token", 1, 1, width)
    add("embeddings.position_embeddings", 1, 1 + 37 * 37, width)
    add_layer("embeddings.patch_embeddings.projection", width, 3, 14, 14)
    for block in (f"encoder.layer.{index}" for index in range(TINY_DINOV2["blocks"])):
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            add_layer(f"{block}.attention.{part}", width, width)
        add_layer(f"{block}.mlp.fc1", 4 * width, width)
        add_layer(f"{block}.mlp.fc2", width, 4 * width)
        for number in (1, 2):
            add_layer(f"{block}.norm{number}", width)
            add(f"{block}.layer_scale{number}.lambda1", width, mean=0.5)
    add_layer("layernorm", width)
    return arrays


@pytest.fixture(scope="session")
def dinov2_file(dinov2_arrays, tmp_path_factory):
    save_file(dinov2_arrays, path := tmp_path_factory.mktemp("dinov2") / "model.safetensors")
    return path


def use_tiny_dinov2(patch, dinov2_file):
    """Makes DINOv2 a fiftieth of its size, with that file for its published weights."""
    patch.setitem(vars(DINOV2), "arguments", TINY_DINOV2)
    # On the record itself, so that it holds whatever `Pretrained.path` is patched to give.
    patch.setitem(vars(META), "path", lambda: dinov2_file)


@pytest.fixture
def tiny_dinov2(monkeypatch, dinov2_file):
    use_tiny_dinov2(monkeypatch, dinov2_file)
