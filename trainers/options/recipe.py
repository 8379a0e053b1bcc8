"""How to train, in groups of settings. A field with an `Option` is also a flag of that name."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

from trainers.options import values
from trainers.options.option import Option, choice, switch

# Those of nin_keras's table, which cannot be read without seconds spent importing Keras.
ARCHITECTURE_NAMES = (
    "nin",
    "nin_small",
    "nin_deep",
    "nin_wide",
    "nin_large",
    "nin_tiny",
    "nin_mnist",
    "nin_svhn",
    "nin_imagenet",
    "googlenet",
    "mobilenet_v4",
    "dinov2",
    "maxout",
    "cnn",
)
NETWORK_FIELDS = (
    *("batch_norm", "dropout", "width", "head", "aux_heads", "last_module"),
    *("initializer", "normalization"),
)
"""Those that go to the architecture under their own names."""

# Each is well above any real use. Past them, a run would only exhaust the memory.
LARGEST_IMAGE = 4096
LARGEST_BATCH = 65_536
LARGEST_WIDTH = 32
MOST_VIEWS = 100


@dataclass(frozen=True, kw_only=True)
class Network:
    arch: Annotated[
        str, Option(values.name, "NAME", "the architecture", choices=ARCHITECTURE_NAMES)
    ]
    image_size: Annotated[
        int | str | None,
        Option(values.image_size(LARGEST_IMAGE), "PIXELS", "a side, or WIDTHxHEIGHT as in 320x180"),
    ] = None
    """None: that of the images if they are small, or else the architecture's."""
    batch_norm: Annotated[
        bool | str,
        Option(
            values.batch_norm,
            "true|false|synchronized",
            "synchronized: over all replicas",
            "switch",
        ),
    ] = False
    width: Annotated[
        float, Option(values.above_zero_up_to(LARGEST_WIDTH), "FACTOR", "multiplies the channels")
    ] = 1.0
    last_module: Annotated[
        str | None, Option(values.name, "STAGE", "cut the network after this, such as 4c")
    ] = None
    initializer: float | None = None
    identity_start: bool = False
    """Some filters of each hidden convolution begin by passing its input on."""
    normalization: str | None = None


@dataclass(frozen=True, kw_only=True)
class Head:
    head: Annotated[
        str | None, choice(["average", "dense", "dense_dropout"], "in place of the paper's")
    ] = None
    aux_heads: Annotated[bool, switch("GoogLeNet's auxiliary classifiers")] = False


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    crop: str = "none"
    pad: int = 4
    crop_side: int | None = None
    """Of the parts of its input on which a detector trains."""
    min_area: Annotated[
        float, Option(values.above_zero_up_to(1), "FRACTION", "of a photo, in a random crop")
    ] = 0.08
    mirror: Annotated[bool, switch("flip images, unless that changes their class")] = False
    alternate: bool = False
    """Mirror each image in every other epoch, and not at random."""
    photometric: Annotated[
        float, Option(values.strength, "STRENGTH", "of colour changes; 1: GoogLeNet's")
    ] = 0.0
    crop_fraction: float = 1.0
    """The fraction of a photo's short side that the trained model looks at."""
    stretch: bool = False
    """The trained model looks at the whole photo, stretched."""
    balanced: bool = False
    """Draw each class equally often."""


@dataclass(frozen=True, kw_only=True)
class Camera:
    tilt: Annotated[bool, switch("turn some photos a little")] = False
    blur: Annotated[bool, switch("put some photos out of focus, and shake some")] = False
    dim: Annotated[bool, switch("give some photos bad exposure and noise")] = False
    tint: Annotated[bool, switch("put some photos in coloured light")] = False


@dataclass(frozen=True, kw_only=True)
class Regularization:
    dropout: Annotated[
        float | None, Option(values.below_one, "RATE", "in place of the paper's")
    ] = None
    label_smoothing: Annotated[
        float, Option(values.below_one, "FRACTION", "spread over all classes")
    ] = 0.0
    cutout: Annotated[
        float, Option(values.below_one, "FRACTION", "of the image's side, in a hidden square")
    ] = 0.0


