"""An architecture as a record: its blueprint, its stages and its published weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from nin_keras.errors import InputError
from nin_keras.layers.arguments import one_of
from nin_keras.models.backbones.blueprint import Blueprint
from nin_keras.weights.pretrained import Pretrained


class Stage(NamedTuple):
    """A part of a network, after which it can be frozen, tapped or cut."""

    name: str
    layer: str
    """The model's layer that gives its output."""
    stride: int
    cost_share: float = 1.0
    """The fraction of the whole network's multiply-adds spent by its end. Only cuts need it."""


@dataclass(frozen=True)
class Architecture:
    blueprint: type[Blueprint]
    image_size: int
    """The size that it was designed for."""
    stages: tuple[Stage, ...]
    """Shallowest first. If the blueprint has a `last_module`, that names one of them."""
    pretrained: Mapping[str, Pretrained] = field(default_factory=dict)
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """What tells it from others of the same blueprint."""
    least_size: int = 1
    """The trainer enlarges smaller images to this, unless the user gives a size."""
    channels: int = 3
    classes: int = 10
    size_step: int = 1
    """Each side of its input must be a multiple of this."""
    is_transformer: bool = False
    """If so, runs start from its published weights, and it is not compressed or run in integers."""

    def takes(self, argument: str) -> bool:
        shared = ("weights", "labels", "crop_fraction", "stretch")
        own = {each.name for each in fields(self.blueprint)} - set(self.blueprint.fixed)
        return argument in (*shared, *own)

    def side_within(self, most: int) -> int:
        """Returns the longest side up to `most` that it takes, or else its shortest."""
        return max(most // self.size_step, 1) * self.size_step

    def check_size(self, height: int, width: int, argument: str) -> None:
        """Refuses a size that it cannot take. `argument` is how the caller gave it."""
        for side in (height, width):
            if side % self.size_step:
                below = self.side_within(side)
                raise InputError(
                    f"Each side of {self.blueprint.builder}'s `{argument}` must be a multiple of "
                    f"{self.size_step}, and {side} is not. Use {below} or {below + self.size_step}."
                )

    def stages_to(self, last_module: str) -> tuple[Stage, ...]:
        """Returns the stages up to and including that one."""
        names = [stage.name for stage in self.stages]
        return self.stages[: names.index(one_of("last_module", last_module, names)) + 1]

    def draw_up(
        self, shape: Sequence[int | None] | None, classes: int | None, **arguments: Any
    ) -> Blueprint:
        """Returns the blueprint for these arguments. None stands for the architecture's own."""
        if "last_module" in arguments:
            self.stages_to(arguments["last_module"])
        own_shape = (self.image_size, self.image_size, self.channels)
        return self.blueprint(
            input_shape=own_shape if shape is None else tuple(shape),
            classes=self.classes if classes is None else classes,
            **{**self.arguments, **arguments},
        )
