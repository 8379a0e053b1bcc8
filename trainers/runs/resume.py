"""Lets a run go on with the recipe that it began with, whatever the defaults have become."""

from collections.abc import Mapping
from dataclasses import MISSING, asdict, fields, replace
from typing import Any

from nin_keras.errors import InputError
from trainers.engine.settings import differences
from trainers.options.run import RunOptions
from trainers.runs.folder import REMEDY
from trainers.runs.plan import Plan

LENGTH = ("epochs", "max_steps")
# Like the number of replicas, `accumulate` only divides the same batch.
MAY_CHANGE = (*LENGTH, "accumulate")


def recipe_flags(options: RunOptions) -> dict[str, Any]:
    """What the user said of the recipe. All else in it came from the defaults."""
    if options.recipe:
        return {"recipe": options.recipe, **options.overrides}
    choice = {"imagenet_defaults": True} if options.has_fixed_input else {}
    return choice | dict(options.overrides)


def resumed(plan: Plan, options: RunOptions, earlier: Mapping[str, Any], replicas: int) -> Plan:
    """The plan with which the run recorded in `earlier` goes on, unless it is another run.

    `RunSplit` judges a change of the data.
    """
    plan = replace(plan, examples=_stored_examples(plan, earlier))
    stored = _stored_settings(plan, earlier) | {"data": plan.inputs["data"]}
    if options.accept_changed_data and "unlabelled" in stored.keys() & plan.inputs.keys():
        stored["unlabelled"] = plan.inputs["unlabelled"]
    # No flag sets this. It follows from the number of photos, which may have changed.
    recipe = replace(plan.recipe, calibration_images=stored["calibration_images"])
    plan = replace(plan, recipe=recipe)
    plan = _with_stored_recipe(plan, options, stored, earlier.get("flags"), replicas)
    now = plan.settings
    free = MAY_CHANGE if plan.steps >= earlier["steps"] else ("accumulate",)
    if different := differences(stored | {name: now[name] for name in free}, now):
        extends = "Only more epochs or steps may differ when a run goes on. "
        if len({each["unlabelled"] for each in (stored, now) if "unlabelled" in each}) > 1:
            extends = "To go on with other unlabelled photos, add `accept_changed_data`. "
        raise InputError(
            f"{options.folder} holds a run with other settings (then → now):\n{different}\n"
            f"{'' if plan.stages else extends}{REMEDY}"
        )
    return plan


def _stored_examples(plan: Plan, earlier: Mapping[str, Any]) -> int:
    """Returns the run's length of epoch, so that a change of data keeps the schedule."""
    if "examples" in earlier:
        return earlier["examples"]
    # The oldest runs hold only their number of training images, with which "data" starts.
    then, now = (int(each["data"].split()[0]) for each in (earlier["settings"], plan.inputs))
    return plan.examples * then // now


def _stored_settings(plan: Plan, earlier: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the run's settings. A field that the recipe has gained was at its default."""
    recipe = plan.recipe
    defaults = {each.name: each.default for each in fields(recipe) if each.default is not MISSING}
    unrecorded = {name: getattr(recipe, name) for name in recipe.UNRECORDED}
    return defaults | unrecorded | earlier["settings"]


def _with_stored_recipe(
    plan: Plan, options: RunOptions, stored: Mapping[str, Any], flags: Any, replicas: int
) -> Plan:
    now = recipe_flags(options)
    then = now if flags is None else flags
    same_flags = not differences(*({**each, **dict.fromkeys(MAY_CHANGE)} for each in (then, now)))
    if options.recipe or not same_flags:
        return plan
    from_flags = {*now, "accumulate"}
    if {*now, *then}.intersection(LENGTH):
        from_flags.update(LENGTH)
    names = (asdict(plan.recipe).keys() & stored.keys()) - from_flags
    recipe = replace(plan.recipe, **{name: stored[name] for name in names})
    if recipe.batch_size % (replicas * recipe.accumulate):
        return plan
    plan = replace(plan, recipe=recipe)
    if options.weights or stored.get("weights") or "weights" not in plan.inputs:
        return plan
    # It began from scratch, which may no longer be the default.
    return replace(plan, inputs=plan.inputs | {"weights": None})
