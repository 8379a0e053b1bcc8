"""The tasks of a cluster, as processes on this machine."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import IO, Any, Self

Task = tuple[str, int]


class LocalCluster:
    """`jobs` counts the tasks of each kind. Leaving a `with` block kills those that still run."""

    def __init__(self, **jobs: int) -> None:
        self.tasks = [(job, index) for job, count in jobs.items() for index in range(count)]
        with ExitStack() as stack:

            def free_address() -> str:
                listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
                return f"127.0.0.1:{listener.getsockname()[1]}"

            self.addresses = {job: [free_address() for _ in range(n)] for job, n in jobs.items()}
        self._started: list[subprocess.Popen[str]] = []

    def start(
        self,
        task: Task,
        module: str,
        flags: Sequence[str],
        stderr: int | IO[Any] = subprocess.PIPE,
    ) -> subprocess.Popen[str]:
        config = {"cluster": self.addresses, "task": {"type": task[0], "index": task[1]}}
        process = subprocess.Popen(
            [sys.executable, "-m", module, *flags],
            env=os.environ | {"TF_CONFIG": json.dumps(config)},
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            text=True,
        )
        self._started.append(process)
        return process

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._started:
            process.kill()
            process.wait()
