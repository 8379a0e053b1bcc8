"""The networks that Network In Network is compared with."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nin_keras.layers.composite import LayerSet
from nin_keras.models.backbones.architecture import Architecture, Stage
from nin_keras.models.backbones.blueprint import Blueprint
from nin_keras.models.backbones.nin import Block, StackBlueprint, stages_of
from nin_keras.models.heads import Head, class_map_head

# filters, kernel size, padding, pool size
MAXOUT_BLOCKS = ((96, 8, 4, 4), (192, 8, 3, 4), (192, 5, 3, 2))
MAXOUT_UNITS = 500
MAXOUT_DROPOUT = 0.5
# Without 1×1 layers, and widened to cost about what the CIFAR-10 NIN does.
PLAIN_BLOCKS = (Block(5, (128,)), Block(5, (224,), 0.5), Block(3, (224,), 0.5))


@dataclass(frozen=True, kw_only=True)
class MaxoutBlueprint(Blueprint):
    builder = "MaxoutNetwork"

    @property
    def smallest_size(self) -> int:
        size = 1
        for _, kernel_size, padding, pool_size in reversed(MAXOUT_BLOCKS):
            size = max(1, 2 * (size - 1) + pool_size + kernel_size - 1 - 2 * padding)
        return size

    def backbone(self, layers: LayerSet, x: Any) -> Iterator[tuple[int, Any]]:
        for index, (filters, kernel_size, padding, pool_size) in enumerate(MAXOUT_BLOCKS, 1):
            x = layers.ZeroPadding2D(padding, name=f"pad{index}")(x)
            x = self._maxout(layers, x, filters, kernel_size, pieces=2, name=f"maxout{index}")
            x = layers.MaxPooling2D(pool_size, strides=2, name=f"pool{index}")(x)
            x = self.drop(layers, x, MAXOUT_DROPOUT, f"dropout{index}")
            yield 2**index, x

    def top(self, layers: LayerSet, maps: Any) -> Head:
        if self.head == "average":
            return class_map_head(layers, maps, self.classes, **self.kernel_options())
        self.require_fixed_size("A dense head")
        # A convolution as large as its input is a dense layer.
        size = tuple(maps.shape[1:3])
        x = self._maxout(layers, maps, MAXOUT_UNITS, size, pieces=5, name="maxout4")
        return self.dense_top(layers, x)

    def _maxout(self, layers: LayerSet, x: Any, filters: int, size: Any, **options: Any) -> Any:
        options |= self.block_options()
        return layers.MaxoutConv(*self.scaled(filters), size, padding="valid", **options)(x)


@dataclass(frozen=True, kw_only=True)
class PlainBlueprint(StackBlueprint):
    builder = "PlainCNN"
    blocks = PLAIN_BLOCKS


MAXOUT = Architecture(
    MaxoutBlueprint, 32, tuple(Stage(f"maxout{n}", f"pool{n}", stride=2**n) for n in (1, 2, 3))
)
PLAIN = Architecture(PlainBlueprint, 32, stages_of(PLAIN_BLOCKS))
