"""The one lifecycle of a run: connect, lock, split, plan, train and write the results."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from nin_keras.data.dataset import changed_files
from nin_keras.data.wording import lines
from nin_keras.errors import InputError
from nin_keras.logs import collecting_warnings, get_logger
from trainers.engine.best_epoch import best_epoch, has_stalled
from trainers.engine.devices import cause_of, counted, warn_of_unusable_gpu
from trainers.engine.distribute.cluster import Cluster
from trainers.engine.distribute.parameter_servers import RESUME
from trainers.engine.distribute.strategies import connect, take_part
from trainers.engine.loop import UNREADABLE, Loop
from trainers.engine.precision import computing_in, fastest_precision, warn_without_onednn
from trainers.options.config_file import config_text
from trainers.options.recipe import Recipe
from trainers.runs.folder import REMEDY, RunFolder
from trainers.runs.job import Job
from trainers.runs.lineage import FOLDERS
from trainers.runs.outputs import Outputs, check_finished_file, describe_data, write_outputs
from trainers.runs.plan import Plan
from trainers.runs.resume import recipe_flags, resumed
from trainers.runs.run_split import RunSplit
from trainers.runs.split_record import resplit

log = get_logger(__name__)

LOST_TASK = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)


@dataclass(frozen=True)
class RunResult:
    folder: Path
    metrics: dict[str, Any] = field(repr=False)
    """The contents of metrics.json."""
    model: Any = field(repr=False)
    """The trained model, as model.keras held it when the run ended. Only the chief has it."""
    scores: list[str] = field(default_factory=list, repr=False)
    """The lines that a command prints of the metrics."""

    @property
    def is_chief(self) -> bool:
        """Whether this process wrote the folder."""
        return self.model is not None


def run_job(job: Job) -> RunResult:
    """Starts the run in the job's folder, resumes it, or finds that it is already finished."""
    options, run = job.options, _Run(job)
    metrics = take_part(options.strategy, options.worker_timeout, run.carry_out)
    if run.model is not None:
        FOLDERS[run.model] = options.folder.resolve()
    return RunResult(options.folder, metrics, run.model, job.summary(metrics) if metrics else [])


