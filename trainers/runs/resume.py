"""Lets a run go on with the recipe that it began with, whatever the defaults have become."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from trainers.runs.folder import DEFAULTS, LENGTH_SETTINGS
from trainers.runs.options import TrainingOptions
from trainers.runs.plan import Plan

MAY_CHANGE = (*LENGTH_SETTINGS, "accumulate")


def recipe_flags(options: TrainingOptions) -> dict[str, Any]:
    """What the user said of the recipe. All else in it came from the defaults."""
    choice = {"recipe": options.recipe, "imagenet_defaults": options.imagenet_defaults}
    return {name: value for name, value in choice.items() if value} | dict(options.overrides)


def with_stored_recipe(
    plan: Plan, options: TrainingOptions, earlier: Mapping[str, Any], replicas: int
) -> Plan:
    """`plan` with the defaults in the record `earlier`, if the flags ask for that same run."""
    now = recipe_flags(options)
    then = earlier.get("flags", now)
    changed = {name for name in {*now, *then} if now.get(name) != then.get(name)}
    if options.recipe or changed.difference(MAY_CHANGE):
        return plan
    from_flags = {*now, "accumulate"}
    if {*now, *then}.intersection(LENGTH_SETTINGS):
        from_flags.update(LENGTH_SETTINGS)
    stored = DEFAULTS | earlier["settings"]
    names = (asdict(plan.recipe).keys() & stored.keys()) - from_flags
    kept = {name: stored[name] for name in names}
    recipe = replace(plan.recipe, **kept)
    if recipe.batch_size % (replicas * recipe.accumulate):
        return plan
    return replace(
        plan, schedule=replace(plan.schedule, recipe=recipe), settings=plan.settings | kept
    )
