"""The two detectors' Keras models."""

import math
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from nin_keras.detection.regions import cell_centres, moved, peaks, pool_regions
from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.layers import MLPConv
from nin_keras.layers.arguments import one_of
from nin_keras.layers.convolution import Conv2D
from nin_keras.models import Classifier
from nin_keras.models.backbones import ARCHITECTURES, Stage
from nin_keras.models.build import build_classifier
from nin_keras.models.description import DETECTION, Description
from nin_keras.models.parts import wiring_of

STRIDE = 8
CUT_STRIDE = 16
COARSEST_STRIDE = 32
LARGEST_SIZE = 1536
CHANNELS = 128
UNITS = 256
PROPOSALS = 100
BINS = 5
ANCHOR_CELLS = 4
# Nearly every cell is background, and starting from that keeps the first updates small.
STARTING_OBJECTNESS = 0.02


@keras.saving.register_keras_serializable("nin_keras")
class Detector(keras.Model):
    """Runs a backbone once, proposes regions from its features, and classifies and refines them.

    It takes RGB in 0–255, stretched to a square. It gives `[N, regions, 4]` boxes and
    `[N, regions, classes]` scores, before non-maximum suppression.
    """

    task = DETECTION

    def __init__(
        self,
        labels: Labels,
        image_size: int,
        *,
        arch: str = "googlenet",
        last_module: str | None = None,
        width: float = 1.0,
        batch_norm: bool | str = False,
        weights: str | Path | None = None,
        name: str = "detector",
    ) -> None:
        if image_size % COARSEST_STRIDE or image_size > LARGEST_SIZE:
            raise InputError(
                f"The detector's `image_size` must be a multiple of {COARSEST_STRIDE}, up to "
                f"{LARGEST_SIZE}. Received {image_size}."
            )
        super().__init__(name=name, autocast=False)
        tapped = tapped_stages(arch, last_module)
        layout = {"last_module": tapped[-1].name, "width": width, "batch_norm": batch_norm}
        arguments = layout | {"image_size": image_size, "arch": arch}
        self._description = Description(labels, arguments=arguments)
        self.image_size = image_size
        self._has_trained_gains = False
        shape, family = (image_size, image_size, 3), ARCHITECTURES[arch]
        taken: dict[str, Any] = {key: value for key, value in layout.items() if family.takes(key)}
        network = build_classifier(
            family, include_top=False, input_shape=shape, weights=weights, **taken
        )
        pyramid = wiring_of(network).pyramid
        taps = [pyramid[stage.stride] for stage in tapped]
        self.backbone = keras.Model(network.input, taps, name="backbone")

        # A head wider than a small backbone would take most of the time.
        channels = max(8, min(round(CHANNELS * width), *(tap.shape[-1] for tap in taps)))
        units = max(8, round(UNITS * width))
        self.gains = self.add_weight((len(taps),), "ones", trainable=False, name="gains")
        self.laterals = [
            Conv2D(channels, 1, use_bias=False, name=f"lateral_{stage.name}") for stage in tapped
        ]
        self.blend = MLPConv((channels,), name="blend")
        self.proposer = MLPConv((channels // 2,), name="proposer")
        odds = keras.initializers.Constant(math.log(STARTING_OBJECTNESS))
        self.objectness = Conv2D(1, 1, bias_initializer=odds, **_last("objectness"))
        self.anchor_deltas = Conv2D(4, 1, **_last("anchor_deltas"))
        self.hidden = [
            keras.layers.Dense(units, "relu", kernel_initializer="he_normal", name=f"hidden{n}")
            for n in (1, 2)
        ]
        self.region_classes = keras.layers.Dense(len(labels) + 1, **_last("region_classes"))
        self.region_deltas = keras.layers.Dense(4, **_last("region_deltas"))
        self.build((None, *shape))

    @property
    def labels(self) -> Labels:
        assert self._description.labels
        return self._description.labels

    @property
    def anchors(self) -> np.ndarray:
        """The box from which each cell's proposal is regressed."""
        side = self.image_size // STRIDE
        centres, half = cell_centres(side), np.float32(ANCHOR_CELLS / side / 2)
        return np.concatenate([centres - half, centres + half], -1)

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        for lateral, tap in zip(self.laterals, self.backbone.outputs, strict=True):
            features = lateral(tap)
        hidden = self.proposer(self.blend(features))
        self.objectness(hidden), self.anchor_deltas(hidden)
        x = keras.KerasTensor((None, None, BINS * BINS * features.shape[-1]))
        for layer in self.hidden:
            x = layer(x)
        self.region_classes(x), self.region_deltas(x)

    def start_from(self, other: "Detector") -> None:
        """Takes all of another's weights, but for its classifier if that has other classes."""
        ours, theirs = (model._description.arguments for model in (self, other))
        for name in ("arch", "last_module", "width", "batch_norm"):
            if ours[name] != theirs[name] and (ours[name], theirs[name]) != ("synchronized", True):
                raise InputError(
                    f"The detector in `weights` was made with `{name}={theirs[name]}`. Add that."
                )
        self.gains.assign(other.gains.numpy())
        self._has_trained_gains = True
        for layer, source in zip(self.layers, other.layers, strict=True):
            if layer is not self.region_classes or self.labels.names == other.labels.names:
                layer.set_weights(source.get_weights())

    def adapt(self, images: np.ndarray) -> None:
        """Gives each tap unit power on these images, unless the gains are a trained detector's.

        A pretrained backbone's activations can run into the hundreds.
        """
        if self._has_trained_gains:
            return
        taps = keras.tree.flatten(self.backbone(images.astype(np.float32), training=True))
        powers = [float(ops.mean(ops.square(ops.cast(tap, "float32")))) for tap in taps]
        self.gains.assign([1 / math.sqrt(power * len(taps)) if power else 1 for power in powers])

    def features(self, images: Any, training: bool = False) -> Any:
        """One map, at an eighth of the image's size."""
        taps = keras.tree.flatten(self.backbone(images, training=training))
        side, total = self.image_size // STRIDE, None
        for index, (lateral, tap) in enumerate(zip(self.laterals, taps, strict=True)):
            x = ops.cast(lateral(tap, training=training), "float32")
            x = x * ops.cast(self.gains.value[index], "float32")
            if x.shape[1] != side:
                x = ops.image.resize(x, (side, side))
            total = x if total is None else total + x
        return self.blend(total, training=training)

    def scan(self, features: Any) -> tuple[Any, Any]:
        """Each cell's logit of being an object's centre, and the deltas from its anchor."""
        hidden = self.proposer(features)
        deltas = ops.reshape(self.anchor_deltas(hidden), (-1, len(self.anchors), 4))
        return self.objectness(hidden), deltas

    def propose(self, logits: Any, deltas: Any) -> tuple[Any, Any]:
        """The likeliest regions, and their logits."""
        best, cells = peaks(logits, min(PROPOSALS, len(self.anchors)))
        # Gathering first keeps the boxes' arithmetic out of a quantised file's eight bits.
        chosen = ops.take_along_axis(deltas, ops.expand_dims(cells, -1), axis=1)
        chosen = ops.reshape(chosen, (-1, cells.shape[1], 4))
        return ops.clip(moved(ops.take(self.anchors, cells, axis=0), chosen), 0, 1), best

    def classify(self, features: Any, regions: Any) -> tuple[Any, Any]:
        """Each region's logits, with the background's last, and its refined box."""
        x = pool_regions(features, regions, BINS)
        for layer in self.hidden:
            x = layer(x)
        return self.region_classes(x), moved(regions, self.region_deltas(x))

    def call(self, images: Any) -> tuple[Any, Any]:
        features = self.features(images)
        regions, objectness = self.propose(*self.scan(features))
        logits, boxes = self.classify(features, regions)
        both = ops.softmax(logits)[..., :-1] * ops.expand_dims(ops.sigmoid(objectness), -1)
        return ops.clip(boxes, 0, 1), ops.sqrt(both)

    def load_own_variables(self, store: Any) -> None:
        super().load_own_variables(store)
        self._has_trained_gains = True

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "description": self._description.to_json(self.task)}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        known = Description.from_json(config["description"])
        assert known.labels
        return cls(known.labels, **known.arguments, weights=None, name=config["name"])


@keras.saving.register_keras_serializable("nin_keras")
class RegionClassifier(Classifier):
    """R-CNN's network: a classifier of warped regions, whose last class is the background."""

    task = DETECTION

    @staticmethod
    def with_background(labels: Labels) -> Labels:
        return Labels((*labels.ids, ""), (*labels.names, "background"))

    @classmethod
    def of(cls, classifier: Classifier) -> Self:
        model = cls(classifier.inputs, classifier.outputs, classifier.name)
        model._description = classifier._description
        model.has_new_top = classifier.has_new_top
        return model

    @property
    def object_labels(self) -> Labels:
        return Labels(self.labels.ids[:-1], self.labels.names[:-1])


def tapped_stages(arch: str, last_module: str | None = None) -> list[Stage]:
    """The last stage at each stride from 8 on. By default the backbone ends at stride 16."""
    family = ARCHITECTURES[one_of("arch", arch, ARCHITECTURES)]
    if last_module is None:
        stages = [stage for stage in family.stages if stage.stride <= CUT_STRIDE]
    else:
        stages = list(family.stages_to(last_module))
    needed = CUT_STRIDE if last_module is None else STRIDE
    if not stages or stages[-1].stride < needed:
        strides = ", ".join(f"{stage.name}: {stage.stride}" for stage in family.stages)
        suitable = [
            name
            for name, other in ARCHITECTURES.items()
            if any(stage.stride == CUT_STRIDE for stage in other.stages)
        ]
        raise InputError(
            f"A detector's backbone must end at a stride of {CUT_STRIDE}, or at a `last_module` "
            f"of {STRIDE} or more. The strides of `arch={arch}` are {strides}. "
            f"These suit it: {', '.join(suitable)}."
        )
    return list({stage.stride: stage for stage in stages if stage.stride >= STRIDE}.values())


def _last(name: str) -> dict[str, Any]:
    small = keras.initializers.RandomNormal(stddev=0.01)
    return {"name": name, "dtype": "float32", "kernel_initializer": small}
