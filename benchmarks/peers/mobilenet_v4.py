"""MobileNetV4-Conv-S (Qin and others, 2024) in stock Keras layers, with timm's ImageNet weights.

The weights were trained by Ross Wightman, and are under the Apache 2.0 licence.
"""

from typing import Any

import keras
import numpy as np
from huggingface_hub import hf_hub_download
from keras import layers
from safetensors.numpy import load_file

from nin_keras import Classifier
from nin_keras.imagenet import imagenet_labels

REPOSITORY = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
REVISION = "331fb803779522b685cf942e15f914fb6741c1eb"
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
BLOCKS_PER_STAGE = 6


def mobilenet_v4() -> Classifier:
    """Widths and kernel sizes come from the shapes of the weights."""
    weights = load_file(hf_hub_download(REPOSITORY, "model.safetensors", revision=REVISION))

    def convolve(x: Any, name: str, norm: str = "", stride: int = 1, relu: bool = True) -> Any:
        kernel = weights[f"{name}.weight" if norm else f"{name}.conv.weight"]
        filters, inputs, size, _ = kernel.shape
        if stride > 1:  # PyTorch pads both sides alike, and "same" does not
            x = layers.ZeroPadding2D(size // 2)(x)
        options = {"strides": stride, "padding": "valid" if stride > 1 else "same"}
        options |= {"use_bias": False, "name": name}
        if inputs == 1:
            layer, axes = layers.DepthwiseConv2D(size, **options), (2, 3, 0, 1)
        else:
            layer, axes = layers.Conv2D(filters, size, **options), (2, 3, 1, 0)
        normalization = layers.BatchNormalization(epsilon=1e-5, name=f"{name}.bn")
        x = normalization(layer(x))
        layer.set_weights([kernel.transpose(axes)])
        parts = ("weight", "bias", "running_mean", "running_var")
        normalization.set_weights([weights[f"{norm or name + '.bn'}.{part}"] for part in parts])
        return layers.ReLU(name=f"{name}.relu")(x) if relu else x

    def inverted_bottleneck(x: Any, name: str, stride: int) -> Any:
        y = x
        if f"{name}.dw_start.conv.weight" in weights:
            y = convolve(y, f"{name}.dw_start", relu=False)
        y = convolve(y, f"{name}.pw_exp")
        if f"{name}.dw_mid.conv.weight" in weights:
            y = convolve(y, f"{name}.dw_mid", stride=stride)
        y = convolve(y, f"{name}.pw_proj", relu=False)
        return y if stride > 1 else layers.Add(name=f"{name}.add")([x, y])

    images = keras.Input((224, 224, 3))
    x = layers.Rescaling((1 / (255 * DEVIATION)).tolist(), (-MEAN / DEVIATION).tolist())(images)
    x = convolve(x, "conv_stem", "bn1", stride=2)
    for stage in (0, 1):
        x = convolve(x, f"blocks.{stage}.0.conv", f"blocks.{stage}.0.bn1", stride=2)
        x = convolve(x, f"blocks.{stage}.1.conv", f"blocks.{stage}.1.bn1")
    for stage in (2, 3):
        for block in range(BLOCKS_PER_STAGE):
            x = inverted_bottleneck(x, f"blocks.{stage}.{block}", stride=1 if block else 2)
    x = convolve(x, "blocks.4.0.conv", "blocks.4.0.bn1")
    x = convolve(layers.GlobalAveragePooling2D(keepdims=True)(x), "conv_head", "norm_head")
    top = layers.Dense(1000, "softmax", name="classifier")
    probabilities = top(layers.Flatten()(x))
    top.set_weights([weights["classifier.weight"].T, weights["classifier.bias"]])
    return Classifier(images, probabilities, labels=imagenet_labels(), crop_fraction=0.875)
