"""GoogLeNet (Szegedy et al., 2014)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nin_keras.errors import InputError
from nin_keras.layers.arguments import one_of
from nin_keras.layers.composite import LayerSet
from nin_keras.models.backbones.architecture import Architecture, Stage
from nin_keras.models.backbones.blueprint import Blueprint, halve, layout_field
from nin_keras.weights.bvlc import read_bvlc_googlenet
from nin_keras.weights.download import WebFile
from nin_keras.weights.pretrained import Pretrained

# 1×1, 3×3 reduce, 3×3, 5×5 reduce, 5×5, pool projection
MODULES = {
    "3a": (64, 96, 128, 16, 32, 32),
    "3b": (128, 128, 192, 32, 96, 64),
    "4a": (192, 96, 208, 16, 48, 64),
    "4b": (160, 112, 224, 24, 64, 64),
    "4c": (128, 128, 256, 24, 64, 64),
    "4d": (112, 144, 288, 32, 64, 64),
    "4e": (256, 160, 320, 32, 128, 128),
    "5a": (256, 160, 320, 32, 128, 128),
    "5b": (384, 192, 384, 48, 128, 128),
}
POOL_BEFORE = {"3a": "pool2", "4a": "pool3", "5a": "pool4"}
PAPERS_AUX_HEADS = ("4a", "4d")
DROPOUT = 0.4
STAGES = (
    Stage("3a", "inception_3a", stride=8, cost_share=0.38),
    Stage("3b", "inception_3b", stride=8, cost_share=0.58),
    Stage("4a", "inception_4a", stride=16, cost_share=0.62),
    Stage("4b", "inception_4b", stride=16, cost_share=0.68),
    Stage("4c", "inception_4c", stride=16, cost_share=0.74),
    Stage("4d", "inception_4d", stride=16, cost_share=0.82),
    Stage("4e", "inception_4e", stride=16, cost_share=0.92),
    Stage("5a", "inception_5a", stride=32, cost_share=0.95),
    Stage("5b", "inception_5b", stride=32),
)
BVLC = Pretrained(
    file=WebFile(
        "http://dl.caffe.berkeleyvision.org/bvlc_googlenet.caffemodel",
        sha1="405fc5acd08a3bb12de8ee5e23a96bec22f08204",
    ),
    reader=read_bvlc_googlenet,
    crop_fraction=224 / 256,
    licence="Trained on ImageNet by Sergio Guadarrama, and released by BVLC for unrestricted use.",
    layout={"batch_norm": False, "width": 1, "normalization": None, "naive": False},
    detector_recipe={"last_module": "4e"},
)


@dataclass(frozen=True, kw_only=True)
class GoogLeNetBlueprint(Blueprint):
    builder = "GoogLeNet"

    aux_heads: Any = False
    """As `GoogLeNet` takes it, and then a tuple of modules."""
    last_module: str = layout_field("5b")
    naive: bool = layout_field(False)

    def __post_init__(self) -> None:
        super().__post_init__()
        heads = [self.aux_heads] if isinstance(self.aux_heads, str) else self.aux_heads
        if isinstance(heads, bool):
            heads = [module for module in self.modules[:-1] if heads and module in PAPERS_AUX_HEADS]
        heads = tuple(one_of("aux_heads", module, self.modules) for module in heads)
        object.__setattr__(self, "aux_heads", heads)
        if self.aux_heads and not self.include_top:
            raise InputError("Auxiliary heads are part of the top: drop include_top=False or them.")

    @property
    def modules(self) -> list[str]:
        return [stage.name for stage in GOOGLENET.stages_to(self.last_module)]

    @property
    def smallest_size(self) -> int:
        return GOOGLENET.stages_to(self.last_module)[-1].stride - 1

    def backbone(self, layers: LayerSet, x: Any) -> Iterator[tuple[int, Any]]:
        x = self._stem(layers, x)
        for module, name, stride, _ in GOOGLENET.stages_to(self.last_module):
            if module in POOL_BEFORE:
                x = halve(layers, x, POOL_BEFORE[module])
            one, reduce3, three, reduce5, five, projection = self.scaled(*MODULES[module])
            options = {"name": name} | self.block_options()
            if self.naive:
                x = layers.NaiveInception(one, three, five, **options)(x)
            else:
                widths = (one, (reduce3, three), (reduce5, five), projection)
                x = layers.Inception(*widths, **options)(x)
            if module in self.aux_heads:
                filters, units = self.scaled(128, 1024)
                options["name"] = f"aux_{module}"
                x = layers.AuxiliaryHead(self.classes, filters=filters, units=units, **options)(x)
            yield stride, x

    def pooled(self, layers: LayerSet, maps: Any) -> Any:
        x = layers.GlobalAveragePooling2D(dtype="float32", name="pool5")(maps)
        return self.drop(layers, x, DROPOUT, "dropout")

    def _stem(self, layers: LayerSet, x: Any) -> Any:
        def convolve(x: Any, name: str, filters: int, *args: Any) -> Any:
            return layers.MLPConv(self.scaled(filters), *args, name=name, **self.block_options())(x)

        def normalize(x: Any, name: str) -> Any:
            return x if self.batch_norm else layers.LocalResponseNormalization(name=name)(x)

        # "same" would pad an even size by 2 and 3, which shifts the image under BVLC's weights.
        x = layers.ZeroPadding2D(3, name="conv1_pad")(x)
        x = convolve(x, "conv1", 64, 7, 2, "valid")
        x = normalize(halve(layers, x, "pool1"), "norm1")
        x = convolve(x, "conv2_reduce", 64, 1)
        return normalize(convolve(x, "conv2", 192, 3), "norm2")


GOOGLENET = Architecture(
    GoogLeNetBlueprint, 224, STAGES, pretrained={"imagenet": BVLC}, least_size=32, classes=1000
)