class _Run:
    """One worker's part in a run."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.folder = RunFolder(job.options.folder)
        self.model: keras.Model | None = None

    def carry_out(self) -> dict[str, Any]:
        """Returns the metrics. The chief then has the `model`."""
        options = self.job.options
        if not options.export and options.min_agreement is not None:
            raise InputError("`min_agreement` judges the TFLite file. Drop it, or `export=False`.")
        with collecting_warnings() as self.warnings, closing(self.folder):
            self.cluster = connect(
                options.strategy, options.cpu_replicas, options.worker_timeout, options.all_reduce
            )
            if not self.cluster.servers:
                warn_of_unusable_gpu()
            with _with_advice(self.cluster):
                self.cluster.on_all(self.job.load)
                self.loaded_at = time.time()
                # The caller's global precision must not reach a saved model.
                with computing_in("float32"), self._naming_changed_photos():
                    return self._start_or_resume()

    def _start_or_resume(self) -> dict[str, Any]:
        job, options, folder, cluster = self.job, self.job.options, self.folder, self.cluster
        cluster.on_chief(lambda: folder.require_outside(options))
        cluster.on_chief(folder.lock)
        earlier = cluster.on_chief(lambda: None if options.overwrite else folder.earlier_run())
        split = RunSplit(options, job.dataset, earlier)
        job.dataset = resplit(job.dataset, cluster.on_chief(lambda: split.held_out))
        if earlier and not job.can_train(earlier["settings"]):
            return cluster.on_chief(lambda: self._close(earlier, split))
        plan = self._plan(earlier)
        cluster.on_chief(split.require_same_data)
        restarts = job.learns_classes and cluster.on_chief(split.has_other_classes)
        may_be_finished = earlier and not restarts
        if may_be_finished and (done := cluster.on_chief(lambda: self._if_finished(plan.steps))):
            can_extend = job.keeps_checkpoints and done["steps"] == plan.steps
            extend = "More `epochs` extend it; " if can_extend else ""
            log.info(f"This run is finished. {extend}`overwrite` repeats it.")
            return done
        plan = job.prepare(plan, cluster, resumes=bool(earlier))
        return self._complete(plan, lambda: self._begin(plan, split, earlier, restarts))

    def _if_finished(self, steps: int) -> dict[str, Any] | None:
        """Returns the metrics of a run that has nothing left to do, such as another export."""
        if not (metrics := self.folder.finished(steps)):
            return None
        options, tflite = self.job.options, metrics["tflite"]
        has_file = tflite and options.quantization in (None, tflite["quantization"])
        if options.export and not has_file:
            return None
        if tflite:
            check_finished_file(self.folder, tflite, options.min_agreement)
        self.model = self.job.open_model(self.folder.path / "model.keras")
        return metrics

    def _close(self, earlier: dict[str, Any], split: RunSplit) -> dict[str, Any]:
        """Writes the results of a run that cannot be trained further, as far as it has come."""
        folder, path = self.folder, self.folder.path / "model.keras"
        split.require_same_data()
        checkpoint, facts = folder.newest_checkpoint(), folder.read("metrics.json") or {}
        # The finished model may be an average, or that of the best epoch.
        has_model = facts and path.exists()
        if checkpoint and not (has_model and checkpoint.progress.step == facts["steps"]):
            progress = checkpoint.progress
            facts = {"settings": earlier["settings"], "steps": progress.step}
            facts |= {"seconds": progress.seconds, "history": progress.history}
        elif has_model:
            checkpoint = None
        if not (checkpoint or has_model) or split.has_other_classes():
            raise InputError(f"The run in {folder.path} has no model for this data. {REMEDY}")
        log.warning(
            f"The run in {folder.path} uses a method that is no longer trained, so its model is "
            f"the one after step {facts['steps']:,} of {earlier['steps']:,}. To train with today's "
            "method, use another `output_dir`, or `overwrite`."
        )
        if done := self._if_finished(earlier["steps"]) or self._if_finished(facts["steps"]):
            return done
        outputs = self.job.reopen(earlier["settings"], checkpoint or path)
        return self._finish(outputs, facts | {"task": self.job.task})

    def _plan(self, earlier: dict[str, Any] | None) -> Plan:
        """Returns a new run's plan, or the one with which the `earlier` run goes on."""
        job, options, cluster = self.job, self.job.options, self.cluster
        # Timings vary, so a run that resumes keeps the choice that it started with.
        budget = earlier.get("budget") if earlier and options.has_budget else None
        plan = cluster.on_all(lambda: job.plan(cluster.replicas, budget))
        gpus = len(tf.config.get_visible_devices("GPU"))
        hardware = {"precision": self._precision, "GPUs": gpus, "all_reduce": options.all_reduce}
        cluster.require_agreement(plan.settings | hardware)
        _refuse_what_cannot_run(plan.recipe, options.xla, bool(cluster.servers))
        if earlier:
            plan = plan.with_augmentation(earlier.get("augmentation", ()), options)
            return cluster.on_all(lambda: resumed(plan, options, earlier, cluster.replicas))
        if found := cluster.on_chief(lambda: job.search(plan)):
            plan = job.plan(cluster.replicas, found)
        if options.has_fixed_input:
            return plan
        verdicts = cluster.on_chief(lambda: job.check_augmentation(plan))
        return plan.with_augmentation(verdicts, options)

    @property
    def _precision(self) -> str:
        # With parameter servers, the chief's hardware says nothing of the workers'.
        return self.job.precision("float32" if self.cluster.servers else fastest_precision())

    @contextmanager
    def _naming_changed_photos(self) -> Iterator[None]:
        """Names the photos behind an error in reading, which TensorFlow's errors mostly do not."""
        try:
            yield
        except UNREADABLE as error:
            if not (changed := self._changed_files()):
                raise
            raise InputError(
                f"Photos were deleted or changed during the run:{lines(changed, 10)}\n"
                "Its checkpoints are kept. Put the photos back and run the same command, or add "
                "`accept_changed_data` to go on with the data as it is."
            ) from error

    def _changed_files(self) -> list[str]:
        splits = self.job.dataset.train, self.job.dataset.validation
        return [path for split in splits for path in changed_files(split, self.loaded_at)]

    def _complete(self, plan: Plan, begin: Callable[[], None]) -> dict[str, Any]:
        """Builds, trains and writes the results. The chief calls `begin` before it trains."""
        job, cluster, precision = self.job, self.cluster, self._precision
        keras.utils.set_random_seed(job.options.seed)
        # The model comes first, so that a mistake in it deletes nothing.
        with cluster.strategy.scope(), computing_in(precision):
            job.build(plan)
        cluster.on_chief(job.check_export)
        cluster.on_chief(begin)
        facts: dict[str, Any] = {"task": job.task} | plan.to_json()
        facts |= _train(job, plan, cluster, precision)
        facts["settings"] |= {"precision": precision}
        # What is said of the outputs is said again each time that they are made.
        self.warnings.on_warning = None
        for of_worker in cluster.gather_json(self.warnings.messages):
            self.warnings.add(of_worker)
        metrics = cluster.on_chief(lambda: self._finish(job.outputs(), facts))
        if cluster.is_chief and not job.keeps_checkpoints and self.folder.finished(plan.steps):
            self.folder.remove_checkpoints()
        return metrics

    def _begin(
        self, plan: Plan, split: RunSplit, earlier: dict[str, Any] | None, restarts: bool
    ) -> None:
        job, options, folder, warnings = self.job, self.job.options, self.folder, self.warnings
        warnings.add((earlier or {}).get("warnings", ()))
        photos = split.record()
        folder.begin(afresh=not earlier, phases=plan.stages)
        if restarts:
            folder.rewind()
        record = {"task": job.task} | plan.to_json()
        record |= {"flags": recipe_flags(options), "examples": plan.examples}
        # Written at each warning, so that a run which is killed and resumed still reports it.
        warnings.on_warning = lambda: folder.write(
            "run.json", record | {"warnings": warnings.messages}
        )
        warnings.on_warning()
        job.store(folder, photos)
        folder.write_config(config_text(options.command, plan.chosen | job.config(folder)))

    def _finish(self, outputs: Outputs, facts: dict[str, Any]) -> dict[str, Any]:
        job, folder = self.job, self.folder
        self.model = outputs.model
        if changed := self._changed_files():
            log.warning(
                "Photos were deleted or changed during the run, which may have used either "
                f"version:{lines(changed, 10)}"
            )
        folder.prune_checkpoints(facts["steps"])
        data = describe_data(job.dataset, job.options) | outputs.data
        return write_outputs(folder, outputs, facts | {"data": data}, self.warnings, job.dataset)


