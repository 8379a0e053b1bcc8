"""Applies the user's options to a recipe, and adjusts what depends on them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from nin_keras.errors import InputError
from trainers.options.recipe import Recipe

AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)

# Roughly how much larger a good rate for SGD is than one for AdamW.
SGD_TO_ADAMW = 50
# The optimisers whose steps do not grow with the gradient. They take the same rates.
ADAPTIVE = ("adamw", "muon")


def with_overrides(base: Recipe, overrides: Mapping[str, Any], replicas: int) -> Recipe:
    """`base` with the user's options, a batch that the replicas can share, and a rate to suit."""
    if "epochs" in overrides or "max_steps" in overrides:
        base = replace(base, epochs=None, max_steps=None)
    if "min_area" in overrides and base.crop != "frame":
        base = replace(base, crop="area")
    if overrides.get("photometric") == 0:
        base = replace(base, dim=False, tint=False)
    if "frozen_stage" in overrides:
        base = replace(base, frozen_share=0.0)
    base = _for_optimizer(base, overrides.get("optimizer", base.optimizer))
    recipe = with_divisible_batch(replace(base, **overrides), replicas, "batch_size" in overrides)
    return replace(recipe, **{**_scaled_to_batch(base, recipe.batch_size), **overrides})


def with_divisible_batch(recipe: AnyRecipe, replicas: int, chosen_by_user: bool) -> AnyRecipe:
    parts = replicas * recipe.accumulate
    rounded_up = math.ceil(recipe.batch_size / parts) * parts
    if chosen_by_user and rounded_up != recipe.batch_size:
        raise InputError(
            f"`batch_size={recipe.batch_size}` does not divide into {parts} equal parts "
            f"({replicas} replicas × `accumulate={recipe.accumulate}`). Use {rounded_up}."
        )
    return replace(recipe, batch_size=rounded_up)


def _for_optimizer(base: Recipe, optimizer: Any) -> Recipe:
    """Moves the rate to the other optimiser's scale. The weights decay as much at each step."""
    gain = SGD_TO_ADAMW ** ((base.optimizer in ADAPTIVE) - (optimizer in ADAPTIVE))
    scaled = {"learning_rate": base.learning_rate * gain, "weight_decay": base.weight_decay / gain}
    return replace(base, optimizer=optimizer, **scaled)


def _scaled_to_batch(base: Recipe, batch_size: int) -> dict[str, Any]:
    """What must change for another batch size to learn as much from each image."""
    ratio = batch_size / base.batch_size
    rate_ratio = math.sqrt(ratio) if base.optimizer in ADAPTIVE else ratio
    return {
        "batch_size": batch_size,
        "learning_rate": base.learning_rate * rate_ratio,
        "max_steps": base.max_steps and math.ceil(base.max_steps / ratio),
    }
