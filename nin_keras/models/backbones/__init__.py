"""One file for each family of networks, and the one table of them."""

from nin_keras.models.backbones.architecture import Architecture, Stage
from nin_keras.models.backbones.table import ARCHITECTURES

__all__ = ["ARCHITECTURES", "Architecture", "Stage"]