def _refuse_what_cannot_run(recipe: Recipe, xla: bool, asynchronous: bool) -> None:
    synchronized, servers = recipe.batch_norm == "synchronized", "strategy=parameter_server"
    for clashes, option, other in (
        (xla and synchronized, "xla", "batch_norm=synchronized"),
        (asynchronous and synchronized, servers, "batch_norm=synchronized"),
        (asynchronous and recipe.accumulate > 1, servers, "accumulate"),
        (asynchronous and xla, servers, "xla"),
    ):
        if clashes:
            raise InputError(f"`{option}` does not work with `{other}`. Drop one of them.")


def _train(job: Job, plan: Plan, cluster: Cluster, precision: str) -> dict[str, Any]:
    """Runs the phases, and gives their part of metrics.json."""
    options, recipe, schedule = job.options, plan.recipe, plan.schedule
    log.info(f"Devices: {counted(devices := cluster.devices())}.")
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
            xla=options.xla,
            checkpoint_seconds=options.checkpoint_seconds,
            on_epoch=options.on_epoch,
            classes_may_differ=options.accept_changed_data,
        )
        progress = loop.run(phase.prepare)
        phase.conclude(progress.step)
        named = {"stage": phase.name} if phase.name else {}
        history += [row | named | {"step": steps + row["step"]} for row in progress.history]
        steps, seconds = steps + progress.step, seconds + progress.seconds
        if loop.was_told_to_end:
            break

    facts = {"steps": steps, "seconds": seconds, "devices": devices, "history": history}
    if recipe.patience or recipe.keep_best:
        monitored = phase.task.monitored
        stalled = has_stalled(history, monitored, recipe.patience)
        facts["selection"] = {
            "best_epoch": best_epoch(history, monitored)["epoch"],
            "kept_best": recipe.keep_best,
            "stopped_early": steps < plan.steps and stalled,
            "planned_steps": plan.steps,
        }
    return facts


@contextmanager
def _with_advice(cluster: Cluster) -> Iterator[None]:
    try:
        yield
    except tf.errors.ResourceExhaustedError as error:
        remedy = (
            "start again with `overwrite` and a smaller `batch_size`"
            if cluster.servers
            else "try `accumulate=2`, and the run goes on from its last checkpoint"
        )
        raise InputError(
            f"The memory or the disk is full. If it is memory, {remedy}.\n{cause_of(error)}"
        ) from error
    except tf.errors.OpError as error:
        is_lost = isinstance(error, LOST_TASK)
        # One that has started again answers, but no longer has the variables.
        if cluster.servers and (is_lost or "remote target /job:ps" in error.message):
            raise ConnectionError(
                f"A parameter server stopped or cannot be reached. {RESUME}"
            ) from error
        if cluster.size == 1 or not is_lost:
            raise
        raise ConnectionError(
            "Another worker stopped or cannot be reached. Start all the workers again with the "
            "same command, and the run resumes from its last checkpoint."
        ) from error
