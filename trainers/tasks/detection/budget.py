"""Chooses where to cut a detector's backbone, and its input, to keep to a budget."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nin_keras.data import Split
from nin_keras.detection.networks import Detector
from nin_keras.detection.networks.detector import COARSEST_STRIDE, STRIDE
from nin_keras.logs import get_logger
from nin_keras.resizing import height_and_width
from tflite.detection.raw_exporting import detector_export
from trainers.options.recipe import Recipe
from trainers.options.run import RunOptions
from trainers.tasks.budget import Candidate, budget_record, try_networks
from trainers.tasks.detection.defaults import size_of
from trainers.tasks.networks import architecture

log = get_logger(__name__)

LEAST_SIDE = 64


def search_budget(
    options: RunOptions,
    train: Split,
    recipe: Recipe,
    given: Mapping[str, Any],
    build: Callable[[Recipe], Detector],
) -> dict[str, Any]:
    """Takes the deepest cut that fits, with the largest input that it allows, up to the recipe's.

    Args:
        given: The fields of the recipe that must stay.
    """
    assert recipe.image_size
    height, width = height_and_width(recipe.image_size)
    usual = round(math.sqrt(height * width))

    def measure(module: str, side: int) -> Candidate:
        size = size_of(side, width / height) if side < usual else recipe.image_size
        assert size
        model, generator = (
            build(replace(recipe, last_module=module, image_size=size)),
            np.random.default_rng(0),
        )
        # The converter stores equal arrays once, and a trained model has none.
        model.set_weights([x + generator.uniform(0, 1e-3, x.shape) for x in model.get_weights()])
        model.min_score = 0.5
        mode = options.quantization or "int8"
        content = detector_export(model, mode).convert(mode, [train.image(0)])
        return Candidate.of(module, size, content, bool(options.max_ram_kb))

    whole = architecture(recipe.arch)
    stages = whole.stages_to(recipe.last_module) if recipe.last_module else whole.stages
    modules = [stage.name for stage in stages if STRIDE <= stage.stride <= COARSEST_STRIDE]
    smaller = (
        ()
        if "image_size" in given
        else range(usual - COARSEST_STRIDE, LEAST_SIDE - 1, -COARSEST_STRIDE)
    )
    is_cut = "last_module" in given or not whole.takes("last_module")
    cuts = modules[-1:] if is_cut else modules
    candidates = try_networks(options, cuts, [usual, *smaller], measure)
    best = [candidate for candidate in candidates if candidate.fits][-1]
    best.chosen = True
    log.info(f"Chose the {best}.")
    return budget_record(options, candidates)
