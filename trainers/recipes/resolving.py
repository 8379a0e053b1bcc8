"""Settles a run's recipe from the flags, the data and the devices."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from nin_keras.errors import InputError
from trainers.recipes import defaults
from trainers.recipes.architectures import ARCHITECTURES, GOOGLENET_COST_SHARES
from trainers.recipes.papers import PAPER_RECIPES
from trainers.recipes.recipe import Recipe
from trainers.runs.options import TrainingOptions

LARGEST_SMALL_IMAGE = 64


def resolve_recipe(
    options: TrainingOptions, *, images: int, native_size: tuple[int, int] | None, replicas: int
) -> Recipe:
    """The named or default recipe, with the user's overrides applied and its image size filled in.

    Args:
        images: How many training images there are.
        native_size: The images' height and width, if they all have the same.
    """
    overrides = options.overrides
    if options.has_budget and not (options.weights and _is_googlenet(options)):
        raise InputError(
            "`max_latency_ms` and `max_size_mb` cut a pretrained GoogLeNet. "
            "Use `arch=googlenet` `weights=imagenet`."
        )
    small_size = None
    if native_size and max(native_size) <= LARGEST_SMALL_IMAGE and not options.weights:
        small_size = max(native_size)
    if options.recipe:
        base = PAPER_RECIPES[options.recipe]
    elif options.weights:
        base = defaults.fine_tuning(images, _share_of_full_cost(overrides))
    elif small_size and not options.imagenet_defaults:
        base = defaults.small_images(images)
    else:
        base = defaults.photos(images)
    recipe = with_overrides(base, overrides, replicas)
    network = ARCHITECTURES[recipe.arch]
    size = max(small_size or network.image_size, network.least_size)
    return replace(recipe, image_size=recipe.image_size or size)


def with_overrides(base: Recipe, overrides: Mapping[str, Any], replicas: int) -> Recipe:
    """`base` with the user's flags, a batch that the replicas can share, and a rate to suit."""
    if "epochs" in overrides or "max_steps" in overrides:
        base = replace(base, epochs=None, max_steps=None)
    recipe = replace(base, **overrides)
    if recipe.arch != "googlenet":
        for flag in ("aux_heads", "last_module"):
            if overrides.get(flag):
                raise InputError(f"`{flag}` is for `arch=googlenet`, not {recipe.arch}. Drop it.")
        recipe = replace(recipe, aux_heads=False)

    batch_size = _divisible_batch(recipe, replicas, chosen_by_user="batch_size" in overrides)
    return replace(recipe, **{**_scaled_to_batch(base, batch_size), **overrides})


def _is_googlenet(options: TrainingOptions) -> bool:
    default = PAPER_RECIPES[options.recipe].arch if options.recipe else "googlenet"
    return bool(options.overrides.get("arch", default) == "googlenet")


def _share_of_full_cost(overrides: Mapping[str, Any]) -> float:
    """The multiply-adds of a cut or shrunken GoogLeNet, against the whole one's."""
    full_size = ARCHITECTURES["googlenet"].image_size
    area = (overrides.get("image_size", full_size) / full_size) ** 2
    return float(area * GOOGLENET_COST_SHARES[overrides.get("last_module", "5b")])


def _divisible_batch(recipe: Recipe, replicas: int, chosen_by_user: bool) -> int:
    parts = replicas * recipe.accumulate
    rounded_up = math.ceil(recipe.batch_size / parts) * parts
    if chosen_by_user and rounded_up != recipe.batch_size:
        raise InputError(
            f"`batch_size={recipe.batch_size}` does not divide into {parts} equal parts "
            f"({replicas} replicas × `accumulate={recipe.accumulate}`). Use {rounded_up}."
        )
    return rounded_up


def _scaled_to_batch(base: Recipe, batch_size: int) -> dict[str, Any]:
    """What must change for another batch size to learn as much from each image."""
    ratio = batch_size / base.batch_size
    rate_ratio = math.sqrt(ratio) if base.optimizer == "adamw" else ratio
    return {
        "batch_size": batch_size,
        "learning_rate": base.learning_rate * rate_ratio,
        "max_steps": base.max_steps and math.ceil(base.max_steps / ratio),
    }
