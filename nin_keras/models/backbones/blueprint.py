"""What every architecture shares: its arguments, and the wiring round its backbone."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple

from nin_keras.errors import InputError
from nin_keras.layers.arguments import count, one_of
from nin_keras.layers.composite import LayerSet
from nin_keras.models.heads import Head, dense_head, linear_head
from nin_keras.weights.stored import PIXEL_MEAN, PIXEL_SCALE

SCORES = ("softmax", "sigmoid")
"""The activations that turn logits into scores."""
DENSE_HEADS = ("dense", "dense_dropout")
NORMALIZATIONS = (None, "gcn", "gcn_zca", "gcn_lcn")
# The layer that gives the backbone its input.
NORMALIZED = "normalized"
CIFAR_NORM = 55.0
CIFAR_VALUES = 32 * 32 * 3


class Wiring(NamedTuple):
    """The tensors of a network."""

    pyramid: dict[int, Any]
    """The backbone's last feature maps at each stride, finest first."""
    head: Head | None
    output: Any
    """The logits, or the features if there is no head."""


def layout_field(default: Any) -> Any:
    """Declares an argument that fixes the weights' shapes, so that a weights file restores it."""
    return field(default=default, metadata={"layout": True})


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """A network as plain data: its builder's arguments, checked, and its wiring."""

    builder: ClassVar[str]
    """The family's name, which saved models record."""
    pixel_mean: ClassVar[tuple[float, ...]] = PIXEL_MEAN
    """What is subtracted from red, green and blue."""
    fixed: ClassVar[tuple[str, ...]] = ()
    """The arguments below that this family has no use for. They must keep their defaults."""
    poolings: ClassVar[tuple[str | None, ...]] = (None, "avg", "max")

    input_shape: tuple[Any, ...]
    classes: int
    include_top: bool = True
    pooling: str | None = None
    classifier_activation: str | None = "softmax"
    batch_norm: bool | str = layout_field(False)
    dropout: float | None = None
    width: float = layout_field(1.0)
    head: str | None = layout_field(None)
    initializer: float | None = None
    normalization: str | None = layout_field(None)

    @classmethod
    def layout_of(cls, arguments: Mapping[str, Any]) -> dict[str, Any]:
        names = [each.name for each in fields(cls) if each.metadata.get("layout")]
        return {name: arguments[name] for name in names if name in arguments.keys() - cls.fixed}

    @property
    def smallest_size(self) -> int:
        return 1

    def backbone(self, layers: LayerSet, x: Any) -> Iterator[tuple[int, Any]]:
        """Yields the stride and the feature maps of each stage, from normalised images."""
        raise NotImplementedError

    def pooled(self, layers: LayerSet, maps: Any) -> Any:
        """Returns one vector for each image, from the backbone's last maps."""
        x = layers.GlobalAveragePooling2D(dtype="float32", name="average_pool")(maps)
        return self.drop(layers, x, 0.0, "dropout")

    def top(self, layers: LayerSet, maps: Any) -> Head:
        """Returns the classifier's head: by default, a linear layer on the pooled vector."""
        if self.head in DENSE_HEADS:
            return self.dense_top(layers, maps)
        pooled = self.pooled(layers, maps)
        return linear_head(layers, pooled, self.classes, maps, **self.kernel_options())

    def __post_init__(self) -> None:
        count("classes", self.classes, least=2)
        for name in self.fixed:
            if getattr(self, name) != getattr(Blueprint, name):
                raise InputError(f"{self.builder} has no choice of `{name}`. Drop it.")
        one_of("pooling", self.pooling, self.poolings)
        one_of("classifier_activation", self.classifier_activation, (*SCORES, "linear", None))
        one_of("head", self.head, (None, "average", *DENSE_HEADS))
        one_of("normalization", self.normalization, NORMALIZATIONS)
        if not 0 < self.width < float("inf"):
            raise InputError(f"`width` must be above 0. Received: {self.width}")
        if self.dropout is not None and not 0 <= self.dropout < 1:
            raise InputError(f"`dropout` must be at least 0 and below 1. Received: {self.dropout}")
        if self.initializer is not None and not self.initializer > 0:
            raise InputError(f"`initializer` must be above 0. Received: {self.initializer}")
        if len(self.input_shape) != 3:
            raise InputError(
                f"`input_shape` must be (height, width, channels). Received: {self.input_shape}"
            )
        height, width, channels = self.input_shape
        count("input_shape[2]", channels)
        smallest = self.smallest_size
        if any(side is not None and side < smallest for side in (height, width)):
            raise InputError(
                f"{height}×{width} images are too small for this {self.builder}, which needs at "
                f"least {smallest}×{smallest}. Raise `input_shape`."
            )

    def normalize(self, layers: LayerSet, x: Any) -> Any:
        """Takes pixels in 0–255 to about zero mean and unit variance."""
        last = {"dtype": "float32", "name": NORMALIZED}
        if self.normalization is None:
            means = self.pixel_mean if x.shape[-1] == 3 else self.pixel_mean[1:2]
            offset = [-mean * PIXEL_SCALE for mean in means]
            return layers.Rescaling(PIXEL_SCALE, offset, **last)(x)
        self.require_fixed_size("Contrast normalisation")
        # The paper's norm at its image size, and the same variance at any other.
        norm = CIFAR_NORM * math.sqrt(math.prod(self.input_shape) / CIFAR_VALUES)
        if self.normalization == "gcn":
            return layers.GlobalContrastNormalization(norm, **last)(x)
        x = layers.GlobalContrastNormalization(norm, dtype="float32", name="contrast")(x)
        second = {"gcn_zca": layers.ZCAWhitening, "gcn_lcn": layers.LocalContrastNormalization}
        return second[self.normalization](**last)(x)

    def wire(self, layers: LayerSet, x: Any) -> Wiring:
        """Applies the backbone to normalised images, and then the head or the `pooling`."""
        pyramid = dict(self.backbone(layers, x))
        x = pyramid[max(pyramid)]
        if self.include_top:
            head = self.top(layers, x)
            return Wiring(pyramid, head, head.logits)
        return Wiring(pyramid, None, self.without_top(layers, x))

    def without_top(self, layers: LayerSet, maps: Any) -> Any:
        """Returns the output of a network that has no head: its last maps, after any `pooling`."""
        if not self.pooling:
            return maps
        pool = {"avg": layers.GlobalAveragePooling2D, "max": layers.GlobalMaxPooling2D}
        return pool[self.pooling](name=f"{self.pooling}_pool")(maps)

    def scaled(self, *filters: int) -> tuple[int, ...]:
        return tuple(max(1, round(channels * self.width)) for channels in filters)

    def kernel_options(self) -> dict[str, Any]:
        normal = {"class_name": "RandomNormal", "config": {"stddev": self.initializer}}
        return {"kernel_initializer": normal} if self.initializer else {}

    def block_options(self) -> dict[str, Any]:
        return {"batch_norm": self.batch_norm} | self.kernel_options()

    def drop(self, layers: LayerSet, x: Any, papers_rate: float, name: str) -> Any:
        rate = papers_rate if self.dropout is None else self.dropout
        return layers.Dropout(rate, name=name)(x) if rate else x

    def dense_top(self, layers: LayerSet, maps: Any) -> Head:
        self.require_fixed_size("A dense head")
        return dense_head(layers, maps, self.classes, self.head != "dense", **self.kernel_options())

    def require_fixed_size(self, what: str) -> None:
        if None in self.input_shape:
            raise InputError(f"{what} needs a fixed input size. Received: {self.input_shape}")


def halve(layers: LayerSet, x: Any, name: str) -> Any:
    """Applies 3×3 max pooling with stride 2, rounding up as Caffe does. `x` must be at least 0."""
    parities = {side and side % 2 for side in x.shape[1:3]}
    if parities not in ({0}, {1}):
        # No one padding mode suits both sides. Zeros do, and -inf would ruin int8.
        x = layers.ZeroPadding2D(((0, 1), (0, 1)), name=f"{name}_pad")(x)
    padding = "same" if parities == {0} else "valid"
    return layers.MaxPooling2D(3, strides=2, padding=padding, name=name)(x)
