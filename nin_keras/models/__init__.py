"""The papers' networks, and tools for any classifier."""

from nin_keras.models.builders import NIN, DINOv2, GoogLeNet, MaxoutNetwork, MobileNetV4, PlainCNN
from nin_keras.models.class_maps import with_class_maps
from nin_keras.models.classifier import Classifier
from nin_keras.models.costs import cost_table
from nin_keras.models.load_classifier import load_classifier
from nin_keras.models.precision import as_float32
from nin_keras.models.sublayers import freeze_batch_norm

__all__ = [
    "NIN",
    "Classifier",
    "DINOv2",
    "GoogLeNet",
    "MaxoutNetwork",
    "MobileNetV4",
    "PlainCNN",
    "as_float32",
    "cost_table",
    "freeze_batch_norm",
    "load_classifier",
    "with_class_maps",
]
