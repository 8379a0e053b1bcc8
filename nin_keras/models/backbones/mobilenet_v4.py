"""MobileNetV4-Conv-S (Qin et al., 2024)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nin_keras.layers.composite import LayerSet
from nin_keras.models.backbones.architecture import Architecture, Stage
from nin_keras.models.backbones.blueprint import Blueprint, layout_field
from nin_keras.models.heads import Head
from nin_keras.weights import pytorch, timm
from nin_keras.weights.download import HubFile
from nin_keras.weights.pretrained import Pretrained

# Each halves the image with a 3×3 convolution.
MLPCONVS = {"1a": (32,), "2a": (32, 32), "3a": (96, 64)}
# Filters, expansion, the two depthwise kernels, stride.
BOTTLENECKS = {
    "4a": (96, 3, 5, 5, 2),
    "4b": (96, 2, None, 3, 1),
    "4c": (96, 2, None, 3, 1),
    "4d": (96, 2, None, 3, 1),
    "4e": (96, 2, None, 3, 1),
    "4f": (96, 4, 3, None, 1),
    "5a": (128, 6, 3, 3, 2),
    "5b": (128, 4, 5, 5, 1),
    "5c": (128, 4, None, 5, 1),
    "5d": (128, 3, None, 5, 1),
    "5e": (128, 4, None, 3, 1),
    "5f": (128, 4, None, 3, 1),
}
LAST, LAST_FILTERS, HEAD_FILTERS = "5g", 960, 1280
EPSILON = 1e-5
DROPOUT = 0.3
COST_SHARES = {
    **{"3a": 0.37, "4a": 0.46, "4b": 0.50, "4c": 0.54, "4d": 0.58, "4e": 0.62, "4f": 0.70},
    **{"5a": 0.78, "5b": 0.82, "5c": 0.85, "5d": 0.88, "5e": 0.92, "5f": 0.95, LAST: 1.0},
}
STAGES = tuple(
    Stage(name, f"block_{name}", stride=2 ** int(name[0]), cost_share=share)
    for name, share in COST_SHARES.items()
)
TIMM = Pretrained(
    file=HubFile(
        "timm/mobilenetv4_conv_small.e2400_r224_in1k",
        "model.safetensors",
        revision="331fb803779522b685cf942e15f914fb6741c1eb",
        sha256="7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4",
    ),
    reader=timm.read_timm_mobilenet_v4,
    crop_fraction=224 / 256,
    licence="Trained on ImageNet by Ross Wightman, and released with timm under Apache 2.0.",
    layout={"batch_norm": True, "width": 1, "normalization": None},
    # With its normalisation frozen, nothing steadies its activations.
    gentle_rate=0.3,
    # Its features at stride 8 are only five layers deep, so just those up to stride 4 are frozen.
    detector_recipe={"frozen_share": 0.15},
)


@dataclass(frozen=True, kw_only=True)
class MobileNetV4Blueprint(Blueprint):
    builder = "MobileNetV4"
    pixel_mean = pytorch.PIXEL_MEAN

    batch_norm: bool | str = layout_field(True)
    last_module: str = layout_field(LAST)

    def backbone(self, layers: LayerSet, x: Any) -> Iterator[tuple[int, Any]]:
        for name, filters in MLPCONVS.items():
            # "same" would pad one side only, and shift the image under timm's weights.
            x = layers.ZeroPadding2D(1, name=f"block_{name}_pad")(x)
            x = layers.MLPConv(self.scaled(*filters), 3, 2, "valid", **self._block(name))(x)
        yield STAGES[0].stride, x
        for name, _, stride, _ in MOBILENET_V4.stages_to(self.last_module)[1:]:
            if name == LAST:
                x = layers.MLPConv(self.scaled(LAST_FILTERS), 1, **self._block(name))(x)
            else:
                width, *shape = BOTTLENECKS[name]
                arguments = (*self.scaled(width), *shape)
                x = layers.UniversalInvertedBottleneck(*arguments, **self._block(name))(x)
            yield stride, x

    def pooled(self, layers: LayerSet, maps: Any) -> Any:
        if self.last_module != LAST:
            return super().pooled(layers, maps)
        x = layers.GlobalAveragePooling2D(keepdims=True, name="average_pool")(maps)
        x = layers.MLPConv(self.scaled(HEAD_FILTERS), 1, **self._block("6a"))(x)
        x = layers.Flatten(dtype="float32", name="flatten")(x)
        return self.drop(layers, x, DROPOUT, "dropout")

    def top(self, layers: LayerSet, maps: Any) -> Head:
        head = super().top(layers, maps)
        return head._replace(hidden="block_6a") if self.last_module == LAST else head

    def _block(self, name: str) -> dict[str, Any]:
        return self.block_options() | {"name": f"block_{name}", "epsilon": EPSILON}


MOBILENET_V4 = Architecture(
    MobileNetV4Blueprint, 224, STAGES, pretrained={"imagenet": TIMM}, least_size=32, classes=1000
)
