"""What every reader of weights gives."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

# The means are BVLC's, in RGB order. Every network has this scale: as a power of two, it folds into
# a pretrained first kernel exactly.
PIXEL_MEAN = (123.0, 117.0, 104.0)
PIXEL_SCALE = 1 / 64


@dataclass(frozen=True)
class StoredWeights:
    """A file's arrays by layer name, in Keras's layout."""

    path: Path
    layers: dict[str, list[np.ndarray]]
    file_names: dict[str, str] = field(default_factory=dict)
    """What the file calls a layer, where that differs."""
