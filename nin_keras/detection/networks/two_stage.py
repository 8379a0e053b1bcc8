"""The detector of stored runs whose `detector` is "fast". It can be run, but not trained."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from nin_keras.detection.networks.detector import STRIDE, USEFUL_STRIDE, Detector
from nin_keras.detection.networks.regions import cell_centres, moved, peaks, pool_regions
from nin_keras.labels import Labels
from nin_keras.layers import MLPConv
from nin_keras.layers.convolution import Conv2D
from nin_keras.models.backbones import ARCHITECTURES, Stage

CHANNELS = 128
UNITS = 256
PROPOSALS = 100
BINS = 5
ANCHOR_CELLS = 4


@keras.saving.register_keras_serializable("nin_keras", "Detector")
class TwoStageDetector(Detector):
    """Proposes regions from one feature map, and then classifies and refines them.

    Stored weights go by the names of its attributes, and checkpoints by their order.
    """

    @classmethod
    def from_run(
        cls, labels: Labels, settings: Mapping[str, Any], arrays: Sequence[np.ndarray]
    ) -> Self:
        """Returns the model that a run's settings describe, with the arrays of a checkpoint."""
        stages = ARCHITECTURES[settings["arch"]].stages
        usual = [stage.name for stage in stages if stage.stride <= USEFUL_STRIDE][-1]
        model = cls(
            labels,
            settings["image_size"],
            arch=settings["arch"],
            last_module=settings["last_module"] or usual,
            width=settings["width"],
            batch_norm=bool(settings["batch_norm"]),
        )
        for variable, array in zip(model.variables, arrays, strict=False):
            variable.assign(array)
        return model

    def add_head(self, tapped: list[Stage], width: float, batch_norm: bool | str) -> None:
        taps = self.backbone.outputs
        channels = max(8, min(round(CHANNELS * width), *(tap.shape[-1] for tap in taps)))
        units = max(8, round(UNITS * width))
        self.gains = self.add_weight((len(taps),), "ones", trainable=False, name="gains")
        self.laterals = [
            Conv2D(channels, 1, use_bias=False, name=f"lateral_{stage.name}") for stage in tapped
        ]
        self.blend = MLPConv((channels,), name="blend")
        self.proposer = MLPConv((channels // 2,), name="proposer")
        self.objectness = Conv2D(1, 1, dtype="float32", name="objectness")
        self.anchor_deltas = Conv2D(4, 1, dtype="float32", name="anchor_deltas")
        self.hidden = [keras.layers.Dense(units, "relu", name=f"hidden{n}") for n in (1, 2)]
        self.region_classes = keras.layers.Dense(len(self.labels) + 1, name="region_classes")
        self.region_deltas = keras.layers.Dense(4, name="region_deltas")

        for lateral, tap in zip(self.laterals, taps, strict=True):
            features = lateral(tap)
        hidden = self.proposer(self.blend(features))
        self.objectness(hidden), self.anchor_deltas(hidden)
        x = keras.KerasTensor((None, None, BINS * BINS * channels))
        for layer in self.hidden:
            x = layer(x)
        self.region_classes(x), self.region_deltas(x)

    def call(self, images: Any) -> tuple[Any, Any]:
        features = self._features(images)
        regions, objectness = self._propose(self.proposer(features))
        x = pool_regions(features, regions, BINS)
        for layer in self.hidden:
            x = layer(x)
        classes = ops.softmax(self.region_classes(x))[..., :-1]
        scores = ops.sqrt(classes * ops.expand_dims(ops.sigmoid(objectness), -1))
        return ops.clip(moved(regions, self.region_deltas(x)), 0, 1), scores

    def _features(self, images: Any) -> Any:
        """Returns one map, at an eighth of the image's size."""
        taps = keras.tree.flatten(self.backbone(images))
        side, total = self.resize_rule.height // STRIDE, None
        for index, (lateral, tap) in enumerate(zip(self.laterals, taps, strict=True)):
            x = lateral(tap) * self.gains.value[index]
            if x.shape[1] != side:
                x = ops.image.resize(x, (side, side))
            total = x if total is None else total + x
        return self.blend(total)

    def _propose(self, hidden: Any) -> tuple[Any, Any]:
        """Returns the likeliest regions, and their logits."""
        side = hidden.shape[1]
        centres, half = cell_centres(side), np.float32(ANCHOR_CELLS / side / 2)
        anchors = np.concatenate([centres - half, centres + half], -1)
        best, cells = peaks(self.objectness(hidden), min(PROPOSALS, len(anchors)))
        deltas = ops.reshape(self.anchor_deltas(hidden), (-1, len(anchors), 4))
        # Gathering first keeps the boxes' arithmetic out of a quantised file's eight bits.
        chosen = ops.take_along_axis(deltas, ops.expand_dims(cells, -1), axis=1)
        chosen = ops.reshape(chosen, (-1, cells.shape[1], 4))
        return ops.clip(moved(ops.take(anchors, cells, axis=0), chosen), 0, 1), best
