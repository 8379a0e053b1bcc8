"""The training loop. Keras 3's `fit` cannot run on several workers, and clips before it reduces."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from nin_keras.data.images.storage import ChangedPhotoError
from nin_keras.errors import InputError
from nin_keras.logs import get_logger
from trainers.engine.asynchronous import AsynchronousExecutor
from trainers.engine.best_epoch import BestWeights, has_stalled
from trainers.engine.checkpoints import Checkpoint, Checkpoints, Progress
from trainers.engine.distribute.cluster import Cluster
from trainers.engine.executor import SynchronousExecutor
from trainers.engine.interrupts import stop_requests
from trainers.engine.monitor import Monitor
from trainers.engine.schedule import Schedule
from trainers.engine.step import TrainingStep
from trainers.engine.task import Task

log = get_logger(__name__)

UNREADABLE = (ChangedPhotoError, tf.errors.OpError)


def distributed_batches(task: Task, cluster: Cluster, batch_size: int, start: int) -> Iterator[Any]:
    """The task's global batches from step `start` on, dealt out to the replicas."""
    batches = task.batches(start, cluster.index, cluster.size)
    # Knowing that it is endless spares the workers a vote at each step on whether it has ended.
    batches = batches.rebatch(batch_size // cluster.replicas, drop_remainder=True).repeat()
    gpus = tf.config.list_logical_devices("GPU")
    # The other strategies do this themselves.
    if gpus and cluster.strategy is tf.distribute.get_strategy() and not cluster.servers:
        batches = batches.apply(tf.data.experimental.prefetch_to_device(gpus[0].name, 2))
    return iter(cluster.strategy.distribute_datasets_from_function(lambda _: batches))


class _Feed(Iterator[Any]):
    """Batches that end at an unreadable photo, so that the steps under way finish first."""

    def __init__(self, batches: Iterator[Any]) -> None:
        self._batches = batches
        self.error: Exception | None = None
        self.waited = 0.0

    def __next__(self) -> Any:
        started = time.monotonic()
        try:
            return next(self._batches)
        except UNREADABLE as error:
            self.error = error
            raise StopIteration from None
        finally:
            self.waited += time.monotonic() - started


@dataclass(eq=False)
class Loop:
    """Trains a task to the end of its schedule, from the newest checkpoint in `folder` if any."""

    task: Task
    schedule: Schedule
    cluster: Cluster
    folder: Path
    """For checkpoints and TensorBoard logs. Only the chief reads or writes it."""
    stage: str = ""
    """Names a subfolder of each, for a run that trains several times."""
    scale_loss: bool = False
    """Whether the task computes in float16."""
    xla: bool = False
    checkpoint_seconds: float = 300
    on_epoch: Callable[[dict[str, Any]], Any] | None = None
    """Gets each epoch's row of the history. If it returns True, training ends there."""
    classes_may_differ: bool = False
    """Whether a checkpoint whose shapes differ gives starting weights."""

    def __post_init__(self) -> None:
        task, schedule, cluster = self.task, self.schedule, self.cluster
        self._logs = self.folder / "logs" / self.stage if cluster.is_chief else None
        self._checkpoints = Checkpoints(self.folder / "checkpoints" / self.stage)
        self._step = TrainingStep(
            task, schedule.recipe, cluster.strategy, self.scale_loss, self.xla
        )
        self._executor = (
            AsynchronousExecutor(task, self._step, schedule, cluster.servers)
            if cluster.servers
            else SynchronousExecutor(task, self._step, schedule)
        )
        self.was_told_to_end = False
        self._best = BestWeights(task.variables if schedule.recipe.keep_best else [])
        self._variables = [*self._step.variables, *self._best.variables]

    def run(self, prepare: Callable[[], None] = lambda: None) -> Progress:
        """Trains, and ends with the best epoch's weights or the Polyak average if asked to.

        Args:
            prepare: Sets the starting weights. The chief calls it unless the run resumes.

        Raises:
            KeyboardInterrupt: After saving, on Ctrl-C or SIGTERM to any worker.
        """
        progress = self._start(prepare)
        if not self._is_over(progress):
            with closing(Monitor(self.schedule, progress.step, self._logs)) as monitor:
                self._train(progress, monitor)
        self._step.average.copy_to_weights()
        self._best.restore()
        return progress

    def _is_over(self, progress: Progress) -> bool:
        stalled = has_stalled(progress.history, self.task.monitored, self.schedule.recipe.patience)
        return stalled or (progress.step >= self.schedule.steps and not progress.epoch_sums)

    def _awaits_validation(self, progress: Progress) -> bool:
        step, schedule = progress.step, self.schedule
        ends_epoch = step % schedule.steps_per_epoch == 0 or step >= schedule.steps
        return ends_epoch and bool(progress.epoch_sums)

    def _start(self, prepare: Callable[[], None]) -> Progress:
        """Gives every worker the chief's state, so that they need no shared file system."""

        def chief_state() -> bytes:
            if not self.cluster.is_chief:
                return b""
            if newest := self._checkpoints.newest():
                if self.classes_may_differ and not newest.fits(self._variables):
                    self._checkpoints.rewind()
                elif newest.progress.step:
                    return newest.to_bytes()
                log.warning(
                    "The classes have changed, so the schedule started again from the weights "
                    "that the run had reached."
                )
                newest.restore_what_fits(self.task.variables)
            prepare()
            return Checkpoint.of(Progress(), self._variables).to_bytes()

        state = self.cluster.gather(self.cluster.on_all(chief_state))[0]
        progress = Checkpoint.from_bytes(state).restore(self._variables)
        if progress.step:
            log.info("Resuming after step %d of %d.", progress.step, self.schedule.steps)
        return progress

    def _train(self, progress: Progress, monitor: Monitor) -> None:
        schedule = self.schedule
        batch_size = schedule.recipe.batch_size
        feed = _Feed(distributed_batches(self.task, self.cluster, batch_size, progress.step))
        with stop_requests() as stop_requested:
            while not self._is_over(progress):
                stop = False
                # A run that was stopped by a validation photo resumes with that validation.
                if not self._awaits_validation(progress):
                    stop = self._advance(progress, feed, monitor, stop_requested)
                if epoch_over := self._awaits_validation(progress):
                    monitor.epoch(self._close_epoch(progress), self.task.monitored[0].lstrip("-"))
                self._save(progress)
                if stop:
                    self.cluster.gather(b"")  # a worker that left now would end the chief's save
                    raise KeyboardInterrupt(
                        f"Stopped after step {progress.step} of {schedule.steps}, and saved. "
                        "Run the same command to resume."
                    )
                if epoch_over and self._is_told_to_end(progress):
                    break
        if progress.step < schedule.steps:
            log.info("Ending early, after epoch %d.", progress.history[-1]["epoch"])

    def _is_told_to_end(self, progress: Progress) -> bool:
        told = self.on_epoch and self.on_epoch(dict(progress.history[-1]))
        # A callback that only logs or plots may return anything, such as a count of bytes.
        told = isinstance(told, bool | np.bool_) and bool(told)
        self.was_told_to_end = any(self.cluster.gather_json(told))
        return self.was_told_to_end

    def _advance(
        self, progress: Progress, feed: _Feed, monitor: Monitor, stop: threading.Event
    ) -> bool:
        """Trains until a checkpoint is due, and tells whether any worker wants to stop."""
        schedule, since, stops = self.schedule, time.monotonic(), False
        end = min(schedule.epoch_of(progress.step) * schedule.steps_per_epoch, schedule.steps)
        steps, deadline = range(progress.step, end), since + self.checkpoint_seconds
        for metrics in self._executor.advance(steps, feed, stop, deadline):
            if metrics["diverged"] or not math.isfinite(metrics["loss"]):
                raise self._divergence(progress.step)
            stops |= metrics["stop"] > 0
            seconds = time.monotonic() - since
            monitor.step(progress.step, metrics["loss"], seconds, feed.waited)
            since, feed.waited = since + seconds, 0.0
            progress.step += 1
            progress.seconds += seconds
            for name, value in (metrics | {"steps": 1, "seconds": seconds}).items():
                if name not in ("stop", "diverged"):
                    progress.epoch_sums[name] = progress.epoch_sums.get(name, 0) + value
        # A finite gradient can still overflow a weight, which only the next step would show.
        if not all(np.isfinite(weight.numpy()).all() for weight, _ in self.task.trainable):
            raise self._divergence(progress.step - 1)
        if feed.error:
            with self._saving_if_unreadable(progress):
                raise feed.error
        return stops

    def _close_epoch(self, progress: Progress) -> dict[str, Any]:
        last_step = progress.step - 1
        with self._saving_if_unreadable(progress):
            validation = self.task.validate()
        if not all(map(math.isfinite, validation.values())):
            raise self._divergence(last_step)
        sums, progress.epoch_sums = progress.epoch_sums, {}
        steps, seconds = sums.pop("steps"), sums.pop("seconds")
        row = {
            "epoch": self.schedule.epoch_of(last_step),
            "step": progress.step,
            **{name: total / steps for name, total in sums.items()},
            **{f"val_{name}": value for name, value in validation.items()},
            "learning_rate": self.schedule.rate(last_step),
            "images_per_second": steps * self.schedule.recipe.batch_size / seconds,
        }
        progress.history.append(row)
        self._best.update(progress.history, self.task.monitored)
        return row

    @contextmanager
    def _saving_if_unreadable(self, progress: Progress) -> Iterator[None]:
        """Saves if a photo cannot be read. It is for between updates, when the state is whole."""
        try:
            yield
        except UNREADABLE:
            if progress.step and self.cluster.is_chief:
                self._save(progress)
                log.info("Stopped after step %d, and saved.", progress.step)
            raise

    def _save(self, progress: Progress) -> None:
        if self.cluster.is_chief:
            self._checkpoints.save(Checkpoint.of(progress, self._variables))

    def _divergence(self, step: int) -> InputError:
        lower = f"`learning_rate={self.schedule.recipe.learning_rate / 10:.3g}`"
        return InputError(
            f"Training diverged at step {step + 1}: the loss or its gradient is not finite. Start "
            f"again with `overwrite` and a lower rate, such as {lower}. "
            "`clip_norm=1`, `batch_norm=True` and `precision=float32` also help."
        )
