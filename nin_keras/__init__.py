"""Network In Network and GoogLeNet for Keras 3."""

from nin_keras.errors import InputError
from nin_keras.labels import Labels

__version__ = "0.1.0"
__all__ = [
    "NIN",
    "Classifier",
    "DINOv2",
    "GoogLeNet",
    "InputError",
    "Labels",
    "MaxoutNetwork",
    "MobileNetV4",
    "PlainCNN",
    "layers",
    "models",
]

try:
    import keras  # noqa: F401
except ModuleNotFoundError as error:
    # A device that only runs TFLite files has neither Keras nor a back end for it.
    _missing = error

    def __getattr__(name: str) -> object:
        raise _missing if name in __all__ else AttributeError(f"nin_keras has no {name!r}")

else:
    from nin_keras import layers, models
    from nin_keras.detection import networks as _detectors  # noqa: F401 (Keras can then load them)
    from nin_keras.models import (
        NIN,
        Classifier,
        DINOv2,
        GoogLeNet,
        MaxoutNetwork,
        MobileNetV4,
        PlainCNN,
    )
