"""Replicas and workers, as real processes, against one device."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest

from benchmarks.crash_resume import saved_step

pytestmark = pytest.mark.slow


@pytest.fixture
def workers():
    """Starts a loopback worker for each list of flags, in a cluster of two."""
    started = []

    def start(*flags_of_each):
        with ExitStack() as stack:
            ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
            cluster = {"worker": [f"127.0.0.1:{port.getsockname()[1]}" for port in ports]}
        for index, flags in enumerate(flags_of_each):
            config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
            worker = subprocess.Popen(
                [sys.executable, "-m", "trainers.train", "--strategy=multi_worker", *flags],
                env=os.environ | {"TF_CONFIG": json.dumps(config)},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
            )
            started.append(worker)
        return started[-len(flags_of_each) :]

    yield start
    for worker in started:
        worker.kill()
        worker.wait()


def ending(worker, seconds=180):
    stderr = worker.communicate(timeout=seconds)[1]
    return worker.returncode, stderr


@pytest.fixture
def assert_same_run(last_checkpoint):
    def check(folder, other):
        for found, expected in zip(last_checkpoint(folder), last_checkpoint(other), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-5)
        rows = [json.loads((f / "metrics.json").read_text())["history"] for f in (folder, other)]
        for found, expected in zip(*rows, strict=True):
            for name in ("loss", "val_loss", "val_top1"):
                assert found[name] == pytest.approx(expected[name], rel=1e-3)

    return check


def test_two_replicas_make_the_same_update(process, command, tiny, tmp_path, assert_same_run):
    flags = [*tiny, "--max_steps=4", "--batch_norm=false", "--dropout=0", "--clip_norm=0.1"]
    flags.append("--quantization=none")
    mirrored = ["--strategy=mirrored", "--cpu_replicas=2"]
    two = process("train", *flags, *mirrored, f"--output_dir={tmp_path}/two")
    assert two.status == 0, two.stderr
    assert "replicas: 2" in two.stderr
    assert command("train", *flags, f"--output_dir={tmp_path}/one").status == 0
    assert_same_run(tmp_path / "two", tmp_path / "one")


def test_workers_survive_a_kill_and_match_one_process(
    workers, command, tiny, tmp_path, assert_same_run
):
    # A low rate keeps rounding differences from growing.
    flags = [*tiny, "--epochs=6", "--batch_norm=synchronized", "--dropout=0"]
    flags += ["--learning_rate=0.001", "--quantization=none"]
    both = [[*flags, f"--output_dir={tmp_path / name}"] for name in ("chief", "other")]
    chief, other = workers(*both)
    while not saved_step(tmp_path / "chief"):
        assert chief.poll() is None, ending(chief)
        time.sleep(0.002)
    other.kill()
    status, stderr = ending(chief, seconds=60)
    assert status == 2
    assert "Start all the workers again" in stderr

    for status, stderr in map(ending, workers(*both)):
        assert status == 0, stderr
        assert "Resuming after step" in stderr
    assert not (tmp_path / "other").exists()
    assert command("train", *flags, f"--output_dir={tmp_path}/one").status == 0
    assert_same_run(tmp_path / "chief", tmp_path / "one")


def test_workers_that_disagree_both_say_how(workers, tiny, tmp_path):
    flags = [*tiny, f"--output_dir={tmp_path}"]
    for status, stderr in map(ending, workers(flags, [*flags, "--seed=3"])):
        assert status == 2
        assert "seed: 0 → 3" in stderr


def test_a_worker_that_never_arrives_is_named(workers, tiny, tmp_path):
    [chief] = workers([*tiny, f"--output_dir={tmp_path}", "--worker_timeout=1"])
    status, stderr = ending(chief)
    assert status == 2
    assert "Nothing answers at 127.0.0.1:" in stderr
