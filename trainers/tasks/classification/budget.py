"""Chooses a classifier's cut or width, and its image size, to keep to a budget."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

import keras
import numpy as np

from nin_keras import Classifier
from nin_keras.data import Dataset, Split
from nin_keras.data.copies import distinct
from nin_keras.errors import InputError
from nin_keras.evaluation.objectives import objective_of
from nin_keras.logs import get_logger
from nin_keras.models.backbones import Architecture
from nin_keras.models.parts import top_features
from nin_keras.models.unknown import with_unknown
from nin_keras.progress import progress
from nin_keras.resizing import height_and_width
from nin_keras.threads import parallel_map
from tflite.converter import convert
from trainers.options.recipe import Recipe
from trainers.options.run import RunOptions
from trainers.tasks.budget import Candidate, NothingFitsError, budget_record, try_networks
from trainers.tasks.classification.defaults import LARGE_NETWORK, TINY_NETWORK
from trainers.tasks.classification.probe import BATCH_SIZE, out_of_fold_logits, run_on_batch
from trainers.tasks.networks import architecture, build_network

log = get_logger(__name__)

IMAGE_SIZES = tuple(range(224, 63, -16))
# These stay odd as they are halved, so a strided convolution needs no padded copy of its input.
SIZES_FOR_RAM = tuple(range(225, 64, -8))
SIZES_FROM_SCRATCH = (*IMAGE_SIZES, 48, 32, 24)
WIDTHS = (0.125, 0.25, 0.375, 0.5, 0.625, 0.75, 0.875, 1.0)
# Any narrower, each network would have fewer weights than the one before it.
NARROWEST = {TINY_NETWORK: 0.125, "nin_wide": 0.25, LARGE_NETWORK: 0.75}
# Each of the tiny network's last cells sees 41 px, so it cannot use much larger photos.
TINY_PHOTO_SIZE = 64
IMAGES_FOR_ESTIMATE = 1_000
FINE_TUNING_OPTIONS = ("last_module", "frozen_stage", "cached_views")


def search_budget(
    options: RunOptions, dataset: Dataset, recipe: Recipe, may_drop_weights: bool = False
) -> dict[str, Any]:
    """Measures real TFLite files on this machine, and returns the record of its choice.

    Args:
        may_drop_weights: Whether to train a NIN from scratch if no cut fits.
    """
    if not architecture(recipe.arch).takes("last_module"):
        return _search_widths(options, dataset, recipe)
    try:
        return _search_cuts(options, dataset, recipe)
    except NothingFitsError as error:
        if not may_drop_weights or options.overrides.keys() & FINE_TUNING_OPTIONS:
            raise InputError(
                f"{error} Or train `arch={TINY_NETWORK}` from scratch, which can be smaller."
            ) from error
    tiny = replace(recipe, arch=TINY_NETWORK, image_size=TINY_PHOTO_SIZE)
    found = _search_widths(replace(options, weights=None), dataset, tiny)
    log.warning(
        f"No cut of the pretrained {recipe.arch} fits the budget, so {TINY_NETWORK} is trained "
        "from scratch. That needs far more photos to be as accurate."
    )
    return found


def _measure(options: RunOptions, dataset: Dataset, recipe: Recipe) -> Candidate:
    model = build_network(recipe, dataset.labels, options.weights)
    model, generator = with_unknown(model) if recipe.unknown else model, np.random.default_rng(0)
    # The converter drops zeros and stores equal arrays once, and a trained model has neither.
    model.set_weights([x + generator.uniform(0, 1e-3, x.shape) for x in model.get_weights()])
    content = convert(model, options.quantization or "int8", [dataset.train.image(0)])
    assert recipe.image_size
    return Candidate.of(recipe.last_module, recipe.image_size, content, bool(options.max_ram_kb))


def _search_widths(options: RunOptions, dataset: Dataset, recipe: Recipe) -> dict[str, Any]:
    """Narrows the recipe's network and its input, and takes the most arithmetic that fits."""

    def measure(network: tuple[str, float], size: int) -> Candidate:
        arch, width = network
        narrow = replace(recipe, arch=arch, width=width, image_size=size)
        return replace(_measure(options, dataset, narrow), arch=arch, width=width)

    given = options.overrides
    networks = [
        (recipe.arch, width) for width in ([given["width"]] if "width" in given else WIDTHS)
    ]
    if recipe.arch == LARGE_NETWORK and not given.keys() & {"arch", "width"}:
        networks = [(arch, x) for arch, least in NARROWEST.items() for x in WIDTHS if x >= least]
    own: Any = given.get("image_size", recipe.image_size)
    smaller = range(architecture(recipe.arch).least_size, min(height_and_width(own)))
    sizes = [own, *(x for x in SIZES_FROM_SCRATCH if x in smaller and "image_size" not in given)]
    candidates = try_networks(options, networks, sizes, measure)
    best = max((each for each in candidates if each.fits), key=attrgetter("multiply_adds"))
    best.chosen = True
    log.info(f"Chose {best}. It is trained from scratch.")
    return budget_record(options, candidates)


