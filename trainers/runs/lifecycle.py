"""The one lifecycle of a run: connect, plan, lock, resume, train and write the results."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from nin_keras.errors import InputError
from trainers.engine.best_epoch import best_epoch, has_stalled
from trainers.engine.distribute.cluster import Cluster
from trainers.engine.distribute.strategies import connect
from trainers.engine.loop import Loop
from trainers.engine.precision import computing_in, warn_without_onednn
from trainers.options.config_file import config_text
from trainers.runs.folder import RunFolder
from trainers.runs.job import Job
from trainers.runs.outputs import check_finished_file, describe_data, write_outputs
from trainers.runs.plan import Plan
from trainers.runs.resume import recipe_flags, resumed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunResult:
    folder: Path
    metrics: dict[str, Any] = field(repr=False)
    """The contents of metrics.json."""
    model: Any = field(repr=False)
    """The trained model, as model.keras held it when the run ended. Only the chief has it."""

    @property
    def is_chief(self) -> bool:
        """Whether this process wrote the folder."""
        return self.model is not None


def run_job(job: Job) -> RunResult:
    """Starts the run in the job's folder, resumes it, or finds that it is already finished."""
    options, folder = job.options, RunFolder(job.options.folder)
    if not options.export and options.min_agreement is not None:
        raise InputError("`min_agreement` judges the TFLite file. Drop it, or `export=False`.")
    cluster = connect(options.strategy, options.cpu_replicas, options.worker_timeout)
    with _with_advice(cluster), closing(folder), ExitStack() as after_loading:
        cluster.on_all(job.load)
        # The caller's global precision is for their own model, and must not reach a saved one.
        after_loading.enter_context(computing_in("float32"))
        cluster.on_chief(lambda: folder.require_outside(options))
        plan = cluster.on_all(lambda: job.plan(cluster.replicas, None))
        cluster.require_agreement(plan.settings)
        cluster.on_chief(folder.lock)
        earlier = None if options.overwrite else cluster.on_chief(folder.earlier_run)
        # Timings vary, so a run that resumes keeps the choice that it started with.
        budget = earlier.get("budget") if earlier else cluster.on_chief(lambda: job.search(plan))
        if budget and options.has_budget:
            plan = job.plan(cluster.replicas, budget)
        if earlier:
            plan = cluster.on_all(lambda: resumed(plan, options, earlier, cluster.replicas))
        if earlier and (metrics := cluster.on_chief(lambda: _if_finished(job, folder, plan))):
            model = job.open_model(folder.path / "model.keras") if cluster.is_chief else None
            return RunResult(folder.path, metrics, model)
        return _complete(job, folder, plan, cluster, afresh=not earlier)


def _if_finished(job: Job, folder: RunFolder, plan: Plan) -> dict[str, Any] | None:
    metrics = folder.finished(plan.steps)
    if not metrics or job.exports_again(metrics["tflite"]):
        return None
    if metrics["tflite"]:
        check_finished_file(folder, metrics["tflite"], job.options.min_agreement)
    extend = "More `epochs` extend it; " * (
        job.keeps_checkpoints and metrics["steps"] == plan.steps
    )
    log.info(f"This run is finished. {extend}`overwrite` repeats it.")
    return metrics


def _complete(job: Job, folder: RunFolder, plan: Plan, cluster: Cluster, afresh: bool) -> RunResult:
    options, precision, model = job.options, job.precision(), None
    keras.utils.set_random_seed(options.seed)
    # The model comes first, so that a mistake in it deletes nothing.
    with cluster.strategy.scope(), computing_in(precision):
        job.build(plan)

    def begin() -> None:
        folder.begin(plan.to_json() | {"flags": recipe_flags(options)}, afresh)
        folder.write_config(config_text(options.command, plan.chosen | job.config(folder)))

    def finish() -> dict[str, Any]:
        nonlocal model
        outputs = job.outputs()
        model = outputs.model
        facts["data"] = describe_data(job.dataset, options) | outputs.data
        metrics = write_outputs(folder, outputs, facts)
        if not job.keeps_checkpoints and folder.finished(plan.steps):
            folder.remove_checkpoints()
        return metrics

    cluster.on_chief(begin)
    facts = plan.to_json() | _train(job, plan, cluster, precision)
    facts["settings"] |= {"precision": precision}
    metrics = cluster.on_chief(finish)
    return RunResult(folder.path, metrics, model)


def _train(job: Job, plan: Plan, cluster: Cluster, precision: str) -> dict[str, Any]:
    """Runs the phases, and gives their part of metrics.json."""
    options, recipe, schedule = job.options, plan.recipe, plan.schedule
    warn_without_onednn()
    if recipe.batch_size == cluster.replicas * recipe.accumulate:
        log.warning(
            "Each replica gets one image at a time, which on a CPU can be hundreds of times "
            "slower than two. Raise `batch_size`."
        )
    steps, seconds, history = 0, 0.0, []
    for phase in job.phases(plan, cluster):
        log.info(
            f"{schedule.steps:,} steps of {recipe.batch_size} images at a rate of "
            f"{recipe.learning_rate:.3g}, in {precision}; replicas: {cluster.replicas}."
        )
        loop = Loop(
            phase.task,
            schedule,
            cluster,
            options.folder,
            stage=phase.name,
            scale_loss=precision == "float16",
            checkpoint_seconds=options.checkpoint_seconds,
            on_epoch=options.on_epoch,
        )
        progress = loop.run(phase.prepare)
        phase.conclude(progress.step)
        named = {"stage": phase.name} if phase.name else {}
        history += [row | named | {"step": steps + row["step"]} for row in progress.history]
        steps, seconds = steps + progress.step, seconds + progress.seconds
        if loop.was_told_to_end:
            break

    facts = {"steps": steps, "seconds": seconds, "history": history}
    if recipe.patience or recipe.keep_best:
        facts["selection"] = {
            "best_epoch": best_epoch(history)["epoch"],
            "kept_best": recipe.keep_best,
            "stopped_early": steps < plan.steps and has_stalled(history, recipe.patience),
            "planned_steps": plan.steps,
        }
    return facts


@contextmanager
def _with_advice(cluster: Cluster) -> Iterator[None]:
    try:
        yield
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
