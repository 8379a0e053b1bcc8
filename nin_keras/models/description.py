"""What a model knows about itself, and how that is stored."""

from dataclasses import dataclass, field
from typing import Any, Self

from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.layers.arguments import with_sequences_as

FORMAT_VERSION = 4
CLASSIFICATION, DETECTION = "classification", "detection"


@dataclass(frozen=True)
class Description:
    """An object of its own, because Keras wraps and searches a model's lists and dicts."""

    labels: Labels | None = None
    crop_fraction: float = 1.0
    builder: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    stretch: bool = False

    @property
    def multi_label(self) -> bool:
        is_marked = bool(self.labels and self.labels.multi_label)
        return is_marked or self.arguments.get("classifier_activation") == "sigmoid"

    @property
    def version(self) -> int:
        """The lowest format that can hold it, so that earlier releases open all that they can."""
        if self.multi_label:
            return 4
        if self.stretch:
            return 3
        return 2 if self.labels and self.labels.has_unknown else 1

    def to_json(self, task: str) -> dict[str, Any]:
        return {
            "version": self.version,
            "task": task,
            "labels": self.labels and self.labels.to_json(),
            "crop_fraction": self.crop_fraction,
            **({"stretch": True} if self.stretch else {}),
            "builder": self.builder,
            "arguments": with_sequences_as(list, self.arguments),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        if stored["version"] > FORMAT_VERSION:
            raise InputError(
                f"The model is in format {stored['version']} and this nin-keras reads up to "
                f"{FORMAT_VERSION}, so upgrade nin-keras."
            )
        labels = stored["labels"] and Labels(**stored["labels"])
        arguments = with_sequences_as(tuple, stored["arguments"])
        stretch = stored.get("stretch", False)
        return cls(labels, stored["crop_fraction"], stored["builder"], arguments, stretch)
