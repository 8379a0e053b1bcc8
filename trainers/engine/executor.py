"""Advances training between two checkpoints, in step. asynchronous.py has the other way."""

import threading
import time
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from trainers.engine.schedule import Schedule
from trainers.engine.step import Metrics, TrainingStep, as_floats
from trainers.engine.task import Task

# Reading a result makes the host wait for the GPU, which then waits for the host's next step.
GPU_STEPS_BETWEEN_READS = 10


class SynchronousExecutor:
    """Every replica works on every step, and all workers see a request to stop at the same one."""

    def __init__(self, task: Task, step: TrainingStep, schedule: Schedule) -> None:
        self._task = task
        self._step = step
        self._schedule = schedule
        self._between_reads = GPU_STEPS_BETWEEN_READS if tf.config.get_visible_devices("GPU") else 1

    def advance(
        self, steps: range, batches: Iterator[Any], stop: threading.Event, deadline: float
    ) -> Iterator[Metrics]:
        """Makes the first of `steps`, and more until they or `batches` end or it is time to pause.

        It yields each one's metrics. Once it has ended, the task's variables hold those updates.
        """
        unread = []
        for step, batch in zip(steps, batches, strict=False):
            unread.append(self._step(batch, step, self._schedule.rate(step), stop.is_set()))
            self._task.after_update(step)
            if (step + 1) % self._between_reads == 0:
                read, unread = list(map(as_floats, unread)), []
                stops = any(metrics["stop"] for metrics in read)
                yield from read
                if stops or time.monotonic() >= deadline:
                    return
        yield from map(as_floats, unread)
