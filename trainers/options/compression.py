"""The options of `compress`, and its recipe."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from trainers.options import values
from trainers.options.option import Option
from trainers.options.recipe import Recipe

STAGES = ("prune", "cluster", "qat")


@dataclass(frozen=True, kw_only=True)
class Compression:
    stages: Annotated[
        tuple[str, ...],
        Option(values.some_in_order(STAGES), "LIST", f"some of {','.join(STAGES)} (all)"),
    ] = STAGES
    # These halve GoogLeNet's gzipped int8 file, with a little to spare.
    sparsity: Annotated[
        float | None, Option(values.proper_fraction, "FRACTION", "of each kernel set to zero (0.4)")
    ] = 0.4
    # Zero and a value of each sign, up to as many as the converter knows to be shared.
    clusters: Annotated[
        int | None, Option(values.whole(3, 64), "N", "values left in each kernel (16)")
    ] = 16


@dataclass(frozen=True, kw_only=True)
class CompressionRecipe(Compression, Recipe):
    """The stages, and how each is trained.

    A stored run that lacks a field had the default given here. So change what new runs use in
    `distillation_recipe`, and never here.
    """

    # The first runs stored only the length that these came to.
    UNRECORDED: ClassVar[tuple[str, ...]] = ("arch", "crop", "epochs", "max_steps")

    frozen_weights: float = 0.025
    """The first layers, up to this fraction of the kernels' weights, are left as they are."""
    uneven_channels: bool = False
    """Balance the kernels, correct biases, clip rare activations and scale each layer's rate."""
    feature_loss: float = 0.0
    """The weight of the relative squared error in the last layer's input."""

    pad: int = 2
    min_area: float = 0.35
    # Safe even for digits, as the original gives the answers and the labels do not.
    mirror: bool = True
    balanced: bool = True
    batch_size: int = 16
    optimizer: str = "adamw"
    warmup: float = 0.1
