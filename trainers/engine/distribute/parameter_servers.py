"""A cluster in which the chief gives orders, and the workers and servers only carry them out."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import tensorflow as tf

from nin_keras.errors import InputError
from nin_keras.logs import get_logger
from trainers.engine.distribute.roll_call import is_silent, listener
from trainers.engine.distribute.tf_config import Role

log = get_logger(__name__)

SECONDS_TO_DELIVER = 10
# A step holds one while it waits for its operators, so a task with one core would hang.
FEWEST_THREADS = 4
# The chief sends each new function to every task, and would wait a quarter of an hour for one that
# has vanished. With these, data may go unacknowledged for 20 s. Servers refuse more frequent pings.
KEEPALIVE = "grpc.keepalive_time_ms=300000,grpc.keepalive_timeout_ms=20000"
RESUME = "Start all the tasks again with the same command, and the run resumes."


class _Coordinator(tf.distribute.coordinator.ClusterCoordinator):
    def __del__(self) -> None:
        """TensorFlow's waits for any lost worker, and so would keep Python from exiting."""


class ParameterServers:
    """The chief's hold on the other tasks."""

    def __init__(self, role: Role, timeout: float) -> None:
        os.environ.setdefault("TF_GRPC_DEFAULT_OPTIONS", KEEPALIVE)
        self.strategy = tf.distribute.ParameterServerStrategy(role.resolver())
        self.coordinator = _Coordinator(self.strategy)
        self.workers = len(role.jobs["worker"])
        self.timeout = timeout
        self._role = role
        self._absent: set[int] = set()

    @property
    def devices(self) -> list[str]:
        """The kind that each worker computes on."""
        gpus = [tf.DeviceSpec.from_string(d.name) for d in tf.config.list_logical_devices("GPU")]
        with_gpu = {gpu.task for gpu in gpus if gpu.job == "worker"}
        return ["GPU" if index in with_gpu else "CPU" for index in range(self.workers)]

    def report_absences(self) -> None:
        absent = {i for i in range(self.workers) if is_silent(self._role.address("worker", i))}
        for index in sorted(absent - self._absent):
            log.warning(f"The worker at {self._role.jobs['worker'][index]} stopped answering.")
        for index in sorted(self._absent - absent):
            log.info(f"The worker at {self._role.jobs['worker'][index]} is back.")
        self._absent = absent


def dismiss(role: Role, outcome: dict[str, Any] | str) -> None:
    """Ends `serve` in every task that can be reached, with the run's metrics or its error."""
    for job, index in role.tasks[1:]:
        if not is_silent(role.address(job, index)):
            target = f"grpc://{role.jobs[job][index]}"
            # It may exit before it has answered.
            mailbox = _mailbox(target, job, index, SECONDS_TO_DELIVER)
            with suppress(tf.errors.OpError), mailbox as (session, queue):
                session.run(queue.enqueue(json.dumps(outcome)))


def serve(role: Role, timeout: float) -> dict[str, Any]:
    """Works for the chief, or for its successor, until the run ends. Returns its metrics."""
    listener(role).close()
    threads = max(os.cpu_count() or 1, FEWEST_THREADS)
    # A step uses one GPU, and TensorFlow refuses workers that have different numbers of them.
    gpus = {"GPU": int(role.job == "worker")}
    config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=threads, device_count=gpus)
    server = tf.distribute.Server(role.jobs, role.job, role.index, "grpc", config)
    log.info(f"{role.name}: serving the chief at {role.jobs['chief'][0]}.")
    with _mailbox(server.target, role.job, role.index) as (session, queue):
        letters, seen_at = queue.size(), time.monotonic()
        while not session.run(letters):
            if not is_silent(role.address("chief", 0)):
                seen_at = time.monotonic()
            elif time.monotonic() - seen_at > timeout and not session.run(letters):
                raise ConnectionError(f"The chief has not answered for {timeout:g} s. {RESUME}")
            time.sleep(0.5)
        outcome = json.loads(session.run(queue.dequeue()))
    if isinstance(outcome, str):
        raise InputError(f"The chief stopped: {outcome}")
    return dict(outcome)


@contextmanager
def _mailbox(
    target: str, job: str, index: int, seconds: int = 0
) -> Iterator[tuple[Any, tf.queue.FIFOQueue]]:
    """A queue in one task. Only sessions share a resource by name, and need no other task."""
    task = f"/job:{job}/task:{index}"
    config = tf.compat.v1.ConfigProto(device_filters=[task], operation_timeout_in_ms=1000 * seconds)
    with tf.Graph().as_default(), tf.device(f"{task}/device:CPU:0"):
        queue = tf.queue.FIFOQueue(1, tf.string, shapes=[()], shared_name="outcome")
        with tf.compat.v1.Session(target, config=config) as session:
            yield session, queue
