"""Network In Network (Lin, Chen and Yan, 2013)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from nin_keras.layers.arguments import one_of
from nin_keras.layers.composite import LayerSet
from nin_keras.models.backbones.architecture import Architecture, Stage
from nin_keras.models.backbones.blueprint import DENSE_HEADS, Blueprint, halve
from nin_keras.models.heads import Head, class_map_head


class Block(NamedTuple):
    kernel_size: int
    filters: tuple[int, ...]
    dropout: float = 0.0
    """Before the block."""
    strides: int = 1
    pooled: bool = True
    """Whether a pool comes before it, unless it is the first."""


class Variant(NamedTuple):
    input_shape: tuple[int, int, int]
    classes: int
    blocks: tuple[Block, ...]
    """The last block's last layer, with one map for each class, is in the head."""
    least_size: int = 1


_CIFAR = (Block(5, (192, 160, 96)), Block(5, (192, 192, 192), 0.5), Block(3, (192, 192), 0.5))
_MNIST = (Block(5, (96, 64, 48)), Block(5, (128, 96, 48), 0.5), Block(5, (128, 96), 0.5))
_SVHN = (Block(5, (128, 96, 64)), Block(5, (320, 256, 128), 0.5), Block(5, (384, 256), 0.5))
_IMAGENET = (
    Block(11, (96, 96, 96), strides=4),
    Block(5, (256, 256, 256)),
    Block(3, (384, 384, 384)),
    Block(3, (1024, 1024), 0.5),
)
# Narrow where the maps are large, since a CPU spends its time there on moving memory.
_SMALL = (Block(5, (24, 24)), Block(3, (64, 48, 48)), Block(3, (72, 64)))
# Two 3×3 blocks see as much as one 5×5, and learn more for each multiply-add.
_DEEP = (
    Block(3, (32,)),
    Block(3, (96,)),
    Block(3, (96, 96), pooled=False),
    Block(3, (192,)),
    Block(3, (192, 192), pooled=False),
    Block(3, (256, 256)),
)
# Nearly all of its work is in 3×3 kernels of many channels, where Winograd's method gains most.
_WIDE = (
    Block(3, (32,)),
    Block(3, (48,), pooled=False),
    Block(3, (96,)),
    Block(3, (96,), pooled=False),
    Block(3, (224,)),
    Block(3, (224,), pooled=False),
    Block(3, (224,), pooled=False),
    Block(3, (256, 256)),
)
# Twice the multiply-adds of the wide one, which gains more than twice the epochs do.
_LARGE = (
    Block(3, (48,)),
    Block(3, (64,), pooled=False),
    Block(3, (128,)),
    Block(3, (128,), pooled=False),
    Block(3, (320,)),
    Block(3, (320,), pooled=False),
    Block(3, (320,), pooled=False),
    Block(3, (384, 384)),
)
# For microcontrollers: few channels where the maps are large, and each weight used in many places.
_TINY = (
    Block(3, (16,)),
    Block(3, (32,)),
    Block(3, (32,), pooled=False),
    Block(3, (48,)),
    Block(3, (48,), pooled=False),
    Block(3, (56, 56), pooled=False),
)

VARIANTS = {
    "cifar10": Variant((32, 32, 3), 10, _CIFAR),
    "cifar100": Variant((32, 32, 3), 100, _CIFAR),
    "mnist": Variant((28, 28, 1), 10, _MNIST),
    "svhn": Variant((32, 32, 3), 10, _SVHN),
    "imagenet": Variant((224, 224, 3), 1000, _IMAGENET, least_size=64),
    "small": Variant((28, 28, 3), 10, _SMALL),
    "deep": Variant((32, 32, 3), 10, _DEEP),
    "wide": Variant((32, 32, 3), 10, _WIDE),
    "large": Variant((32, 32, 3), 10, _LARGE),
    "tiny": Variant((32, 32, 3), 10, _TINY),
}


@dataclass(frozen=True, kw_only=True)
class StackBlueprint(Blueprint):
    """MLPConv blocks with pooling between them."""

    @property
    def blocks(self) -> tuple[Block, ...]:
        raise NotImplementedError

    @property
    def smallest_size(self) -> int:
        first, pooled = self.blocks[0], 2 ** sum(block.pooled for block in self.blocks[1:])
        return pooled if first.strides == 1 else (pooled - 1) * first.strides + first.kernel_size

    def backbone(self, layers: LayerSet, x: Any) -> Iterator[tuple[int, Any]]:
        has_dropout = any(block.dropout for block in self.blocks)
        for index, stage in enumerate(stages_of(self.blocks)):
            block = self.blocks[index]
            if index and block.pooled:
                x = halve(layers, x, f"pool{index}")
                # `dropout` changes the paper's rates. Where it has none, it follows every pool.
                if block.dropout or not has_dropout:
                    x = self.drop(layers, x, block.dropout, f"dropout{index}")
            x = layers.MLPConv(
                self.scaled(*block.filters),
                block.kernel_size,
                block.strides,
                padding="same" if block.strides == 1 else "valid",
                name=stage.layer,
                **self.block_options(),
            )(x)
            yield stage.stride, x

    def top(self, layers: LayerSet, maps: Any) -> Head:
        if self.head in DENSE_HEADS:
            return self.dense_top(layers, maps)
        # After ReLU, a sigmoid could never fall below a half.
        relu = not self.batch_norm and self.classifier_activation != "sigmoid"
        return class_map_head(layers, maps, self.classes, relu=relu, **self.kernel_options())


@dataclass(frozen=True, kw_only=True)
class NINBlueprint(StackBlueprint):
    builder = "NIN"

    variant: str

    @property
    def blocks(self) -> tuple[Block, ...]:
        return VARIANTS[self.variant].blocks


def stages_of(blocks: tuple[Block, ...]) -> tuple[Stage, ...]:
    stages, stride = [], 1
    for number, block in enumerate(blocks, 1):
        stride *= block.strides * (2 if number > 1 and block.pooled else 1)
        stages.append(Stage(f"block{number}", f"block{number}", stride))
    return tuple(stages)


def architecture(variant: str) -> Architecture:
    (size, _, channels), classes, blocks, least = VARIANTS[one_of("variant", variant, VARIANTS)]
    return Architecture(
        NINBlueprint,
        size,
        stages_of(blocks),
        arguments={"variant": variant},
        least_size=least,
        channels=channels,
        classes=classes,
    )
