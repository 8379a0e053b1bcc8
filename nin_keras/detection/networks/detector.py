"""What the detectors that run a network once have in common."""

from pathlib import Path
from typing import Any, Self

import keras

from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.layers.arguments import one_of
from nin_keras.models.backbones import ARCHITECTURES, Stage
from nin_keras.models.build import build_classifier
from nin_keras.models.description import DETECTION, Description
from nin_keras.models.parts import wiring_of
from nin_keras.resizing import SmoothStretch, height_and_width

STRIDE = 8
"""Of the feature map on which objects are found."""
USEFUL_STRIDE = 16
COARSEST_STRIDE = 32
LARGEST_SIDE = 1536


class Detector(keras.Model):
    """Finds objects in a backbone's pyramid. A subclass adds the head.

    It takes RGB in 0–255, stretched to `image_size`. It gives `[N, regions, 4]` boxes and
    `[N, regions, classes]` scores, before non-maximum suppression.

    Args:
        image_size: A side, or "WIDTHxHEIGHT".
    """

    task = DETECTION

    def __init__(
        self,
        labels: Labels,
        image_size: int | str,
        *,
        arch: str = "googlenet",
        last_module: str | None = None,
        width: float = 1.0,
        batch_norm: bool | str = False,
        weights: str | Path | None = None,
        name: str = "detector",
    ) -> None:
        sides = height_and_width(image_size)
        if any(side % COARSEST_STRIDE or side > LARGEST_SIDE for side in sides):
            raise InputError(
                f"Each side of the detector's `image_size` must be a multiple of "
                f"{COARSEST_STRIDE}, up to {LARGEST_SIDE}. Received {image_size}."
            )
        super().__init__(name=name, autocast=False)
        tapped = tapped_stages(arch, last_module)
        layout = {"last_module": tapped[-1].name, "width": width, "batch_norm": batch_norm}
        arguments = layout | {"image_size": image_size, "arch": arch}
        self._description = Description(labels, arguments=arguments)
        self.resize_rule = SmoothStretch(*sides)
        self.min_score: float | None = None
        """The threshold that gave the best F1 on the validation photos, if that is known."""
        family = ARCHITECTURES[arch]
        taken: dict[str, Any] = {key: value for key, value in layout.items() if family.takes(key)}
        # Of any size, since training shows it crops.
        network = build_classifier(
            family, include_top=False, input_shape=(None, None, 3), weights=weights, **taken
        )
        pyramid = wiring_of(network).pyramid
        taps = [pyramid[stage.stride] for stage in tapped]
        self.backbone = keras.Model(network.input, taps, name="backbone")
        self.add_head(tapped, width, batch_norm)
        self.build((None, *sides, 3))

    @property
    def labels(self) -> Labels:
        assert self._description.labels
        return self._description.labels

    def add_head(self, tapped: list[Stage], width: float, batch_norm: bool | str) -> None:
        """Makes and builds the layers that follow the backbone."""
        raise NotImplementedError

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        """Does nothing, since every part is built when it is made."""

    def get_config(self) -> dict[str, Any]:
        description = self._description.to_json(self.task)
        return {"name": self.name, "description": description, "min_score": self.min_score}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        known = Description.from_json(config["description"])
        assert known.labels
        model = cls(known.labels, **known.arguments, weights=None, name=config["name"])
        model.min_score = config.get("min_score")
        return model


def tapped_stages(arch: str, last_module: str | None = None) -> list[Stage]:
    """Returns the last stage at each stride from 8 to 32, as far as `last_module`."""
    family = ARCHITECTURES[one_of("arch", arch, ARCHITECTURES)]
    stages = family.stages_to(last_module) if last_module else family.stages
    tapped = {each.stride: each for each in stages if STRIDE <= each.stride <= COARSEST_STRIDE}
    if (STRIDE if last_module else USEFUL_STRIDE) not in tapped:
        strides = ", ".join(f"{stage.name}: {stage.stride}" for stage in family.stages)
        suitable = [
            name
            for name, other in ARCHITECTURES.items()
            if any(stage.stride == USEFUL_STRIDE for stage in other.stages)
        ]
        raise InputError(
            f"A detector's backbone must reach a stride of {USEFUL_STRIDE}, or of {STRIDE} at its "
            f"`last_module`. The strides of `arch={arch}` are {strides}. "
            f"These suit it: {', '.join(suitable)}."
        )
    return list(tapped.values())
