"""TF_CONFIG, as Kubeflow, Vertex AI and people write it."""

import json
import os
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from nin_keras.errors import InputError

EXAMPLE = (
    '{"cluster": {"worker": ["host0:2222", "host1:2222"]}, "task": {"type": "worker", "index": 0}}'
)
JOBS = ("chief", "worker", "ps")
EVALUATOR = "evaluator"

Address = tuple[str, int]


@dataclass(frozen=True)
class Role:
    """A cluster, without its evaluators, and this process's place in it."""

    jobs: dict[str, list[str]]
    job: str
    index: int

    @property
    def name(self) -> str:
        return "The chief" if self.job == "chief" else f"{self.job.capitalize()} {self.index}"

    @property
    def tasks(self) -> list[tuple[str, int]]:
        """The chief first."""
        return [(job, index) for job in JOBS for index in range(len(self.jobs.get(job, ())))]

    def address(self, job: str, index: int) -> Address:
        host, _, port = self.jobs[job][index].rpartition(":")
        if not (host and 0 < int(port) < 2**16):
            raise ValueError(self.jobs[job][index])
        return host.strip("[]"), int(port)

    def with_chief(self) -> "Role":
        """Where none is named, worker 0 is the chief."""
        if "chief" in self.jobs or "worker" not in self.jobs:
            return self
        first, *rest = self.jobs["worker"]
        jobs = self.jobs | {"chief": [first], "worker": rest}
        if (self.job, self.index) == ("worker", 0):
            return Role(jobs, "chief", 0)
        return Role(jobs, self.job, self.index - (self.job == "worker"))

    def resolver(self) -> tf.distribute.cluster_resolver.ClusterResolver:
        return tf.distribute.cluster_resolver.SimpleClusterResolver(
            tf.train.ClusterSpec(self.jobs),
            task_type=self.job,
            task_id=self.index,
            num_accelerators={"GPU": len(tf.config.get_visible_devices("GPU"))},
            rpc_layer="grpc",
        )


def read_role() -> Role | None:
    """Returns this process's role, or None if TF_CONFIG names no cluster."""
    text = os.environ.get("TF_CONFIG", "").strip()
    try:
        config = json.loads(text or "{}")
        if not config.get("cluster"):
            _require_alone(config)
            return None
        listed = tf.train.ClusterSpec(config["cluster"]).as_dict()
        jobs = {_job(name): list(tasks) for name, tasks in listed.items() if tasks}
        jobs.pop(EVALUATOR, None)
        role = Role(jobs, _job(config["task"]["type"]), int(config["task"].get("index", 0)))
        addresses = [role.address(*task) for task in role.tasks]
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise refusal("must list the tasks as host:port, and name this one") from error
    if others := jobs.keys() - JOBS:
        raise refusal(f"may have only {', '.join(JOBS)} and {EVALUATOR} tasks, not {min(others)}")
    if len(jobs.get("chief", ())) > 1 or {"chief", "master"} <= listed.keys():
        raise refusal("may have only one chief")
    if len(set(addresses)) < len(addresses):
        raise refusal("must give each task an address of its own")
    if role.job != EVALUATOR and (role.job, role.index) not in role.tasks:
        raise refusal(f"must name a task of its cluster, which has no {role.job} {role.index}")
    return role


def _require_alone(config: dict[str, Any]) -> None:
    """Refuses signs of other tasks, each of which would train alone into the same folder."""
    if config.get("sparseCluster"):
        raise refusal(
            "must list every task, and Kubeflow's sparseCluster lists only this worker. Remove "
            "enableDynamicWorker from the TFJob"
        )
    task = config.get("task") or {}
    is_first = _job(task.get("type", "chief")) in JOBS[:2] and not int(task.get("index", 0))
    if not is_first or any(value for key, value in config.items() if "cluster" in key.lower()):
        raise refusal('must list the tasks under "cluster", or be unset to train alone')


def refusal(rule: str) -> InputError:
    found = os.environ.get("TF_CONFIG") or "not set"
    return InputError(f"TF_CONFIG {rule}. An example:\n  {EXAMPLE}\nIt is {found}.")


def _job(name: str) -> str:
    name = name.lower()
    return "chief" if name == "master" else name
