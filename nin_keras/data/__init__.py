"""From a user's files to batches. This package needs TensorFlow, whatever Keras's back end."""

from nin_keras.data.dataset import Dataset, Split
from nin_keras.data.images.photos import read_image
from nin_keras.data.load_dataset import load_dataset
from nin_keras.data.pipeline.augmentation import Augmentation
from nin_keras.data.pipeline.batches import evaluation_batches, training_batches

__all__ = [
    "Augmentation",
    "Dataset",
    "Split",
    "evaluation_batches",
    "load_dataset",
    "read_image",
    "training_batches",
]
