"""Asynchronous against synchronous training, when one of two workers is four times as slow.

python -m benchmarks.uneven_workers

Each worker has a core of its own, and the slow one is stopped for three quarters of the time. It
needs Linux.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.clusters import LocalCluster
from benchmarks.crash_resume import saved_step
from tflite.benchmark.latency import cpu_name

FLAGS = ("--data=sample", "--epochs=4", "--precision=float32", "--export=false")
RUNNING_SECONDS, STOPPED_SECONDS = 0.01, 0.03


def images_per_second(slowed: bool, **jobs: int) -> float:
    """The median over the epochs after the first, which starts up at full speed."""
    with tempfile.TemporaryDirectory() as name, LocalCluster(**jobs) as cluster:
        flags, folder = [*FLAGS, f"--output_dir={name}"], Path(name)
        tasks = {
            task: cluster.start(task, "trainers.train", flags, subprocess.DEVNULL)
            for task in cluster.tasks
        }
        for index, core in enumerate(sorted(os.sched_getaffinity(0))[:2]):
            psutil.Process(tasks["worker", index].pid).cpu_affinity([core])
        chief, slow = tasks[cluster.tasks[0]], tasks["worker", 1]
        while chief.poll() is None:
            time.sleep(RUNNING_SECONDS)
            if slowed and saved_step(folder):
                slow.send_signal(signal.SIGSTOP)
                time.sleep(STOPPED_SECONDS)
                slow.send_signal(signal.SIGCONT)
        history = json.loads((folder / "metrics.json").read_text())["history"]
    return float(statistics.median(row["images_per_second"] for row in history[1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--even", action="store_true", help="slow neither worker")
    slowed = not parser.parse_args().even
    in_step = images_per_second(slowed, worker=2)
    apart = images_per_second(slowed, chief=1, worker=2, ps=1)
    print(
        f"On {cpu_name()}: {in_step:.0f} images/s in step, and {apart:.0f} with a parameter "
        f"server, which is {apart / in_step:.2f}× as many."
    )


if __name__ == "__main__":
    main()
