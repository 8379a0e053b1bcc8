"""From a recipe to its network, and from a network's file back to a recipe's fields."""

from typing import Any

from nin_keras import Classifier
from nin_keras.labels import Labels
from nin_keras.models.pretrained import description_of
from trainers.recipes.architectures import ARCHITECTURES
from trainers.recipes.recipe import Recipe

STORED_FIELDS = ("batch_norm", "width", "head", "normalization", "last_module")


def build_network(
    recipe: Recipe, labels: Labels, weights: str | None, **arguments: Any
) -> Classifier:
    """The network that a recipe describes, under the current strategy and precision."""
    only_googlenet = {"aux_heads": recipe.aux_heads, "last_module": recipe.last_module}
    return ARCHITECTURES[recipe.arch].build(
        labels=labels,
        weights=weights,
        input_shape=(recipe.image_size, recipe.image_size, 3),
        crop_fraction=recipe.crop_fraction,
        batch_norm=recipe.batch_norm,
        dropout=recipe.dropout,
        width=recipe.width,
        head=recipe.head,
        initializer=recipe.initializer,
        normalization=recipe.normalization,
        **{name: value for name, value in only_googlenet.items() if value} | arguments,
    )


def fields_of(weights: str) -> dict[str, Any]:
    """The fields of a recipe that build the network in a weights file, if it records one."""
    known = description_of(weights)
    arguments = known.arguments
    for name, network in ARCHITECTURES.items():
        if network.builder == known.builder and network.arguments.items() <= arguments.items():
            height, width, _ = arguments["input_shape"]
            fields = {field: arguments.get(field) for field in STORED_FIELDS}
            fields |= {"arch": name, "image_size": height if height == width else None}
            return {field: value for field, value in fields.items() if value is not None}
    return {}
