"""From the option `strategy` to a cluster."""

import faulthandler
import itertools
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from nin_keras.errors import InputError
from nin_keras.logs import get_logger
from trainers.engine.devices import counted, local_devices, warn_of_unusable_gpu
from trainers.engine.distribute.cluster import Cluster
from trainers.engine.distribute.parameter_servers import ParameterServers, dismiss, serve
from trainers.engine.distribute.roll_call import roll_call
from trainers.engine.distribute.tf_config import EVALUATOR, Role, read_role, refusal
from trainers.engine.interrupts import handling

log = get_logger(__name__)

SECONDS_TO_JOIN = 120
FEWEST_CPU_DEVICES = 8
LOCAL = ("one_device", "mirrored")

_joined: dict[str, Cluster] = {}


class Mirrored(tf.distribute.MirroredStrategy):
    """Numbers its collectives apart, or a second strategy in one process would clash."""

    _key_bases = itertools.count(1000, 1000)

    def __init__(self, devices: list[str] | None = None) -> None:
        self._collective_key_base = next(self._key_bases)
        super().__init__(devices)


def take_part(strategy: str, timeout: float, run: Callable[[], Any]) -> dict[str, Any]:
    """Calls `run`, unless this task only serves the one that does. Gives the run's metrics."""
    strategy, role = _resolved(strategy)
    if role and role.job == EVALUATOR:
        log.info("The chief validates the model itself, so an evaluator has nothing to do.")
        return {}
    if not (role and strategy == "parameter_server"):
        return dict(run())
    if role.job != "chief":
        if role.job == "worker":
            warn_of_unusable_gpu()
            log.info(f"Devices: {counted(local_devices(1))}.")
        return serve(role, timeout)
    try:
        metrics = dict(run())
    except BaseException as error:
        dismiss(role, str(error) or type(error).__name__)
        raise
    dismiss(role, metrics)
    return metrics


def _resolved(strategy: str) -> tuple[str, Role | None]:
    """What TF_CONFIG makes of the strategy. It leaves "auto" where there is no cluster."""
    role = None if strategy in LOCAL else read_role()
    if not role:
        if strategy not in ("auto", *LOCAL):
            raise refusal(f"must list the tasks and name this one, for `strategy={strategy}`")
        return strategy, None
    if role.job == EVALUATOR:
        return strategy, role
    if strategy == "parameter_server" or (strategy == "auto" and "ps" in role.jobs):
        role = role.with_chief()
        if not (role.jobs.get("worker") and "ps" in role.jobs):
            raise InputError(
                "`strategy=parameter_server` needs a chief, a worker and a ps in TF_CONFIG, and it "
                f"has only {counted(job for job, _ in role.tasks)}."
            )
        return "parameter_server", role
    if "ps" in role.jobs:
        raise InputError(
            "TF_CONFIG has ps tasks, for which `strategy=multi_worker` has no use. Take them out, "
            "or use `strategy=parameter_server`."
        )
    # Vertex AI sets TF_CONFIG for a job on one machine too.
    return ("auto", None) if strategy == "auto" and len(role.tasks) == 1 else ("multi_worker", role)


def connect(
    strategy: str,
    cpu_replicas: int | None = None,
    worker_timeout: float = 300,
    all_reduce: str = "auto",
) -> Cluster:
    gpus = tf.config.get_visible_devices("GPU")
    strategy, role = _resolved(strategy)
    if strategy == "auto":
        strategy = "mirrored" if (cpu_replicas or len(gpus)) > 1 else "one_device"
    if all_reduce != "auto" and strategy != "multi_worker":
        raise InputError(f"`all_reduce` is for `strategy=multi_worker`, not {strategy}. Drop it.")
    if cpu_replicas and strategy != "mirrored":
        if cpu_replicas > 1:
            raise InputError(
                f"`cpu_replicas` is for `strategy=mirrored`, not {strategy}. Drop one of them."
            )
        cpu_replicas = None

    if role and strategy == "parameter_server":
        with _joining(role, worker_timeout):
            servers = ParameterServers(role, worker_timeout)
        return Cluster(tf.distribute.get_strategy(), servers=servers)
    if role:
        # A process can join only once, so later runs in it share the cluster.
        if (key := repr(role)) not in _joined:
            options = communication(all_reduce, len(gpus), role)
            with _joining(role, worker_timeout):
                joined = tf.distribute.MultiWorkerMirroredStrategy(role.resolver(), options)
            place = role.tasks.index((role.job, role.index))
            _joined[key] = Cluster(joined, place, len(role.tasks))
        return _joined[key]
    if strategy == "one_device":
        # The default strategy: TensorFlow's own placement, on the first GPU if there is one.
        return Cluster(tf.distribute.get_strategy())
    if cpu_replicas:
        return Cluster(Mirrored(split_cpu(cpu_replicas)))
    if not gpus:
        log.warning("There is no GPU, so one replica runs. `cpu_replicas=2` tries two on the CPU.")
    return Cluster(Mirrored())


def communication(
    all_reduce: str, gpus: int, role: Role
) -> tf.distribute.experimental.CommunicationOptions:
    """Chooses NCCL or a ring. Left to itself, TensorFlow uses gRPC's ring even for GPUs."""
    kinds = tf.distribute.experimental.CommunicationImplementation
    if all_reduce == "auto":
        # Workers on one machine may share a GPU, which NCCL refuses.
        hosts = {role.address(*task)[0] for task in role.tasks}
        all_reduce = "nccl" if gpus and len(hosts) == len(role.tasks) else "ring"
    if all_reduce == "nccl" and not gpus:
        raise InputError("`all_reduce=nccl` needs GPUs, and this worker has none. Drop it.")
    kind = kinds[all_reduce.upper()]
    return tf.distribute.experimental.CommunicationOptions(implementation=kind)


def split_cpu(replicas: int) -> list[str]:
    """Returns logical CPUs. The public way fails after any operation, as in a notebook."""
    present = len(tf.config.list_logical_devices("CPU"))
    if present == 1 < replicas:
        # It works only once, so leave room for a later run.
        context.context().set_logical_cpu_devices(max(replicas, FEWEST_CPU_DEVICES))
    elif present < replicas:
        raise InputError(
            f"This process has split the CPU into {present} devices already. For "
            f"`cpu_replicas={replicas}`, start Python again."
        )
    return [f"CPU:{index}" for index in range(replicas)]


@contextmanager
def _joining(role: Role, timeout: float) -> Iterator[None]:
    if context.context()._initialized:
        raise InputError(
            "Tasks must join before TensorFlow's first operation, and this process has run one. "
            "Start it again, and give any `model` as a file or as a function that builds it."
        )
    log.info(f"{role.name}: waiting for the other tasks, of {len(role.tasks)} in all.")
    roll_call(role, timeout)
    # TensorFlow holds the GIL while it waits, so only a native timer can end a wait for a task that
    # died after the roll call. Afterwards TensorFlow would swallow SIGTERM.
    faulthandler.dump_traceback_later(timeout + SECONDS_TO_JOIN, exit=True, file=2)
    try:
        with handling({signal.SIGINT: signal.SIG_DFL, signal.SIGTERM: signal.SIG_DFL}):
            yield
    except tf.errors.OpError as error:
        raise InputError(
            f"{role.name} could not join the cluster. Check that all tasks have the same "
            f"cluster in TF_CONFIG, and start them again.\n{error.message}"
        ) from error
    finally:
        faulthandler.cancel_dump_traceback_later()
