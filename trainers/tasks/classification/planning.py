"""Settles a classifier's recipe from the options, the data and the devices."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import tensorflow as tf

from nin_keras import Classifier
from nin_keras.errors import InputError
from nin_keras.models.restore import stored_network
from nin_keras.models.sublayers import has_transformer
from nin_keras.resizing import height_and_width, image_size
from tflite.classification.exporting import check_transformer_mode
from trainers.options.overrides import with_overrides
from trainers.options.papers import PAPER_RECIPES
from trainers.options.recipe import NETWORK_FIELDS, Recipe
from trainers.options.run import RunOptions
from trainers.tasks.classification import defaults
from trainers.tasks.networks import architecture, check_network
from trainers.tasks.pretrained import PAPERS_NETWORK, PHONES_NETWORK, network_for


def is_for_camera(options: RunOptions, size: tuple[int, int] | None) -> bool:
    """Whether a run on images of this size (None: of several) is for the photos of an app."""
    return not (options.has_fixed_input or defaults.small_size(size))


def resolve_recipe(
    options: RunOptions,
    *,
    images: int,
    native_size: tuple[int, int] | None,
    replicas: int,
    multi_label: bool = False,
) -> Recipe:
    """The named or default recipe, with the user's options applied and its image size filled in.

    Args:
        images: How many training images there are.
        native_size: The images' height and width, if they all have the same.
    """
    stored = {} if options.recipe or not options.weights else _stored_fields(options)
    overrides = {**stored, **options.overrides}
    if "arch" in overrides and architecture(overrides["arch"]).is_transformer:
        check_transformer_mode(options.quantization)
        if options.recipe:
            raise InputError(f"No `recipe` is for `arch={overrides['arch']}`. Drop one of them.")
    small_size, camera = defaults.small_size(native_size), is_for_camera(options, native_size)
    if options.recipe:
        base = PAPER_RECIPES[options.recipe]
    elif options.weights:
        arch = network_for(options.weights, overrides, PHONES_NETWORK if camera else PAPERS_NETWORK)
        base = _fine_tuning(images, {**overrides, "arch": arch}, stored, camera)
    elif small_size and options.command != "imagenet":
        base = defaults.small_images(images, overrides.get("optimizer"), overrides.get("arch"))
    else:
        base = defaults.photos(images)
    if not options.has_fixed_input:
        base = replace(base, stretch=True, crop_fraction=1.0)
    if camera:
        base = defaults.for_camera(base)
    if multi_label and not options.recipe:
        base = defaults.for_several_labels(base)
        network = architecture(overrides.get("arch", base.arch))
        if camera and not defaults.small_size((network.image_size, network.image_size)):
            base = replace(base, image_size=defaults.detailed_size(network, native_size))
    recipe = check_network(with_overrides(base, overrides, replicas), overrides)
    network = architecture(recipe.arch)
    is_own_nin = network.blueprint.builder == "NIN" and not options.recipe
    if options.has_budget and not (network.takes("last_module") if options.weights else is_own_nin):
        raise InputError(
            "A budget cuts a pretrained network, or narrows a NIN that has no `weights` or "
            f"`recipe`. Use `arch={PHONES_NETWORK}` `weights=imagenet`, or "
            f"`arch={defaults.TINY_NETWORK}`."
        )
    usual = small_size if small_size and not options.weights else network.image_size
    size = max(usual, network.least_size)
    return replace(recipe, image_size=recipe.image_size or size)


def own_model_recipe(
    options: RunOptions,
    model: Classifier,
    *,
    images: int,
    native_size: tuple[int, int] | None,
    replicas: int,
    multi_label: bool = False,
) -> Recipe:
    """Returns the recipe for a user's network. A named one gives only its way of training."""
    if has_transformer(model):
        check_transformer_mode(options.quantization)
    rule = model.resize_rule
    small = defaults.small_size((rule.height, rule.width)) is not None
    base = PAPER_RECIPES[options.recipe] if options.recipe else defaults.own_model(images, small)
    unset = {name: getattr(Recipe, name) for name in NETWORK_FIELDS}
    base = replace(
        base, arch="own", crop_fraction=rule.crop_fraction, stretch=rule.stretch, **unset
    )
    if is_for_camera(options, native_size) and not small:
        base = defaults.for_camera(base)
    if multi_label and not options.recipe:
        base = defaults.for_several_labels(base)
    size = image_size(rule.height, rule.width)
    return replace(with_overrides(base, options.overrides, replicas), image_size=size)


def _stored_fields(options: RunOptions) -> dict[str, Any]:
    """The fields of a recipe that build the network in the weights' file, if it records one."""
    stored = stored_network(str(options.weights))
    if not stored or options.overrides.get("arch", stored.arch) != stored.arch:
        return {}
    height, width, _ = stored.input_shape
    found = {name: stored.layout.get(name) for name in NETWORK_FIELDS}
    found |= {"arch": stored.arch, "image_size": height and width and image_size(height, width)}
    return {name: value for name, value in found.items() if value is not None}


def _fine_tuning(
    images: int, wanted: Mapping[str, Any], stored: Mapping[str, Any], camera: bool
) -> Recipe:
    """Chooses to train the last stages, or all if the data or a GPU makes that worth it."""
    arch, cost = wanted["arch"], _relative_cost(wanted, stored)
    network = architecture(arch)
    cut = network.takes("last_module") and wanted.get("last_module")
    stages = network.stages_to(cut) if cut else network.stages
    last = stages[-1].name
    if network.is_transformer and wanted.get("frozen_stage", last) == last:
        return defaults.linear_probe(images, arch, last)
    early = [s.name for s in stages if s.cost_share <= defaults.FROZEN_COST * stages[-1].cost_share]
    frozen = wanted.get("frozen_stage", early[-1] if early else "none")
    is_worth_it = images >= defaults.MANY_PHOTOS or tf.config.get_visible_devices("GPU")
    # An auxiliary head is there to train the early stages.
    is_worth_it = is_worth_it or wanted.get("aux_heads")
    if frozen.lower() != "none" and wanted.get("cached_views", not is_worth_it):
        cached = defaults.cached_fine_tuning(images, cost, arch, frozen, camera)
        cached = defaults.for_cut(cached, cost) if len(stages) < len(network.stages) else cached
        # A longer run would only learn the same few views by heart.
        views = min(wanted.get("epochs", 0) // 2, defaults.MOST_VIEWS)
        return replace(cached, cached_views=max(cached.cached_views, views))
    if network.is_transformer or (network.pretrained and images < defaults.MANY_PHOTOS):
        return defaults.gentle_fine_tuning(images, cost, arch)
    return defaults.fine_tuning(images, cost, arch)


def _relative_cost(wanted: Mapping[str, Any], stored: Mapping[str, Any]) -> float:
    """The multiply-adds of a cut or shrunken network, against those of the stored one."""
    network = architecture(wanted["arch"])

    def cost(shape: Mapping[str, Any]) -> float:
        cut = network.takes("last_module") and shape.get("last_module")
        fraction = network.stages_to(cut)[-1].cost_share if cut else 1.0
        return fraction * math.prod(height_and_width(shape.get("image_size", network.image_size)))

    return cost(wanted) / cost(stored)
