from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nin_keras.weights.download import HubFile, WebFile
from nin_keras.weights.stored import StoredWeights


@dataclass(frozen=True, kw_only=True)
class Pretrained:
    """Published weights. A local file in the same format is read the same way."""

    file: HubFile | WebFile
    reader: Callable[[Path], StoredWeights]
    """Gives the arrays under our layers' names, for input that `PIXEL_SCALE` has scaled."""
    crop_fraction: float
    licence: str
    layout: Mapping[str, Any]
    """The builder's arguments that the weights need."""
    gentle_rate: float = 1.0
    """Multiplies the learning rate of a fine-tune that freezes the batch normalisation."""
    detector_recipe: Mapping[str, Any] = field(default_factory=dict)
    """The fields of the default recipe to replace, for a detector that starts from them."""

    @property
    def suffix(self) -> str:
        return Path(self.file.name).suffix

    def path(self) -> Path:
        return self.file.fetch()