@dataclass(frozen=True, kw_only=True)
class Length:
    """Training lasts for `epochs`, for `max_steps`, or for the shorter of the two."""

    epochs: Annotated[int | None, Option(values.positive_int, "N", "passes over the images")] = None
    max_steps: Annotated[int | None, Option(values.positive_int, "N", "at most N updates")] = None
    batch_size: Annotated[
        int, Option(values.whole(1, LARGEST_BATCH), "N", "images a step, on all devices")
    ]
    accumulate: Annotated[
        int, Option(values.whole(1, LARGEST_BATCH), "N", "work through each batch in N parts")
    ] = 1
    patience: Annotated[
        int | None, Option(values.positive_int, "N", "stop after N epochs that validate no better")
    ] = None
    keep_best: Annotated[bool, switch("end with the weights of the best epoch")] = False


@dataclass(frozen=True, kw_only=True)
class Optimization:
    """Fractions of the run keep their meaning when its length changes."""

    optimizer: Annotated[
        str, choice(["sgd", "nesterov", "adamw", "muon"], "how gradients become updates")
    ] = "sgd"
    learning_rate: Annotated[
        float, Option(values.positive_float, "RATE", "default: scaled to the batch")
    ]
    momentum: Annotated[float, Option(values.below_one, "DECAY", "of the mean gradient")] = 0.9
    weight_decay: Annotated[float, Option(values.non_negative_float, "DECAY", "of kernels")] = 0.0
    clip_norm: Annotated[
        float, Option(values.non_negative_float, "NORM", "the largest gradient; 0: no limit")
    ] = 0.0
    average_decay: Annotated[
        float, Option(values.below_one, "DECAY", "of the Polyak average; 0: none")
    ] = 0.0
    top_rate: float = 1.0
    """Multiplies the rate of the last layer."""
    base_rate: float = 1.0
    """Multiplies the rate of the other layers."""
    bias_rate: float = 1.0
    schedule: Annotated[
        str, choice(["cosine", "linear", "step", "exponential", "constant"], "how the rate falls")
    ] = "cosine"
    warmup: Annotated[
        float, Option(values.below_one, "FRACTION", "of the run, while the rate rises")
    ] = 0.0
    drops: tuple[float, ...] = (200 / 260, 230 / 260)
    """For the step schedule: the fractions of the run after which the rate falls tenfold."""


@dataclass(frozen=True, kw_only=True)
class Freezing:
    frozen_stage: Annotated[
        str | None, Option(values.name, "STAGE", "the last one that keeps its weights, or none")
    ] = None
    frozen_share: float = 0.0
    """This fraction of the layers with weights, counted from the input, keeps its weights."""
    frozen_statistics: bool = False
    """Every batch normalisation of the pretrained network keeps its stored statistics."""


@dataclass(frozen=True, kw_only=True)
class Caching:
    cached_views: Annotated[
        int,
        Option(
            values.whole(0, MOST_VIEWS),
            "N",
            "run the frozen stages only once, on N views of each photo; 0: at every step",
        ),
    ] = 0
    short_side: Annotated[
        int | None,
        Option(
            values.whole(1, LARGEST_IMAGE),
            "PIXELS",
            "train on copies of the photos with this short side, which decode faster",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Calibration:
    probe_top: bool = False
    """Start the last layer from a linear probe of the pretrained features."""
    refit_top: bool = True
    """Whether such a layer may be fitted in the same way again, after training."""
    calibrate: Annotated[bool, switch("make each score the chance of being right")] = False
    calibration_images: int = 0
    """The most training images to set aside to fit that, and the threshold of `unknown`."""
    unknown: Annotated[bool, switch("add a last class for photos unlike any in training")] = False
    unknown_keep: Annotated[
        float,
        Option(values.proper_fraction, "FRACTION", "of real photos not called unknown (0.95)"),
    ] = 0.95


@dataclass(frozen=True, kw_only=True)
class Recipe(
    Network,
    Head,
    Augmentation,
    Camera,
    Regularization,
    Length,
    Optimization,
    Freezing,
    Caching,
    Calibration,
):
    """A network, its input and how to train it. It is flat, as run.json stores it."""

    UNRECORDED: ClassVar[tuple[str, ...]] = ()
    """Fields that a stored run may lack although it did not have their defaults."""


def epochs_for(images: int, at_least: int, images_seen: int) -> int:
    """Returns the number of epochs. Small sets get more, until more would only repeat them."""
    return min(max(at_least, math.ceil(images_seen / images)), 5 * at_least)
