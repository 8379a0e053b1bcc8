"""GoogLeNet (Szegedy et al., 2014)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from nin_keras.errors import InputError
from nin_keras.layers.arguments import one_of
from nin_keras.layers.composite import LayerSet
from nin_keras.models.architectures.blueprint import Blueprint, Options, halve
from nin_keras.models.architectures.builder import build
from nin_keras.models.classifier import Classifier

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


@dataclass(frozen=True, kw_only=True)
class GoogLeNetBlueprint(Blueprint):
    builder = "GoogLeNet"

    aux_heads: tuple[str, ...] = ()
    last_module: str = "5b"
    naive: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for module in self.aux_heads:
            one_of("aux_heads", module, self.modules)
        if self.aux_heads and not self.include_top:
            raise InputError("Auxiliary heads are part of the top: drop include_top=False or them.")

    @property
    def modules(self) -> list[str]:
        return [module for module in MODULES if module <= self.last_module]

    @property
    def smallest_size(self) -> int:
        pools = 1 + sum(module in POOL_BEFORE for module in self.modules)
        return 2 * 2**pools - 1

    def features(self, layers: LayerSet, x: Any) -> Any:
        x = self._stem(layers, x)
        for module in self.modules:
            if module in POOL_BEFORE:
                x = halve(layers, x, POOL_BEFORE[module])
            one, reduce3, three, reduce5, five, projection = self.scaled(*MODULES[module])
            options = {"name": f"inception_{module}"} | self.block_options()
            if self.naive:
                x = layers.NaiveInception(one, three, five, **options)(x)
            else:
                widths = (one, (reduce3, three), (reduce5, five), projection)
                x = layers.Inception(*widths, **options)(x)
            if module in self.aux_heads:
                filters, units = self.scaled(128, 1024)
                options["name"] = f"aux_{module}"
                x = layers.AuxiliaryHead(self.classes, filters=filters, units=units, **options)(x)
        return x

    def top(self, layers: LayerSet, x: Any) -> Any:
        if self.head not in (None, "average"):
            return self.dense_top(layers, x)
        x = layers.GlobalAveragePooling2D(dtype="float32", name="pool5")(x)
        return self.linear(layers, self.drop(layers, x, DROPOUT, "dropout"))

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


def GoogLeNet(  # noqa: N802
    *,
    include_top: bool = True,
    weights: str | Path | None = None,
    input_shape: tuple[int | None, int | None, int] | None = None,
    pooling: str | None = None,
    classes: int | None = None,
    classifier_activation: str | None = "softmax",
    aux_heads: bool | str | Sequence[str] = False,
    last_module: str = "5b",
    naive: bool = False,
    **options: Unpack[Options],
) -> Classifier:
    """Builds GoogLeNet, by default for 224×224 images and 1,000 classes. It takes RGB in 0–255.

    Args:
        weights: "imagenet" for BVLC's, or a .caffemodel, .weights.h5 or .keras file. With other
            classes or an earlier `last_module`, the top starts anew.
        aux_heads: True for the paper's, after 4a and 4d, or the modules to put them after. The
            model still has one output.
        last_module: Where to cut the network, from "3a" to "5b".
        naive: Whether to use modules without reductions.
        **options: These and the other arguments are as for `NIN`. `batch_norm` replaces LRN.

    Example:
        >>> GoogLeNet().count_params()
        6998552
    """
    one_of("last_module", last_module, MODULES)
    if isinstance(aux_heads, bool):
        aux_heads = [module for module in PAPERS_AUX_HEADS if aux_heads and module < last_module]
    return build(
        GoogLeNetBlueprint,
        default_shape=(224, 224, 3),
        default_classes=1000,
        include_top=include_top,
        weights=weights,
        input_shape=input_shape,
        pooling=pooling,
        classes=classes,
        classifier_activation=classifier_activation,
        aux_heads=(aux_heads,) if isinstance(aux_heads, str) else tuple(aux_heads),
        last_module=last_module,
        naive=naive,
        **options,
    )
