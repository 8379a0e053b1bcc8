"""Settles a classifier's data, recipe and length."""

from dataclasses import replace
from typing import Any

import numpy as np

from nin_keras.data import Dataset, load_dataset
from nin_keras.errors import InputError
from trainers.engine.schedule import Schedule
from trainers.recipes.resolving import resolve_recipe
from trainers.runs.options import TrainingOptions
from trainers.runs.plan import Plan, settings_of
from trainers.tasks.classification.budget import chosen_cut
from trainers.tasks.classification.networks import fields_of


def load_training_data(options: TrainingOptions) -> Dataset:
    dataset = load_dataset(
        options.data, validation_fraction=options.validation_fraction, seed=options.seed
    )
    present = np.unique(dataset.train.targets)
    if len(present) < 2:
        found = f"only one class, {dataset.labels.names[present[0]]!r}" if len(present) else "none"
        raise InputError(
            f"A classifier needs training images of at least two classes, and {options.data} has "
            f"{found}. Give each class a folder of its own, and name their parent in `data`. "
            "For photos with boxes, use `python -m trainers.detector train`."
        )
    if not len(dataset.validation):
        raise InputError(
            f"{options.data} has too few images to hold any out for validation. Add more images."
        )
    return dataset


def make_plan(
    options: TrainingOptions, dataset: Dataset, replicas: int, budget: dict[str, Any] | None = None
) -> Plan:
    if budget:
        options = replace(options, overrides={**chosen_cut(budget), **options.overrides})
    if options.weights and not options.recipe:
        stored = fields_of(options.weights)
        if options.overrides.get("arch", stored.get("arch")) == stored.get("arch"):
            options = replace(options, overrides={**stored, **options.overrides})
    images = len(dataset.train)
    recipe = resolve_recipe(
        options, images=images, native_size=dataset.image_size, replicas=replicas
    )
    limits = {"max_latency_ms": options.max_latency_ms, "max_size_mb": options.max_size_mb}
    return Plan(Schedule(recipe, images), settings_of(recipe, options, dataset) | limits, budget)
