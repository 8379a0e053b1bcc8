"""Network In Network and GoogLeNet for Keras 3."""

from nin_keras import layers, models
from nin_keras.detection import networks as _detectors  # noqa: F401 (so that Keras can load them)
from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.models import NIN, Classifier, GoogLeNet, MaxoutNetwork, MobileNetV4, PlainCNN

__version__ = "0.1.0"
__all__ = [
    "NIN",
    "Classifier",
    "GoogLeNet",
    "InputError",
    "Labels",
    "MaxoutNetwork",
    "MobileNetV4",
    "PlainCNN",
    "layers",
    "models",
]
