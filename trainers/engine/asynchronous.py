"""Asynchronous SGD against parameter servers, as in DistBelief (Dean et al., 2012)."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import tensorflow as tf

from nin_keras.logs import get_logger
from trainers.engine.distribute.parameter_servers import RESUME, ParameterServers
from trainers.engine.schedule import Schedule
from trainers.engine.step import Metrics, TrainingStep, as_floats, step_numbers
from trainers.engine.task import Task

log = get_logger(__name__)

# One that it works on, and one that waits for it.
STEPS_FOR_EACH_WORKER = 2
# A step is given up after this many seconds, or this multiple of the slowest that came back.
LEAST_PATIENCE, PATIENCE_FACTOR = 10, 3


class AsynchronousExecutor:
    """Whichever worker is free takes the next batch from the chief, and updates the servers.

    The task's own variables stay on the chief, which validates, saves and exports as if it were
    alone. Only the traced step is pointed at their copies on the servers.
    """

    def __init__(
        self, task: Task, step: TrainingStep, schedule: Schedule, servers: ParameterServers
    ) -> None:
        self._task = task
        self._step = step
        self._schedule = schedule
        self._servers = servers
        self._function: Any = None
        self._copies: dict[Any, tf.Variable] = {}
        self._slowest = 0.0

    def advance(
        self, steps: range, batches: Iterator[Any], stop: threading.Event, deadline: float
    ) -> Iterator[Metrics]:
        work, results = zip(steps, batches, strict=False), _Results()
        last: Metrics | None = None
        is_open = True
        while is_open or results.awaited:
            if is_open and results.awaited < STEPS_FOR_EACH_WORKER * self._servers.workers:
                if item := next(work, None):
                    results.start(self._send(*item).fetch)
                is_open = bool(item) and not stop.is_set() and time.monotonic() < deadline
                continue
            patience = max(LEAST_PATIENCE, PATIENCE_FACTOR * self._slowest)
            try:
                may_give_up = last and not is_open
                parts, seconds = results.next(patience if may_give_up else self._servers.timeout)
            except queue.Empty:
                if not (last and may_give_up):
                    raise self._silence("No worker has finished a step") from None
                # Across a cut link, neither an answer nor an error ever comes.
                log.warning("A worker's step did not come back, so training went on without it.")
                yield from [last | {"stop": stop.is_set()}] * results.awaited
                break
            self._slowest = max(self._slowest, seconds)
            yield (last := as_floats(parts) | {"stop": stop.is_set()})
        self._on_servers(self._pull)
        self._servers.report_absences()

    def _send(self, step: int, batch: Any) -> Any:
        arguments = (batch, step_numbers(0, step, self._schedule.rate(step), stop=False))
        if self._function is None:
            function = tf.function(self._update, autograph=False).get_concrete_function(*arguments)
            # A function lists the variables that it reads, but not those that only a kernel writes.
            known = {id(v.handle): v for v in (*function.variables, *self._step.variables)}
            used = [known[id(tensor)] for tensor in function.captured_inputs if id(tensor) in known]
            self._on_servers(partial(self._push, used))
            handles = {id(ref.deref().handle): copy.handle for ref, copy in self._copies.items()}
            function.set_external_captures(
                [handles.get(id(tensor), tensor) for tensor in function.captured_inputs]
            )
            self._function = function
        return self._servers.coordinator.schedule(self._function, arguments)

    def _update(self, batch: Any, numbers: tf.Tensor) -> list[dict[str, tf.Tensor]]:
        metrics = self._step.part(batch, numbers, last=True)
        self._task.after_update(tf.cast(numbers[1], tf.int64))
        return [metrics]

    def _push(self, variables: list[tf.Variable]) -> None:
        """Copies variables to the servers, by shape, so a weight is with its momentum and mean."""
        strategy = self._servers.strategy
        first_of_shape: dict[tuple[int, ...], tf.Variable] = {}
        with strategy.scope():
            for variable in variables:
                first = first_of_shape.get(shape := tuple(variable.shape))
                beside = strategy.extended.colocate_vars_with
                with nullcontext() if first is None else beside(first):
                    copy = self._copies[variable.ref()] = tf.Variable(variable.numpy())
                first_of_shape.setdefault(shape, copy)

    def _pull(self) -> None:
        for variable in self._step.variables:
            if variable.ref() in self._copies:
                variable.assign(self._copies[variable.ref()].numpy())

    def _on_servers(self, work: Callable[[], None]) -> None:
        results = _Results()
        results.start(work)
        try:
            results.next(self._servers.timeout)
        except queue.Empty:
            raise self._silence("A parameter server has not answered") from None

    def _silence(self, what: str) -> ConnectionError:
        return ConnectionError(f"{what} for {self._servers.timeout:g} s. {RESUME}")


class _Results:
    """Collects calls that may never return. A pool's threads would keep the process alive."""

    def __init__(self) -> None:
        self.awaited = 0
        self._done: queue.SimpleQueue[tuple[Any, float]] = queue.SimpleQueue()

    def start(self, call: Callable[[], Any]) -> None:
        def run() -> None:
            started = time.monotonic()
            try:
                result = call()
            except Exception as error:
                result = error
            self._done.put((result, time.monotonic() - started))

        self.awaited += 1
        threading.Thread(target=run, daemon=True).start()

    def next(self, timeout: float) -> tuple[Any, float]:
        """The first to finish, and the seconds that it took."""
        result, seconds = self._done.get(timeout=timeout)
        self.awaited -= 1
        if isinstance(result, Exception):
            raise result
        return result, seconds
