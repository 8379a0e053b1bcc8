"""Short runs of the trainer's loop for their accuracy alone, with no export and no report."""

import multiprocessing
import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from trainers.options.recipe import Recipe

HELD_OUT = 5_000


@dataclass(frozen=True)
class Trial:
    """Trains on `images` of the training set, and scores 5,000 others of it: never the test set."""

    data: str
    images: int
    recipe: Recipe
    seed: int = 0
    arguments: dict[str, Any] = field(default_factory=dict)
    """For the builder, beside those of the recipe."""


@dataclass(frozen=True)
class Outcome:
    top1: float
    parameters: int
    multiply_adds: int
    seconds: float


def outcomes(trials: Sequence[Trial]) -> Iterator[Outcome]:
    """In order. Small networks share out badly, so each core takes a trial of its own."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(mp_context=context, initializer=_on_one_thread) as pool:
        yield from pool.map(_run, trials)


def _on_one_thread() -> None:
    os.environ.update(
        TF_ENABLE_ONEDNN_OPTS="1", TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1"
    )
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _run(trial: Trial) -> Outcome:
    import keras

    from nin_keras.data import load_dataset
    from nin_keras.models import cost_table
    from trainers.engine.distribute.strategies import connect
    from trainers.engine.loop import Loop
    from trainers.engine.precision import computing_in, fastest_precision
    from trainers.engine.schedule import Schedule
    from trainers.tasks.classification.feeds import LiveFeed
    from trainers.tasks.classification.task import Classification
    from trainers.tasks.networks import build_network

    whole = load_dataset(trial.data)
    order = np.random.default_rng(0).permutation(len(whole.train))
    scored = replace(
        whole,
        train=whole.train.take(order[HELD_OUT:][: trial.images]),
        validation=whole.train.take(order[:HELD_OUT]),
    )
    keras.utils.set_random_seed(trial.seed)
    with computing_in(fastest_precision()):
        model = build_network(trial.recipe, whole.labels, None, **trial.arguments)
    cluster, schedule = connect("one_device"), Schedule(trial.recipe, len(scored.train))
    # The loop validates after every epoch, which here would only cost time.
    unscored = replace(scored, validation=scored.validation.take([0, 1]))
    feed = LiveFeed(model, unscored, trial.recipe, cluster, trial.seed)
    task = Classification(feed)
    with tempfile.TemporaryDirectory() as folder:
        progress = Loop(task, schedule, cluster, Path(folder)).run()
    task.refresh_statistics(schedule.steps)
    top1, costs = (
        Classification(replace(feed, dataset=scored)).validate()["top1"],
        cost_table(model),
    )
    return Outcome(top1, costs.parameters, costs.multiply_adds, progress.seconds)
