"""A classifier's training run, from the user's options to a full run folder."""

import logging
from dataclasses import replace
from typing import Any

from nin_keras import Classifier
from nin_keras.data import Dataset, evaluation_batches
from trainers.engine.distribute.cluster import Cluster
from trainers.recipes.recipe import Recipe
from trainers.runs.options import TrainingOptions
from trainers.runs.plan import Plan
from trainers.runs.results import FINISHED
from trainers.runs.run import Run, open_run
from trainers.tasks.classification.budget import search_budget
from trainers.tasks.classification.networks import build_network
from trainers.tasks.classification.outputs import (
    FinishedClassifier,
    finished_metrics,
    write_outputs,
)
from trainers.tasks.classification.planning import load_training_data, make_plan
from trainers.tasks.classification.probe import start_top_from_probe
from trainers.tasks.classification.task import Classification

log = logging.getLogger(__name__)

IMAGES_FOR_WHITENING = 50_000


def train(options: TrainingOptions, cluster: Cluster | None = None) -> FinishedClassifier:
    """Starts the run in `options.folder`, resumes it, or finds that it is already finished."""
    with open_run(options, cluster) as run:
        dataset = run.cluster.on_all(lambda: load_training_data(options))
        plan = run.cluster.on_all(lambda: make_plan(options, dataset, run.cluster.replicas))
        run.claim(plan)
        metrics = _start_or_resume(run, dataset, plan)
        return FinishedClassifier(run.folder.path, metrics, run.cluster.is_chief)


def _start_or_resume(run: Run, dataset: Dataset, uncut: Plan) -> dict[str, Any]:
    options, cluster, folder, plan = run.options, run.cluster, run.folder, uncut
    if options.has_budget and not options.overwrite:
        # Timings vary, so a run that resumes keeps the choice that it started with.
        budget = cluster.on_chief(lambda: (folder.read("run.json") or {}).get("budget"))
        plan = make_plan(options, dataset, cluster.replicas, budget)
    if continued := run.continuation(plan):
        plan = continued
        metrics = cluster.on_chief(lambda: finished_metrics(folder, plan.schedule.steps, options))
        if metrics:
            log.info(FINISHED)
            return metrics
    elif options.has_budget:
        budget = cluster.on_chief(lambda: search_budget(options, dataset, uncut.recipe))
        plan = make_plan(options, dataset, cluster.replicas, budget)
    return _run(run, dataset, plan, afresh=not continued)


def _run(run: Run, dataset: Dataset, plan: Plan, afresh: bool) -> dict[str, Any]:
    options, recipe = run.options, plan.recipe
    model = run.begin(plan, lambda: build_network(recipe, dataset.labels, options.weights), afresh)
    log.info(
        f"Training {recipe.arch} ({model.count_params():,} parameters, {recipe.image_size} px) on "
        f"{len(dataset.train):,} images of {len(dataset.labels)} classes, with "
        f"{len(dataset.validation):,} for validation."
    )
    task = Classification(model, dataset, recipe, run.cluster, options.seed)
    facts = run.train(task, plan, lambda: _fit_to_data(model, dataset, recipe, options.seed))
    task.refresh_statistics(start=plan.schedule.steps)

    def finish() -> dict[str, Any]:
        # Saved in float32 and free of the strategy, so that it runs the same anywhere.
        plain = replace(recipe, batch_norm=bool(recipe.batch_norm))
        final = build_network(plain, dataset.labels, weights=None)
        final.set_weights(model.get_weights())
        return write_outputs(run.folder, final, dataset, options, facts)

    return run.cluster.on_chief(finish)


def _fit_to_data(model: Classifier, dataset: Dataset, recipe: Recipe, seed: int) -> None:
    if recipe.normalization:
        sample = dataset.train.sample(IMAGES_FOR_WHITENING, seed)
        model.adapt(images for images, _ in evaluation_batches(sample, model.resize_rule, 500))
    if recipe.probe_top:
        start_top_from_probe(model, dataset.train, seed)
