"""One file for each family of networks, and the one table of them."""

from nin_keras.models.backbones.architecture import Architecture, Stage
from nin_keras.models.backbones.table import (
    ARCHITECTURES,
    StoredNetwork,
    rebuilt,
    stored_network,
)

__all__ = ["ARCHITECTURES", "Architecture", "Stage", "StoredNetwork", "rebuilt", "stored_network"]
