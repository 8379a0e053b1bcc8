"""The public functions that build each family of networks."""
# ruff: noqa: N802 (they are named as in keras.applications)

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from nin_keras.labels import Labels
from nin_keras.models.backbones import Architecture, baselines, dinov2, googlenet, mobilenet_v4, nin
from nin_keras.models.build import build_classifier
from nin_keras.models.classifier import Classifier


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


def NIN(
    *,
    variant: str = "cifar10",
    include_top: bool = True,
    weights: str | Path | None = None,
    input_shape: tuple[int | None, int | None, int] | None = None,
    pooling: str | None = None,
    classes: int | None = None,
    classifier_activation: str | None = "softmax",
    **options: Unpack[Options],
) -> Classifier:
    """Builds Network In Network. The model takes RGB in 0–255.

    Args:
        variant: "cifar10", "cifar100", "mnist", "svhn", or "imagenet" from the paper; "small" for
            quick runs; "deep", "wide" and "large", each more accurate on small images than the
            last; or "tiny" for microcontrollers.
        include_top: Whether to end in the classifier, or in the features before it.
        weights: A .weights.h5 or .keras file. With other classes, the top is re-initialised.
        input_shape: (height, width, channels). By default the variant's.
        pooling: Without a top: None for feature maps, or "avg" or "max" for one vector.
        classes: By default the weights', or the variant's.
        classifier_activation: "softmax", "sigmoid" for any number of labels, or None for logits.
        **options: `labels`, `crop_fraction`, `stretch`, `batch_norm`, `dropout`, `width`, `head`,
            `initializer` and `normalization`: see docs/models.md.

    Example:
        >>> NIN(variant="cifar10").count_params()
        966986
    """
    return _build(nin.architecture(variant), **locals())


def GoogLeNet(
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
            classes or an earlier `last_module`, the top is re-initialised.
        aux_heads: True for the paper's, after 4a and 4d, or the modules to put them after. The
            model still has one output.
        last_module: Where to cut the network, from "3a" to "5b".
        naive: Whether to use modules without reductions.
        **options: These and the other arguments are as for `NIN`. `batch_norm` replaces LRN.

    Example:
        >>> GoogLeNet().count_params()
        6998552
    """
    return _build(googlenet.GOOGLENET, **locals())


def MobileNetV4(
    *,
    include_top: bool = True,
    weights: str | Path | None = None,
    input_shape: tuple[int | None, int | None, int] | None = None,
    pooling: str | None = None,
    classes: int | None = None,
    classifier_activation: str | None = "softmax",
    last_module: str = "5g",
    **options: Unpack[Options],
) -> Classifier:
    """Builds MobileNetV4-Conv-S, by default for 224×224 images and 1,000 classes, in RGB 0–255.

    Args:
        weights: "imagenet" for timm's, or a .safetensors, .weights.h5 or .keras file. With other
            classes or an earlier `last_module`, the top is re-initialised.
        last_module: Where to cut the network, from "3a" to "5g".
        **options: These and the other arguments are as for `NIN`. `batch_norm` is true by default.

    Example:
        >>> MobileNetV4().count_params()
        3799112
    """
    return _build(mobilenet_v4.MOBILENET_V4, **locals())


def DINOv2(
    *,
    include_top: bool = True,
    weights: str | Path | None = None,
    input_shape: tuple[int, int, int] | None = None,
    pooling: str | None = None,
    classes: int | None = None,
    classifier_activation: str | None = "softmax",
    **options: Unpack[Options],
) -> Classifier:
    """Builds DINOv2's small vision transformer, by default for 168×168 images, in RGB 0–255.

    Args:
        weights: "lvd142m" for Meta AI's, or a .safetensors, .weights.h5 or .keras file. Meta AI's
            have no top, so give `classes` or `include_top=False` with them.
        input_shape: Its height and width must be multiples of 14.
        pooling: Without a top, "token" gives what the top would receive: the class token beside
            the mean of the patches. None, "avg" and "max" use the patches alone.
        **options: `labels`, `crop_fraction`, `stretch` and `dropout`. These and the other
            arguments are as for `NIN`.

    Example:
        >>> DINOv2(include_top=False, pooling="token").output_shape
        (None, 768)
    """
    return _build(dinov2.DINOV2, **locals())


def MaxoutNetwork(
    *,
    include_top: bool = True,
    weights: str | Path | None = None,
    input_shape: tuple[int | None, int | None, int] | None = None,
    pooling: str | None = None,
    classes: int | None = None,
    classifier_activation: str | None = "softmax",
    **options: Unpack[Options],
) -> Classifier:
    """Builds the CIFAR-10 maxout network (Goodfellow et al., 2013). Arguments: see `NIN`."""
    return _build(baselines.MAXOUT, **locals())


def PlainCNN(
    *,
    include_top: bool = True,
    weights: str | Path | None = None,
    input_shape: tuple[int | None, int | None, int] | None = None,
    pooling: str | None = None,
    classes: int | None = None,
    classifier_activation: str | None = "softmax",
    **options: Unpack[Options],
) -> Classifier:
    """Builds the CIFAR-10 NIN with plain convolutions for MLPConv. Arguments are as for `NIN`."""
    return _build(baselines.PLAIN, **locals())


def _build(architecture: Architecture, options: Options, **named: Any) -> Classifier:
    return build_classifier(architecture, **named, **options)
