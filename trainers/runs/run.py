"""What every training run does, whatever it trains: join the cluster, own the folder, loop."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf

from nin_keras.errors import InputError
from trainers.engine.distribute.cluster import Cluster
from trainers.engine.distribute.strategies import connect
from trainers.engine.loop import Loop
from trainers.engine.precision import computing_in, fastest_precision
from trainers.engine.task import Task
from trainers.runs.folder import RunFolder
from trainers.runs.options import TrainingOptions
from trainers.runs.plan import Plan
from trainers.runs.resume import recipe_flags, with_stored_recipe

log = logging.getLogger(__name__)


class Run:
    def __init__(self, options: TrainingOptions, cluster: Cluster) -> None:
        self.options = options
        self.cluster = cluster
        self.folder = RunFolder(options.folder)
        self.precision = fastest_precision() if options.precision == "auto" else options.precision

    def claim(self, plan: Plan) -> None:
        """Checks that all workers have the same plan, and keeps other runs out of the folder."""
        self.cluster.require_agreement(plan.settings)
        self.cluster.on_chief(self.folder.lock)

    def continuation(self, plan: Plan) -> Plan | None:
        """The plan to go on with, if the folder holds an earlier part of this run."""
        earlier = None if self.options.overwrite else self.cluster.on_chief(self.folder.earlier_run)
        if not earlier:
            return None
        plan = with_stored_recipe(plan, self.options, earlier, self.cluster.replicas)
        self.cluster.on_all(
            lambda: self.folder.require_continuation(earlier, plan.settings, plan.schedule.steps)
        )
        return plan

    def begin(self, plan: Plan, build: Callable[[], Any], afresh: bool) -> Any:
        """The model to train. It is built first, so that a mistake in it deletes nothing."""
        keras.utils.set_random_seed(self.options.seed)
        with self.cluster.strategy.scope(), computing_in(self.precision):
            model = build()
        record = plan.to_json() | {"flags": recipe_flags(self.options)}
        self.cluster.on_chief(lambda: self.folder.begin(record, afresh))
        return model

    def train(self, task: Task, plan: Plan, prepare: Callable[[], None]) -> dict[str, Any]:
        """Runs the loop to its end, and gives the start of metrics.json."""
        self._announce(plan)
        loop = Loop(
            task,
            plan.schedule,
            self.cluster,
            self.folder.path,
            scale_loss=self.precision == "float16",
            checkpoint_seconds=self.options.checkpoint_seconds,
        )
        progress = loop.run(prepare)
        facts = plan.to_json() | {"seconds": progress.seconds, "history": progress.history}
        return facts | {"settings": plan.settings | {"precision": self.precision}}

    def _announce(self, plan: Plan) -> None:
        recipe, replicas = plan.recipe, self.cluster.replicas
        log.info(
            f"{plan.schedule.steps:,} steps of {recipe.batch_size} images at a rate of "
            f"{recipe.learning_rate:.3g}, in {self.precision}; replicas: {replicas}."
        )
        if recipe.batch_size == replicas * recipe.accumulate:
            log.warning(
                "Each replica gets one image at a time, which on a CPU can be hundreds of times "
                "slower than two. Raise `batch_size`."
            )


@contextmanager
def open_run(options: TrainingOptions, cluster: Cluster | None = None) -> Iterator[Run]:
    """Releases the folder at the end, and explains TensorFlow's errors."""
    cluster = cluster or connect(options.strategy, options.cpu_replicas, options.worker_timeout)
    run = Run(options, cluster)
    try:
        cluster.on_chief(lambda: run.folder.require_outside(options.weights))
        yield run
    except tf.errors.ResourceExhaustedError as error:
        raise InputError(
            "The memory or the disk is full. If it is memory, try `accumulate=2`, and the run goes "
            f"on from its last checkpoint.\n{error.message.splitlines()[0]}"
        ) from error
    except (tf.errors.UnavailableError, tf.errors.CancelledError, tf.errors.AbortedError) as error:
        if cluster.size == 1:
            raise
        raise ConnectionError(
            "Another worker stopped or cannot be reached. Start all the workers again with the "
            "same command, and the run resumes from its last checkpoint."
        ) from error
    finally:
        run.folder.unlock()
