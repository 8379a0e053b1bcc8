"""Times contenders in turns, each in its own process, so that a busy spell slows them alike."""

import multiprocessing
import os
import pkgutil
import time
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection

import numpy as np

# Every contender gets oneDNN, as the commands do. The processes inherit this.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"

Tick = Callable[[int], None]

SECONDS_TO_FILL_QUEUES = 0.7


class Contender:
    """A function in `benchmarks.peers`, by name, so that a process loads only its own framework.

    It gets `arguments` and a `Tick`, works without end, and ticks off the images of each batch.
    """

    def __init__(self, function: str, *arguments: object) -> None:
        self.function = f"benchmarks.peers.{function}"
        self.arguments = arguments


class _Clock:
    """A contender's `Tick`. It holds the contender still between its turns."""

    def __init__(self, pipe: Connection, seconds: float, queued: int) -> None:
        self._pipe = pipe
        self._queued = queued
        self._seconds = seconds
        self._lead_in, self._images, self._started = queued + 1, 0, 0.0

    def __call__(self, images: int) -> None:
        now = time.perf_counter()
        if self._lead_in:
            self._lead_in, self._started = self._lead_in - 1, now
            return
        self._images += images
        if now - self._started >= self._seconds:
            self._pipe.send(self._images / (now - self._started))
            try:
                self._pipe.recv()
            except EOFError:
                raise SystemExit from None
            self._lead_in, self._images = self._queued + 1, 0


def _contend(contender: Contender, clock: _Clock) -> None:
    # TensorFlow's notices and the trainer's progress bar. A traceback still reaches the terminal.
    terminal = os.dup(2)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    try:
        pkgutil.resolve_name(contender.function)(*contender.arguments, clock)
    except Exception:
        os.dup2(terminal, 2)
        raise


def take_turns(
    contenders: Mapping[str, Contender], rounds: int, seconds: float, queued: int = 0
) -> dict[str, np.ndarray]:
    """Each contender's images a second, in each round. A first round, to warm up, is dropped.

    Args:
        queued: How many batches a contender may make while it waits. They are not counted.
    """
    context = multiprocessing.get_context("spawn")
    pipes, processes = {}, []
    for name, contender in contenders.items():
        pipes[name], theirs = context.Pipe()
        clock = _Clock(theirs, seconds, queued)
        processes.append(context.Process(target=_contend, args=(contender, clock)))
        processes[-1].start()
        theirs.close()
    rates: dict[str, list[float]] = {name: [] for name in pipes}
    try:
        for pipe in pipes.values():
            pipe.recv()
        for _ in range(rounds):
            for name, pipe in pipes.items():
                time.sleep(SECONDS_TO_FILL_QUEUES if queued else 0)
                pipe.send(None)
                rates[name].append(pipe.recv())
    finally:
        for pipe, process in zip(pipes.values(), processes, strict=True):
            pipe.close()
            process.join()
    return {name: np.array(own) for name, own in rates.items()}


def compare(rates: Mapping[str, np.ndarray], ours: str, peer: str) -> None:
    """Prints the median ratio of two contenders' rates."""
    ratios = rates[ours] / rates[peer]
    print(
        f"  {ours} {np.median(rates[ours]):.1f} images/s, {peer} {np.median(rates[peer]):.1f}: "
        f"{np.median(ratios):.2f}× ({ratios.min():.2f} to {ratios.max():.2f})"
    )
