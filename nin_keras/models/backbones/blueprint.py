"""What every architecture shares: its arguments, and the wiring of its pools and its top."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, TypedDict

from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.layers.arguments import count, one_of
from nin_keras.layers.composite import CLASSIFIER_INITIALIZER, LayerSet
from nin_keras.weights.stored import PIXEL_MEAN

HEADS = ("average", "dense", "dense_dropout")
NORMALIZATIONS = (None, "gcn", "gcn_zca", "gcn_lcn")
HEAD_DROPOUT = 0.5


class Options(TypedDict, total=False):
    """The keywords that every builder takes, beside those of `keras.applications`."""

    labels: Labels | Sequence[str] | None
    """The classes in output order. Implies `classes`."""
    crop_fraction: float | None
    """How much of a photo's tighter side the input spans. By default the weights', or 1."""
    stretch: bool
    """Whether the input is the whole photo, and no crop. By default the weights', or False."""
    batch_norm: bool | str
    """True, or "synchronized" to pool the statistics of all replicas."""
    dropout: float | None
    """The rate, in place of the paper's."""
    width: float
    """Multiplies the channels of every hidden layer."""
    head: str | None
    """"average", "dense" or "dense_dropout", in place of the paper's."""
    initializer: float | None
    """The standard deviation of normal starting kernels, in place of He's rule."""
    normalization: str | None
    """"gcn", "gcn_zca" or "gcn_lcn", in place of a fixed scaling of the pixels."""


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
        return {name: arguments[name] for name in names if name in arguments}

    @property
    def smallest_size(self) -> int:
        return 1

    def features(self, layers: LayerSet, x: Any) -> Any:
        raise NotImplementedError

    def top(self, layers: LayerSet, x: Any) -> Any:
        return self.pooled_top(layers, x, "average_pool", dropout=0.0)

    def __post_init__(self) -> None:
        count("classes", self.classes, least=2)
        one_of("pooling", self.pooling, (None, "avg", "max"))
        one_of("classifier_activation", self.classifier_activation, ("softmax", "linear", None))
        one_of("head", self.head, (None, *HEADS))
        one_of("normalization", self.normalization, NORMALIZATIONS)
        if not 0 < self.width < float("inf"):
            raise InputError(f"`width` must be above 0. Received: {self.width}")
        if self.dropout is not None and not 0 <= self.dropout < 1:
            raise InputError(f"`dropout` must be at least 0 and below 1. Received: {self.dropout}")
        if self.initializer is not None and not self.initializer > 0:
            raise InputError(f"`initializer` must be above 0. Received: {self.initializer}")
        self._check_input_shape()

    def wire(self, layers: LayerSet, x: Any) -> Any:
        """From normalised images to logits, or to features if there is no top."""
        x = self.features(layers, x)
        if self.include_top:
            return self.top(layers, x)
        if self.pooling:
            pool = {"avg": layers.GlobalAveragePooling2D, "max": layers.GlobalMaxPooling2D}
            return pool[self.pooling](name=f"{self.pooling}_pool")(x)
        return x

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

    def linear(self, layers: LayerSet, x: Any) -> Any:
        options = {"kernel_initializer": CLASSIFIER_INITIALIZER} | self.kernel_options()
        return layers.Dense(self.classes, dtype="float32", name="classifier", **options)(x)

    def pooled_top(self, layers: LayerSet, x: Any, pool_name: str, dropout: float) -> Any:
        if self.head not in (None, "average"):
            return self.dense_top(layers, x)
        x = layers.GlobalAveragePooling2D(dtype="float32", name=pool_name)(x)
        return self.linear(layers, self.drop(layers, x, dropout, "dropout"))

    def dense_top(self, layers: LayerSet, x: Any) -> Any:
        self.require_fixed_size("A dense head")
        x = layers.Flatten(name="flatten")(x)
        if self.head != "dense":
            x = layers.Dropout(HEAD_DROPOUT, name="head_dropout")(x)
        return self.linear(layers, x)

    def require_fixed_size(self, what: str) -> None:
        if None in self.input_shape:
            raise InputError(f"{what} needs a fixed input size. Received: {self.input_shape}")

    def _check_input_shape(self) -> None:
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


def halve(layers: LayerSet, x: Any, name: str) -> Any:
    """3×3 max pooling with stride 2 that rounds up, as Caffe's does. `x` must not be negative."""
    parities = {side and side % 2 for side in x.shape[1:3]}
    if parities not in ({0}, {1}):
        # No one padding mode suits both sides. Zeros do, and -inf would ruin int8.
        x = layers.ZeroPadding2D(((0, 1), (0, 1)), name=f"{name}_pad")(x)
    padding = "same" if parities == {0} else "valid"
    return layers.MaxPooling2D(3, strides=2, padding=padding, name=name)(x)
