"""What a trained network sees in each photo, as a vector that the cache keeps."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import keras
import numpy as np
from keras.layers import Rescaling

from nin_keras import Classifier
from nin_keras.data import Split, evaluation_batches
from nin_keras.data.remembered import remembered
from nin_keras.errors import InputError
from nin_keras.models.build import build_classifier
from nin_keras.models.parts import top_features
from nin_keras.models.restore import stored_network
from nin_keras.models.sublayers import all_layers
from nin_keras.resizing import SmoothStretch
from trainers.engine.precision import computing_in, fastest_precision
from trainers.tasks.classification.probe import BATCH_SIZE, run_on_batch
from trainers.tasks.networks import architecture

DTYPE = np.dtype(np.float16)


class Extractor:
    """Gives what a network's last layer receives from each whole photo, at unit length."""

    def __init__(self, name: str, model: Classifier) -> None:
        self.name = name
        self._network = keras.Model(model.inputs[0], top_features(model))
        # One of several labels may show anywhere in a photo, so none of it is cropped away.
        self._rule = SmoothStretch(model.resize_rule.height, model.resize_rule.width)
        layers = [(type(x).__name__, x.compute_dtype) for x in self._network.layers]
        # Weights do not show how the input is scaled.
        scalings = [(x.scale, x.offset) for x in all_layers(model) if isinstance(x, Rescaling)]
        digest = hashlib.sha256(f"{self._rule} {layers} {scalings}".encode())
        for weight in self._network.get_weights():
            digest.update(np.ascontiguousarray(weight).data)
        self.digest = digest.hexdigest()[:32]

    @classmethod
    def pretrained(cls, arch: str, weights: str | None = None) -> "Extractor":
        """Opens a network of the table, with its published weights unless others are given."""
        with computing_in(fastest_precision()):
            return cls(arch, feature_network(arch, weights))

    def batches(self, photos: Split) -> Iterator[np.ndarray]:
        doing = f"Looking with {self.name}"
        for batch in remembered(photos, f"features-{self.digest}", DTYPE, self._compute, doing):
            yield batch.astype(np.float32)

    def _compute(self, photos: Split) -> Iterator[np.ndarray]:
        for images, _ in evaluation_batches(photos, self._rule, BATCH_SIZE):
            if not np.isfinite(found := run_on_batch(self._network, images)).all():
                raise InputError(f"The features of {self.name} are not finite. Use other weights.")
            yield unit(found)


@dataclass(frozen=True)
class Features:
    """The features of one or more networks, side by side and at unit length."""

    extractors: Sequence[Extractor]

    @property
    def name(self) -> str:
        return " and ".join(each.name for each in self.extractors)

    def batches(self, photos: Split) -> Iterator[np.ndarray]:
        for parts in zip(*(each.batches(photos) for each in self.extractors), strict=True):
            yield unit(np.hstack(parts))

    def __call__(self, photos: Split) -> np.ndarray:
        return np.concatenate(list(self.batches(photos)))


def feature_network(arch: str, weights: str | None, most_side: int | None = None) -> Classifier:
    """Builds a network for its features. One from a file keeps its size, which it may need."""
    network, stored = architecture(arch), stored_network(weights) if weights else None
    layout = stored.layout if stored and stored.arch == arch else {}
    side = network.side_within(most_side) if most_side and not stored else None
    shape = (side, side, 3) if side else None
    weights = weights or next(iter(network.pretrained))
    # The last layer is not used, and naming its size lets the weights lack one.
    return build_classifier(network, weights=weights, classes=2, input_shape=shape, **layout)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
