"""Chooses where to cut a classifier, and at what image size, for a latency and a file size."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from operator import attrgetter
from typing import Any

import keras
import numpy as np

from nin_keras import Classifier
from nin_keras.data import Dataset, Split
from nin_keras.data.copies import distinct
from nin_keras.evaluation.objectives import objective_of
from nin_keras.logs import get_logger
from nin_keras.models.backbones import Architecture
from nin_keras.models.parts import top_features
from nin_keras.models.unknown import unknown_layer, with_unknown
from nin_keras.progress import progress
from nin_keras.threads import parallel_map
from tflite.converter import convert
from trainers.options.recipe import Recipe
from trainers.options.run import RunOptions
from trainers.tasks.budget import Candidate, budget_record, try_cuts
from trainers.tasks.classification.probe import BATCH_SIZE, out_of_fold_logits, run_on_batch
from trainers.tasks.networks import architecture, build_network

log = get_logger(__name__)

IMAGE_SIZES = tuple(range(224, 63, -16))
IMAGES_FOR_ESTIMATE = 1_000


def search_budget(options: RunOptions, dataset: Dataset, recipe: Recipe) -> dict[str, Any]:
    """Times real TFLite files on this machine, then probes those that fit on training images."""

    def network(module: str, size: int | str) -> Classifier:
        cut = replace(recipe, last_module=module, image_size=size, aux_heads=False)
        return build_network(cut, dataset.labels, options.weights)

    def measure(module: str, size: int) -> Candidate:
        model = network(module, size)
        if recipe.unknown:
            # The converter would drop a kernel of zeros.
            kernel = unknown_layer(model := with_unknown(model)).kernel
            kernel.assign(np.random.default_rng(0).normal(0, 0.1, kernel.shape))
        content = convert(model, options.quantization or "int8", [dataset.train.image(0)])
        return Candidate.of(module, size, content)

    given = options.overrides
    # The weights may be of a network that was cut already.
    whole = architecture(recipe.arch)
    stages = whole.stages_to(recipe.last_module) if recipe.last_module else whole.stages
    modules = [stage.name for stage in stages]
    candidates = try_cuts(
        options,
        [given["last_module"]] if "last_module" in given else modules,
        [given["image_size"]] if "image_size" in given else IMAGE_SIZES,
        measure,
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
    rows = [
        {f"probe_{key}" if name == "probe" else name: x for name, x in asdict(each).items()}
        for each in candidates
    ]
    return budget_record(options, rows)


def _features(
    candidates: Sequence[Candidate],
    network: Callable[[str, int | str], Classifier],
    family: Architecture,
    split: Split,
) -> list[np.ndarray]:
    """What each candidate's last layer would receive, from one pass over the images.

    Candidates of one image size are all parts of the deepest of them, so only that one runs.
    """
    layers = {stage.name: stage.layer for stage in family.stages}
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
