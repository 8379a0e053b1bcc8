from dataclasses import dataclass
from typing import ClassVar, Literal

NETWORK_FIELDS = (
    *("batch_norm", "dropout", "width", "head", "aux_heads", "last_module"),
    *("initializer", "normalization"),
)
"""Those that go to the architecture under their own names."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A network, its input and how to train it. A flag of the same name overrides a field."""

    UNRECORDED: ClassVar[tuple[str, ...]] = ()
    """Fields that a stored run may lack although it did not have their defaults."""

    # The network: arguments of its builder.
    arch: str
    image_size: int | str | None = None
    """A side or "WIDTHxHEIGHT". None: that of the images if small, or else the architecture's."""
    batch_norm: bool | Literal["synchronized"] = False
    dropout: float | None = None
    """None: the paper's rates."""
    width: float = 1.0
    head: str | None = None
    """None: the paper's."""
    aux_heads: bool = False
    last_module: str | None = None
    initializer: float | None = None
    normalization: str | None = None

    # The input.
    crop: Literal["none", "pad", "area", "frame"] = "none"
    pad: int = 4
    min_area: float = 0.08
    mirror: bool = False
    photometric: float = 0.0
    cutout: float = 0.0
    tilt: bool = False
    blur: bool = False
    dim: bool = False
    tint: bool = False
    crop_fraction: float = 1.0
    """The fraction of a photo's short side that the trained model looks at."""
    stretch: bool = False
    """The trained model looks at the whole photo, stretched."""
    balanced: bool = False
    """Draw each class equally often."""

    # The length: `epochs`, `max_steps`, or the shorter of the two.
    epochs: int | None = None
    max_steps: int | None = None
    batch_size: int
    accumulate: int = 1
    """Each batch is worked through in this many parts, to save memory."""
    patience: int | None = None
    """Stop after this many epochs without a better validation score."""
    keep_best: bool = False
    """End with the weights of the epoch that validated best, in place of the last or an average."""

    # The update.
    optimizer: Literal["sgd", "nesterov", "adamw", "muon"] = "sgd"
    learning_rate: float
    momentum: float = 0.9
    weight_decay: float = 0.0
    clip_norm: float = 0.0
    """The largest norm of the whole gradient. 0: no limit."""
    label_smoothing: float = 0.0
    top_rate: float = 1.0
    """Multiplies the rate of the last layer."""
    bias_rate: float = 1.0
    frozen_share: float = 0.0
    """This fraction of the layers with weights, counted from the input, keeps its weights."""
    frozen_stage: str | None = None
    """The last stage that keeps its weights and its normalisation's statistics."""
    frozen_statistics: bool = False
    """Every batch normalisation of the pretrained network keeps its stored statistics."""
    cached_views: int = 0
    """If above 0, the frozen stages run only once, on this many views of each image."""
    probe_top: bool = False
    """Start the last layer from a linear probe of the pretrained features."""
    average_decay: float = 0.0
    """Of the Polyak average that becomes the final model. 0: keep the last weights."""

    # The scores.
    calibrate: bool = False
    """Scale the logits, so that a score is the chance of being right."""
    calibration_images: int = 0
    """The most training images to set aside to fit that, and the threshold of `unknown`."""
    unknown: bool = False
    """Add a last class, for images unlike any in training."""
    unknown_keep: float = 0.95
    """The fraction of real images that it leaves to the other classes."""

    # The rate over time. Fractions of the run keep their meaning when its length changes.
    schedule: Literal["cosine", "linear", "step", "exponential", "constant"] = "cosine"
    warmup: float = 0.0
    """The fraction of the run over which the rate rises from zero."""
    drops: tuple[float, ...] = (200 / 260, 230 / 260)
    """For the step schedule: the fractions of the run after which the rate falls tenfold."""