def _search_cuts(options: RunOptions, dataset: Dataset, recipe: Recipe) -> dict[str, Any]:
    """Cuts a pretrained network, and takes the cut whose probe does best on training images."""

    def cut(module: str | None, size: int | str) -> Recipe:
        return replace(recipe, last_module=module, image_size=size, aux_heads=False)

    def network(module: str | None, size: int | str) -> Classifier:
        return build_network(cut(module, size), dataset.labels, options.weights)

    given = options.overrides
    # The weights may be of a network that was cut already.
    whole = architecture(recipe.arch)
    stages = whole.stages_to(recipe.last_module) if recipe.last_module else whole.stages
    modules = [stage.name for stage in stages]
    sizes = SIZES_FOR_RAM if options.max_ram_kb else IMAGE_SIZES
    candidates = try_networks(
        options,
        [given["last_module"]] if "last_module" in given else modules,
        [given["image_size"]] if "image_size" in given else sizes,
        lambda module, size: _measure(options, dataset, cut(module, size)),
    )
    fitting = [candidate for candidate in candidates if candidate.fits]
    sample = distinct(dataset.train).sample(IMAGES_FOR_ESTIMATE, options.seed)
    classes, objective = len(dataset.labels), objective_of(dataset.labels)
    key = objective.key
    for candidate, inputs in zip(fitting, _features(fitting, network, whole, sample), strict=True):
        logits = out_of_fold_logits(inputs, sample.targets, classes, options.seed, None, objective)
        candidate.probe = objective.score(objective.marks(sample.targets, logits, logits=True))[key]
    best = max(fitting, key=lambda candidate: (candidate.probe, -candidate.latency_ms))
    best.chosen = True
    log.info(f"Chose the {best}. Its probe's {objective.metrics[key]} is {best.probe:.1%}.")
    return budget_record(options, candidates, key)


def _features(
    candidates: Sequence[Candidate],
    network: Callable[[str | None, int | str], Classifier],
    family: Architecture,
    split: Split,
) -> list[np.ndarray]:
    """What each candidate's last layer would receive, from one pass over the images.

    Candidates of one image size are all parts of the deepest of them, so only that one runs.
    """
    layers: dict[str | None, str] = {stage.name: stage.layer for stage in family.stages}
    models, rules, widths = [], [], []
    for size, group in itertools.groupby(candidates, attrgetter("image_size")):
        *shallower, deepest = (candidate.last_module for candidate in group)
        model = network(deepest, size)
        maps = (model.get_layer(layers[module]).output for module in shallower)
        taps = [*(keras.ops.mean(each, (1, 2)) for each in maps), top_features(model)]
        models.append(keras.Model(model.input, keras.ops.concatenate(taps, -1)))
        rules.append(model.resize_rule)
        widths += [tap.shape[-1] for tap in taps]

    def at_each_size(index: int) -> list[np.ndarray]:
        image = split.image(index)
        return [rule.apply(image) for rule in rules]

    rows = []
    for start in progress(range(0, len(split), BATCH_SIZE), "Probing", unit=" batches"):
        resized = parallel_map(at_each_size, range(start, min(start + BATCH_SIZE, len(split))))
        batches = map(np.stack, zip(*resized, strict=True))
        rows.append(np.hstack(list(map(run_on_batch, models, batches))))
    return np.split(np.concatenate(rows), np.cumsum(widths)[:-1], axis=1)
