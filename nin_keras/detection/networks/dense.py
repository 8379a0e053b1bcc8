"""The default detector: NIN's confidence map for each class, with a box at each cell."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from nin_keras.detection.networks.detector import STRIDE, Detector
from nin_keras.detection.networks.regions import moved
from nin_keras.errors import InputError
from nin_keras.layers import MLPConv
from nin_keras.layers.convolution import Conv2D
from nin_keras.models.backbones import Stage

CHANNELS = 64
ANCHOR_SIDE = 32
"""In pixels of the input. Every cell's box is regressed from a square of this size."""
# Nearly every cell is background, and starting from that keeps the first updates small.
STARTING_SCORE = 0.005


@keras.saving.register_keras_serializable("nin_keras")
class DenseDetector(Detector):
    """Sums the pyramid from the top down, and gives each cell a score for each class and a box."""

    def add_head(self, tapped: list[Stage], width: float, batch_norm: bool | str) -> None:
        taps = self.backbone.outputs
        channels = max(16, round(CHANNELS * width))
        # A pretrained backbone's activations can run into the hundreds.
        normalized: dict[str, Any] = {"batch_norm": batch_norm or True}
        self.laterals = [
            MLPConv((channels,), 1, activation=None, name=f"lateral_{stage.name}", **normalized)
            for stage in tapped
        ]
        self.blends = [
            MLPConv((channels,), name=f"blend_{stage.name}", **normalized) for stage in tapped
        ]
        self.class_tower = MLPConv((channels,), 1, name="class_tower", **normalized)
        self.box_tower = MLPConv((channels,), name="box_tower", **normalized)
        odds = keras.initializers.Constant(math.log(STARTING_SCORE))
        self.class_maps = Conv2D(len(self.labels), 1, bias_initializer=odds, **_last("class_maps"))
        self.box_maps = Conv2D(4, 1, **_last("box_maps"))
        for lateral, blend, tap in zip(self.laterals, self.blends, taps, strict=True):
            features = blend(lateral(tap))
        self.class_maps(self.class_tower(features)), self.box_maps(self.box_tower(features))

    def maps(self, images: Any, training: bool = False) -> tuple[Any, Any]:
        """Returns `[N, cells, classes]` logits, and `[N, cells, 4]` deltas from the `anchors`.

        The deltas are R-CNN's: the centre's shift in x and y, in anchor sides, and then the
        logarithms of the stretches in width and height. The images may be of any size that
        `image_size` could be.
        """
        taps, above = keras.tree.flatten(self.backbone(images, training=training)), None
        for lateral, blend, tap in reversed([*zip(self.laterals, self.blends, taps, strict=True)]):
            x = lateral(tap, training=training)
            if above is not None:
                x = x + ops.image.resize(above, x.shape[1:3], interpolation="nearest")
            above = blend(x, training=training)
        logits = self.class_maps(self.class_tower(above, training=training), training=training)
        deltas = self.box_maps(self.box_tower(above, training=training), training=training)
        cells = math.prod(logits.shape[1:3])
        return ops.reshape(logits, (-1, cells, len(self.labels))), ops.reshape(
            deltas, (-1, cells, 4)
        )

    def call(self, images: Any) -> tuple[Any, Any]:
        logits, deltas = self.maps(images)
        return ops.clip(moved(anchors(*images.shape[1:3]), deltas), 0, 1), ops.sigmoid(logits)

    def start_from(self, other: Detector) -> None:
        """Takes another's backbone, its head if that is of this kind, and any classes in common."""
        ours, theirs = (model._description.arguments for model in (self, other))
        for name in ("arch", "last_module", "width", "batch_norm"):
            if ours[name] != theirs[name] and (ours[name], theirs[name]) != ("synchronized", True):
                raise InputError(
                    f"The detector in `weights` was made with `{name}={theirs[name]}`. Add that."
                )
        if not isinstance(other, DenseDetector):
            self.backbone.set_weights(other.backbone.get_weights())
            return
        for layer, source in zip(self.layers, other.layers, strict=True):
            if layer is not self.class_maps:
                layer.set_weights(source.get_weights())
        weights, learnt = self.class_maps.get_weights(), other.class_maps.get_weights()
        for index, name in enumerate(self.labels.names):
            if name in other.labels.names:
                for array, source in zip(weights, learnt, strict=True):
                    array[..., index] = source[..., other.labels.names.index(name)]
        self.class_maps.set_weights(weights)


def anchors(height: int, width: int) -> np.ndarray:
    """Returns the square round each cell of an image, row by row, as `[cells, 4]` fractions."""
    across, down = (np.arange(STRIDE / 2, side, STRIDE) for side in (width, height))
    centres = np.stack(np.meshgrid(across, down), -1).reshape(-1, 2)
    corners = np.hstack([centres - ANCHOR_SIDE / 2, centres + ANCHOR_SIDE / 2])
    return (corners / (width, height, width, height)).astype(np.float32)


def _last(name: str) -> dict[str, Any]:
    small = keras.initializers.RandomNormal(stddev=0.01)
    return {"name": name, "dtype": "float32", "kernel_initializer": small}
