"""All that a CPU can show of training on a GPU."""

import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

from nin_keras import InputError
from trainers import api
from trainers.engine import executor
from trainers.engine.checkpoints import Checkpoints
from trainers.engine.step import TrainingStep
from trainers.tasks import device_check

STORED = Path(__file__).parents[2] / "contract/stored"
SHORT = ["--data=sample", "--max_steps=1", "--width=0.1", "--export=false"]
TINY = {"width": 0.1, "batch_size": 2, "image_size": 64}
CHECK = ["--width=0.1", "--image_size=32", "--batch_size=2", "--seconds=0.01"]


@pytest.fixture
def driver(tmp_path, monkeypatch):
    if tf.config.list_physical_devices("GPU"):
        pytest.skip("this machine's GPU works")
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def test_a_driver_without_cuda_is_warned_of_unless_it_is_hidden(
    driver, command, tmp_path, monkeypatch
):
    metrics = command("train", *SHORT, f"--output_dir={tmp_path}/a", "--json").json
    assert [text for text in metrics["warnings"] if "NVIDIA driver" in text and "[gpu]" in text]
    assert [name[:3] for name in metrics["devices"]] == ["CPU"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    metrics = command("train", *SHORT, f"--output_dir={tmp_path}/b", "--json").json
    assert not [text for text in metrics["warnings"] if "NVIDIA" in text]


@pytest.fixture
def reading_late(monkeypatch):
    """As on a GPU. It gives the number of steps made when each one's metrics were read."""
    made, as_floats, reads = [], executor.as_floats, []
    step = TrainingStep.__call__
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["GPU:0"])
    monkeypatch.setattr(executor, "GPU_STEPS_BETWEEN_READS", 3)
    monkeypatch.setattr(TrainingStep, "__call__", lambda *given: made.append(1) or step(*given))
    monkeypatch.setattr(executor, "as_floats", lambda x: reads.append(len(made)) or as_floats(x))
    return reads


def test_metrics_are_read_in_groups_and_are_the_same(fit, regression, request):
    expected = fit(regression(), "each")
    reads = request.getfixturevalue("reading_late")
    found = fit(regression(), "late")
    assert reads == [3, 3, 3, 4, 6, 6, 8, 8, 9, 12, 12, 12]
    assert [row["loss"] for row in found.history] == [row["loss"] for row in expected.history]


@pytest.mark.parametrize("step", [4, 5, 7])
def test_a_late_read_saves_no_diverged_weights(fit, regression, reading_late, tmp_path, step):
    task = regression()
    task.inputs[step] = np.nan
    with pytest.raises(InputError, match=f"diverged at step {step + 1}:"):
        fit(task)
    assert Checkpoints(tmp_path / "run/checkpoints").newest().progress.step == 4


def test_weights_that_overflow_in_the_last_step_are_not_saved(fit, regression, tmp_path):
    task = regression(gain=1e3)
    task.validate = dict
    with pytest.raises(InputError, match="diverged at step 1:"):
        fit(task, learning_rate=1e38, max_steps=1)
    assert not list(tmp_path.rglob("*.npz"))


@pytest.mark.slow
def test_xla_makes_the_same_updates(tmp_path):
    options = {"arch": "googlenet", "last_module": "3a", "width": 0.1, "max_steps": 2}
    options |= {"batch_size": 8, "precision": "float32", "export": False, "learning_rate": 0.001}
    plain, compiled = (
        api.train("sample", xla=xla, output_dir=tmp_path / str(xla), **options).model
        for xla in (False, True)
    )
    for found, expected in zip(compiled.get_weights(), plain.get_weights(), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-2, atol=1e-4)


@pytest.mark.slow
def test_the_check_times_each_case_and_compares_two_replicas_with_one(process):
    found = process("devices", *CHECK, "--cpu_replicas=2", "--json").json
    assert found["passed"]
    assert found["difference_from_cpu"] < 1e-3
    cases = [(row["xla"], row["replicas"]) for row in found["speeds"] if row["images_per_second"]]
    assert cases[-3:] == [(False, 1), (True, 1), (False, 2)]


@pytest.mark.slow
def test_the_check_fails_if_replicas_do_not_share_their_gradients(command, monkeypatch):
    monkeypatch.setattr(TrainingStep, "_mean_over_replicas", lambda self, values: values)
    monkeypatch.setattr(device_check._Trial, "images_per_second", lambda *_: 1.0)
    outcome = command("devices", *CHECK, "--cpu_replicas=2")
    assert outcome.status == 1
    assert "FAILED" in outcome.stdout


def has_gpu_kernel(node):
    def allows(constraint):
        given = node.attr[constraint.name]
        return {*(given.list.type or [given.type])} <= {*constraint.allowed_values.list.type}

    return any(
        kernel.device_type in ("GPU", "DEFAULT") and all(map(allows, kernel.constraint))
        for kernel in kernels.get_registered_kernels_for_op(node.op).kernel
    )


class TracedError(Exception):
    pass


def in_each_precision(name, run, **options):
    return [
        pytest.param(run, options | {"precision": precision}, id=f"{name}-{precision}")
        for precision in ("float32", "bfloat16", "float16")
    ]


@pytest.mark.slow
@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this build has no GPU kernels")
@pytest.mark.parametrize(
    ("run", "options"),
    [
        *in_each_precision("nin", api.train, data="sample", width=0.1, dropout=0.1),
        pytest.param(api.train, {"data": "sample", "width": 0.1, "accumulate": 2}, id="in-parts"),
        *in_each_precision("googlenet", api.imagenet, data="sample", **TINY),
        *in_each_precision("paper", api.imagenet, data="sample", recipe="googlenet", **TINY),
        *in_each_precision("mobilenet", api.train, data="sample", arch="mobilenet_v4", **TINY),
        *in_each_precision("detector", api.train_detector, data=STORED / "shapes", **TINY),
        *in_each_precision(
            "rcnn", api.train_detector, data=STORED / "shapes", recipe="rcnn", width=0.1
        ),
        *(
            pytest.param(
                api.compress,
                {"data": "sample", "model": STORED / "v1/model.keras", "stages": stage},
                id=stage,
            )
            for stage in ("prune", "cluster", "qat")
        ),
    ],
)
def test_every_operator_of_the_step_has_a_gpu_kernel(run, options, monkeypatch, tmp_path):
    def trace(step, batch, *_):
        # Our layers choose other operators where there is a GPU.
        monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["GPU:0"])
        numbers = tf.TensorSpec([4], tf.float64)
        raise TracedError(step._run.get_concrete_function(batch, numbers, True).graph)

    monkeypatch.setattr(TrainingStep, "__call__", trace)
    with pytest.raises(TracedError) as traced:
        run(output_dir=tmp_path, **options)
    graph = traced.value.args[0].as_graph_def()
    nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
    assert len(nodes) > 100
    # Inputs are never run, and the only text is the message of one of tfmot's assertions.
    used = [n for n in nodes if n.op != "Placeholder" and n.attr["dtype"].type != tf.string]
    assert {(node.op, node.attr["T"].type) for node in used if not has_gpu_kernel(node)} == set()


def test_an_operator_with_no_gpu_kernel_is_seen():
    graph = tf.function(tf.strings.as_string).get_concrete_function(tf.zeros([])).graph
    [node] = [node for node in graph.as_graph_def().node if node.op == "AsString"]
    assert not has_gpu_kernel(node)
