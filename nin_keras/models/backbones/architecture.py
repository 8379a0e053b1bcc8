"""An architecture as a record, which turns a builder's arguments into a `Classifier`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

import keras

import nin_keras.layers
from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.layers import GlobalContrastNormalization, LocalContrastNormalization, ZCAWhitening
from nin_keras.layers.arguments import one_of
from nin_keras.layers.composite import LayerSet, keras_class
from nin_keras.models.backbones.blueprint import Blueprint
from nin_keras.models.classifier import Classifier, as_labels
from nin_keras.models.restore import is_cut, open_weights, restore
from nin_keras.models.unknown import unknown_layer, with_unknown
from nin_keras.weights.pretrained import Pretrained
from nin_keras.weights.stored import PIXEL_SCALE, UNKNOWN_NAME

CIFAR_NORM = 55.0
CIFAR_VALUES = 32 * 32 * 3


class Stage(NamedTuple):
    """A part of a network, after which it can be frozen, tapped or cut."""

    name: str
    layer: str
    """The model's layer that gives its output."""
    stride: int
    cost_share: float = 1.0
    """The fraction of the whole network's multiply-adds spent by its end. Only cuts need it."""


@dataclass(frozen=True)
class Architecture:
    blueprint: type[Blueprint]
    image_size: int
    """The size that it was designed for."""
    stages: tuple[Stage, ...]
    """Shallowest first. If the blueprint has a `last_module`, that names one of them."""
    pretrained: Mapping[str, Pretrained] = field(default_factory=dict)
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """What tells it from others of the same blueprint."""
    least_size: int = 1
    """The trainer enlarges smaller images to this, unless the user gives a size."""
    channels: int = 3
    classes: int = 10

    def takes(self, argument: str) -> bool:
        shared = ("weights", "labels", "crop_fraction", "stretch")
        return argument in (*shared, *(each.name for each in fields(self.blueprint)))

    def stages_to(self, last_module: str) -> tuple[Stage, ...]:
        """The stages up to and including that one."""
        names = [stage.name for stage in self.stages]
        return self.stages[: names.index(one_of("last_module", last_module, names)) + 1]

    def build(
        self,
        *,
        weights: str | Path | None = None,
        input_shape: Sequence[int | None] | None = None,
        classes: int | None = None,
        labels: Labels | Sequence[str] | None = None,
        crop_fraction: float | None = None,
        stretch: bool | None = None,
        **arguments: Any,
    ) -> Classifier:
        if "last_module" in arguments:
            self.stages_to(arguments["last_module"])
        given = as_labels(labels)
        labels, has_unknown = given and given.known(), bool(given and given.has_unknown)
        if labels is not None:
            if classes not in (None, len(labels)):
                raise InputError(f"Received classes={classes} and {len(labels)} labels.")
            classes = len(labels)

        def draw_up(shape: Sequence[int | None] | None, stored_classes: int | None) -> Blueprint:
            shape = shape or (self.image_size, self.image_size, self.channels)
            return self.blueprint(
                input_shape=tuple(shape if input_shape is None else input_shape),
                classes=(stored_classes or self.classes) if classes is None else classes,
                **{**self.arguments, **arguments},
            )

        # This comes first so that a wrong argument is refused before any download.
        blueprint = draw_up(None, None)
        if weights is None:
            crop_fraction = 1.0 if crop_fraction is None else crop_fraction
            model = _assemble(blueprint, labels, crop_fraction, bool(stretch))
            return with_unknown(model) if has_unknown and blueprint.include_top else model

        stored = open_weights(weights, self, blueprint)
        blueprint = draw_up(stored.input_shape, stored.classes)
        if stretch is None:
            stretch = stored.stretch and crop_fraction is None
        if crop_fraction is None:
            crop_fraction = 1.0 if stretch else stored.crop_fraction
        model = _assemble(blueprint, labels, crop_fraction, stretch)
        known = stored.labels and stored.labels.known()
        other_labels = labels and known and labels.ids not in (known.ids, known.names)
        same_classes = blueprint.classes == stored.classes and not other_labels
        model.has_new_top = not restore(model, stored, same_classes)
        if not model.has_new_top:
            model._describe(labels=labels or known)
        elif blueprint.include_top and classes is None and not is_cut(model, stored):
            raise InputError(
                f"{stored.path} has no top that fits this network's, which would give random "
                "answers. Use the file's own `head` and input size, or give `classes` to train a "
                "new top."
            )
        fitted = None if model.has_new_top else stored.layers.get(UNKNOWN_NAME)
        if blueprint.include_top and (has_unknown or (fitted and classes is None)):
            model = with_unknown(model)
            if fitted:
                unknown_layer(model).set_weights(fitted)
        return model


def _assemble(
    blueprint: Blueprint, labels: Labels | None, crop_fraction: float, stretch: bool
) -> Classifier:
    images = keras.Input(blueprint.input_shape, dtype="float32", name="image")
    x = blueprint.wire(LayerSet(_make_layer), _normalize(blueprint, images))
    if blueprint.include_top and blueprint.classifier_activation == "softmax":
        x = keras.layers.Activation("softmax", dtype="float32", name="probabilities")(x)
    model = Classifier(
        images,
        x,
        name=blueprint.builder.lower(),
        labels=labels if blueprint.include_top else None,
        crop_fraction=crop_fraction,
        stretch=stretch,
    )
    model._describe(builder=blueprint.builder, arguments=asdict(blueprint))
    return model


def _make_layer(kind: str, *args: Any, **kwargs: Any) -> keras.layers.Layer:
    return (getattr(nin_keras.layers, kind, None) or keras_class(kind))(*args, **kwargs)


def _normalize(blueprint: Blueprint, x: Any) -> Any:
    """From pixels in 0–255 to about zero mean and unit variance. The last layer is "normalized"."""
    last: dict[str, Any] = {"dtype": "float32", "name": "normalized"}
    if blueprint.normalization is None:
        means = blueprint.pixel_mean if x.shape[-1] == 3 else blueprint.pixel_mean[1:2]
        offset = [-mean * PIXEL_SCALE for mean in means]
        return keras.layers.Rescaling(PIXEL_SCALE, offset, **last)(x)
    blueprint.require_fixed_size("Contrast normalisation")
    # The paper's norm at its image size, and the same variance at any other.
    norm = CIFAR_NORM * math.sqrt(math.prod(blueprint.input_shape) / CIFAR_VALUES)
    if blueprint.normalization == "gcn":
        return GlobalContrastNormalization(norm, **last)(x)
    x = GlobalContrastNormalization(norm, dtype="float32", name="contrast")(x)
    second = {"gcn_zca": ZCAWhitening, "gcn_lcn": LocalContrastNormalization}
    return second[blueprint.normalization](**last)(x)
