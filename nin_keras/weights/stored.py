from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nin_keras.errors import InputError
from nin_keras.labels import Labels

# The means are BVLC's, in RGB order. Every network has this scale: as a power of two, it folds into
# a pretrained first kernel exactly.
PIXEL_MEAN = (123.0, 117.0, 104.0)
PIXEL_SCALE = 1 / 64
# The layer that gives the logits: a dense one, or the convolution that makes class maps.
TOP_NAMES = ("classifier", "head_classifier")
UNKNOWN_NAME = "unknown_class"


@dataclass(frozen=True)
class StoredWeights:
    """A file's arrays by layer name, in Keras's layout, and what else the file says."""

    path: Path
    layers: dict[str, list[np.ndarray]]
    labels: Labels | None = None
    crop_fraction: float = 1.0
    input_shape: tuple[int | None, ...] | None = None
    file_names: dict[str, str] = field(default_factory=dict)
    """What the file calls a layer, where that differs."""
    is_unknown_network: bool = False
    """Whether the file names none of our architectures, as a user's own model does not."""
    stretch: bool = False

    @property
    def classes(self) -> int | None:
        return next((self.layers[name][-1].size for name in TOP_NAMES if name in self.layers), None)

    def shapes(self, name: str) -> list[tuple[int, ...]]:
        return [array.shape for array in self.layers.get(name, [])]

    def check(self, name: str, shapes: list[tuple[int, ...]]) -> None:
        if self.shapes(name) != shapes and self.is_unknown_network:
            raise InputError(
                f"{self.path} holds another network, and `weights` is for nin-keras's own "
                "architectures. To use that network, give its .keras file as `model`."
            )
        if self.shapes(name) != shapes:
            raise InputError(
                f"{self.path} does not fit this network: the layer "
                f"'{self.file_names.get(name, name)}' needs weights of shapes {shapes}, and the "
                f"file has {self.shapes(name) or 'none'}. Use the architecture and options that "
                "the file was made with."
            )
