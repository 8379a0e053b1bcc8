"""TF_CONFIG in each platform's spelling."""

import json

import pytest
import tensorflow as tf

from nin_keras import InputError
from trainers.engine.distribute.strategies import _resolved, communication
from trainers.engine.distribute.tf_config import Role

A, B, C = ["a:2222"], ["b:2222"], ["[::1]:2222"]


@pytest.fixture
def configure(monkeypatch):
    def set_role(cluster, job, index=0):
        config = {"cluster": cluster, "task": {"type": job, "index": index}, "environment": "cloud"}
        monkeypatch.setenv("TF_CONFIG", json.dumps(config))

    return set_role


@pytest.mark.parametrize(
    ("cluster", "task", "strategy", "place"),
    [
        ({"worker": A + B}, ("worker", 1), "multi_worker", ("worker", 1)),
        ({"master": A, "worker": B}, ("master", 0), "multi_worker", ("chief", 0)),
        ({"Chief": A, "Worker": B, "Evaluator": C}, ("Worker", "0"), "multi_worker", ("worker", 0)),
        ({"chief": A, "worker": B, "ps": []}, ("chief", 0), "multi_worker", ("chief", 0)),
        ({"chief": A, "worker": B, "ps": C}, ("ps", 0), "parameter_server", ("ps", 0)),
        ({"worker": A + B, "ps": C}, ("worker", 0), "parameter_server", ("chief", 0)),
        ({"worker": A + B, "ps": C}, ("worker", 1), "parameter_server", ("worker", 0)),
    ],
)
def test_auto_follows_the_cluster(configure, cluster, task, strategy, place):
    configure(cluster, *task)
    found, role = _resolved("auto")
    assert (found, (role.job, role.index)) == (strategy, place)
    assert role.address(*role.tasks[0]) == ("a", 2222)
    assert "evaluator" not in role.resolver().cluster_spec().jobs


def test_a_job_on_one_machine_joins_no_cluster(configure, monkeypatch):
    configure({"chief": A}, "chief")
    assert _resolved("auto") == ("auto", None)
    for text in ("{}", '{"task": {"type": "master", "index": 0}, "environment": "cloud"}'):
        monkeypatch.setenv("TF_CONFIG", text)
        assert _resolved("auto") == ("auto", None)


@pytest.mark.parametrize(
    ("cluster", "task", "strategy", "message"),
    [
        ({"worker": A + B, "ps": C}, ("ps", 0), "multi_worker", "`strategy=parameter_server`"),
        ({"chief": A, "worker": B}, ("chief", 0), "parameter_server", "only chief, worker"),
        ({"worker": A, "ps": B}, ("ps", 0), "auto", "only chief, ps"),
        ({"worker": A + B}, ("worker", 2), "auto", "no worker 2"),
        ({"worker": ["a", "b"]}, ("worker", 0), "auto", "host:port"),
        ({"worker": A + A}, ("worker", 0), "auto", "address of its own"),
        ({"chief": A, "master": B}, ("chief", 0), "auto", "one chief"),
        ({"workerpool0": A}, ("workerpool0", 0), "auto", "not workerpool0"),
    ],
)
def test_a_cluster_that_cannot_work_is_explained(configure, cluster, task, strategy, message):
    configure(cluster, *task)
    with pytest.raises(InputError, match=message):
        _resolved(strategy)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"sparseCluster": {"worker": {"0": A[0]}}, "task": {"type": "worker"}}, "DynamicWorker"),
        ({"Cluster": {"worker": A + B}, "task": {"type": "worker"}}, 'under "cluster"'),
        ({"task": {"type": "worker", "index": 1}}, 'under "cluster"'),
        ({"cluster": {}, "task": {"type": "ps", "index": 0}}, 'under "cluster"'),
    ],
)
def test_one_of_several_tasks_never_trains_alone(monkeypatch, config, message):
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    with pytest.raises(InputError, match=message):
        _resolved("auto")


def test_an_evaluator_ends_at_once_without_failing_the_job(configure, command, tmp_path):
    configure({"chief": A, "worker": B}, "evaluator")
    outcome = command("train", "--data=sample", f"--output_dir={tmp_path}/run")
    assert (outcome.status, outcome.stdout) == (0, "This task took no part in the run.\n")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("flag", "gpus", "second", "kind"),
    [
        ("auto", 8, B, "NCCL"),
        ("ring", 8, B, "RING"),
        ("auto", 0, B, "RING"),
        ("auto", 1, ["a:2223"], "RING"),
        ("nccl", 1, ["a:2223"], "NCCL"),
    ],
)
def test_gpus_on_separate_machines_use_nccl(flag, gpus, second, kind):
    wanted = tf.distribute.experimental.CommunicationImplementation[kind]
    role = Role({"worker": A + second}, "worker", 0)
    assert communication(flag, gpus, role).implementation == wanted
