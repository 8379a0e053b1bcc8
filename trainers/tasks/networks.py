"""From a recipe to its network, by way of the table of architectures."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import keras

from nin_keras import Classifier
from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.models.backbones import ARCHITECTURES, Architecture, Stage
from nin_keras.models.build import build_classifier
from nin_keras.models.restore import stored_network
from nin_keras.resizing import height_and_width
from trainers.options.recipe import NETWORK_FIELDS, Recipe
from trainers.tasks.identity_start import start_at_identity


def architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise InputError(f"`arch={name}` is not one of {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[name]


def check_network(recipe: Recipe, overrides: Mapping[str, Any]) -> Recipe:
    """Refuses an option that the architecture lacks, and fits the defaults to it."""
    network = architecture(recipe.arch)
    lacking = [name for name in NETWORK_FIELDS if not network.takes(name)]
    for name in filter(overrides.get, lacking):
        suited = " or ".join(f"`arch={k}`" for k, each in ARCHITECTURES.items() if each.takes(name))
        raise InputError(f"`{name}` is for {suited}, not {recipe.arch}. Drop it.")
    if recipe.image_size:
        network.check_size(*height_and_width(recipe.image_size), "image_size")
    if network.blueprint.batch_norm and "batch_norm" not in overrides:
        recipe = replace(recipe, batch_norm=True)
    return replace(recipe, **{name: getattr(Recipe, name) for name in lacking})


def build_network(recipe: Recipe, labels: Labels, weights: str | None, **more: Any) -> Classifier:
    """Returns the network that a recipe describes, under the current strategy and precision."""
    network, stored = architecture(recipe.arch), stored_network(weights) if weights else None
    # Such as GoogLeNet's `naive`, which no recipe has.
    layout = stored.layout if stored and stored.arch == recipe.arch else {}
    arguments = {name: value for name, value in layout.items() if name not in NETWORK_FIELDS}
    for name in filter(network.takes, NETWORK_FIELDS):
        if getattr(recipe, name) is not None:
            arguments[name] = getattr(recipe, name)
    assert recipe.image_size
    model = build_classifier(
        network,
        labels=labels,
        weights=weights,
        input_shape=(*height_and_width(recipe.image_size), 3),
        crop_fraction=recipe.crop_fraction,
        stretch=recipe.stretch,
        **arguments | more,
    )
    if recipe.identity_start and not weights:
        start_at_identity(model)
    return model


def freeze_through(model: keras.Model, stages: Sequence[Stage], last: str | None) -> str | None:
    """Freezes the layers up to the end of the stage `last`, and names the last of them."""
    if last is None or last.lower() == "none":
        return None
    names = [layer.name for layer in model.layers]
    ends = {stage.name: names.index(stage.layer) for stage in stages if stage.layer in names}
    if last not in ends:
        raise InputError(f"`frozen_stage={last}` is not none or one of {', '.join(ends)}.")
    for layer in model.layers[: ends[last] + 1]:
        layer.trainable = False
    return names[ends[last]]
