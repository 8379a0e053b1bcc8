from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nin_keras.weights.download import fetch
from nin_keras.weights.stored import StoredWeights


@dataclass(frozen=True, kw_only=True)
class Pretrained:
    """Published weights. A local file with the same suffix as `source` is read the same way."""

    source: str
    sha1: str
    reader: Callable[[Path], StoredWeights]
    """Gives the arrays under our layers' names, for input that `PIXEL_SCALE` has scaled."""
    crop_fraction: float
    licence: str
    layout: Mapping[str, Any]
    """The builder's arguments that the weights need."""

    def path(self) -> Path:
        return fetch(self.source, self.sha1)

    def read(self, path: Path | None = None) -> StoredWeights:
        return replace(self.reader(path or self.path()), crop_fraction=self.crop_fraction)
