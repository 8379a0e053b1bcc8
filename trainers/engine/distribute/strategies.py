"""From the option `strategy` to a cluster."""

import itertools
import logging
import math
import os
import signal
import socket
import time

import tensorflow as tf
from tensorflow.python.eager import context

from nin_keras.errors import InputError
from trainers.engine.distribute.cluster import Cluster
from trainers.engine.interrupts import handling

log = logging.getLogger(__name__)

Address = tuple[str, int]

SECONDS_TO_JOIN = 120
TF_CONFIG_EXAMPLE = (
    '{"cluster": {"worker": ["host0:2222", "host1:2222"]}, "task": {"type": "worker", "index": 0}}'
)
FEWEST_CPU_DEVICES = 8

_joined: dict[tuple[tuple[Address, ...], int], Cluster] = {}


class _Mirrored(tf.distribute.MirroredStrategy):
    """TensorFlow's all number their collectives alike, so a second in one process would clash."""

    _key_bases = itertools.count(1000, 1000)

    def __init__(self, devices: list[str] | None = None) -> None:
        self._collective_key_base = next(self._key_bases)
        super().__init__(devices)


def connect(strategy: str, cpu_replicas: int | None = None, worker_timeout: float = 300) -> Cluster:
    gpus = tf.config.list_physical_devices("GPU")
    if strategy == "auto":
        several = (cpu_replicas or len(gpus)) > 1
        local = "mirrored" if several else "one_device"
        strategy = "multi_worker" if os.environ.get("TF_CONFIG") else local
    if cpu_replicas and strategy != "mirrored":
        if cpu_replicas > 1:
            raise InputError(
                f"`cpu_replicas` is for `strategy=mirrored`, not {strategy}. Drop one of them."
            )
        cpu_replicas = None

    if strategy == "multi_worker":
        addresses, index = _read_tf_config()
        key = tuple(addresses), index
        # A process can join only once, so later runs in it share the cluster.
        if key not in _joined:
            _joined[key] = _join_workers(addresses, index, worker_timeout)
        return _joined[key]
    if strategy == "one_device":
        # The default strategy: TensorFlow's own placement, on the first GPU if there is one.
        return Cluster(tf.distribute.get_strategy())
    if cpu_replicas:
        _split_cpu(cpu_replicas)
        return Cluster(_Mirrored([f"CPU:{i}" for i in range(cpu_replicas)]))
    if not gpus:
        log.warning("There is no GPU, so one replica runs. `cpu_replicas=2` tries two on the CPU.")
    return Cluster(_Mirrored())


def _split_cpu(replicas: int) -> None:
    """TensorFlow's public way must come before its first operation, which a notebook has run."""
    present = len(tf.config.list_logical_devices("CPU"))
    if present == 1 < replicas:
        # It works only once, so leave room for a later run.
        context.context().set_logical_cpu_devices(max(replicas, FEWEST_CPU_DEVICES))
    elif present < replicas:
        raise InputError(
            f"This process has split the CPU into {present} devices already. For "
            f"`cpu_replicas={replicas}`, start Python again."
        )


def _join_workers(addresses: list[Address], index: int, timeout: float) -> Cluster:
    log.info("Worker %d of %d: waiting for the others.", index, len(addresses))
    _roll_call(addresses, index, timeout)
    # TensorFlow holds the GIL while it waits, so only the system can end a wait for a worker that
    # died after the roll call. Afterwards TensorFlow would swallow SIGTERM.
    signal.alarm(math.ceil(timeout) + SECONDS_TO_JOIN)
    try:
        with handling({signal.SIGINT: signal.SIG_DFL, signal.SIGTERM: signal.SIG_DFL}):
            strategy = tf.distribute.MultiWorkerMirroredStrategy()
    except RuntimeError as error:
        raise InputError(
            "Workers must join before TensorFlow's first operation, and this process has run one. "
            "Start it again, and give any `model` as a file or as a function that builds it."
        ) from error
    except tf.errors.OpError as error:
        raise InputError(
            f"Worker {index} could not join the cluster. Check that all workers have the same "
            f"cluster in TF_CONFIG, and start them again.\n{error.message}"
        ) from error
    finally:
        signal.alarm(0)
    return Cluster(strategy, index, len(addresses))


def _read_tf_config() -> tuple[list[Address], int]:
    """Every worker's address, the chief's first, and this process's place among them."""
    try:
        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        jobs = resolver.cluster_spec().as_dict()
        tasks = [(job, i) for job in ("chief", "worker") for i in range(len(jobs.get(job, [])))]
        index = tasks.index((resolver.task_type, resolver.task_id))
        parts = [jobs[job][i].rpartition(":") for job, i in tasks]
        return [(host.strip("[]"), int(port)) for host, _, port in parts], index
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(
            "`strategy=multi_worker` needs TF_CONFIG to list the workers and name this one, as in\n"
            f"  {TF_CONFIG_EXAMPLE}\nIt is {os.environ.get('TF_CONFIG') or 'not set'}."
        ) from error


def _roll_call(addresses: list[Address], index: int, timeout: float) -> None:
    """Listens on this worker's port until every other worker has been seen on its own."""
    port = addresses[index][1]
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    try:
        # On every interface, as TensorFlow does next: the address may be a proxy's.
        listener = socket.create_server(
            ("", port), family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=both
        )
    except OSError as error:
        raise InputError(
            f"Worker {index} cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
            "Stop what uses it, or choose another in TF_CONFIG."
        ) from error
    deadline = time.monotonic() + timeout
    absent = addresses[:index] + addresses[index + 1 :]
    with listener:
        while absent := list(filter(_is_silent, absent)):
            if time.monotonic() > deadline:
                raise InputError(
                    f"The workers did not all start within {timeout:g} s. Nothing answers at "
                    f"{', '.join(f'{host}:{port}' for host, port in absent)}. Start every worker, "
                    "with the same cluster in TF_CONFIG, or raise `worker_timeout`."
                )
            time.sleep(0.2)


def _is_silent(address: Address) -> bool:
    try:
        socket.create_connection(address, timeout=2).close()
    except OSError:
        return True
    return False
