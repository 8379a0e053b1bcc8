"""Whether TFLite Micro runs a file, and in how large an arena.

Each try is a new process, because the interpreter explains itself only on standard error, and can
crash in an arena that is too small.
"""

import math
import re
import subprocess
import sys
import tempfile
from bisect import bisect_left
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

# Far beyond any microcontroller. Only the part that is used takes memory.
LARGEST_ARENA = 2**30
ALIGNMENT = 16
# For a board's optimised kernels, which need scratch buffers that the reference ones do not.
MARGIN = 0.05
KB = 1024
INSTALL = "pip install 'nin-keras[micro]', or '.[micro]' in a checkout (x86-64 Linux only)"

USED = re.compile(r"Arena allocation total (\d+) bytes")
MISSING = re.compile(r"Failed to get registration from op code (\w+)")
REFUSED = re.compile(r"(?:(.*)\n)?Node (\w+) \(number \w+\) failed to")
SOURCE_LINE = re.compile(r"^\S+\.(?:cc|h)(?::\d+)? ")


@dataclass(frozen=True)
class MicroFit:
    """What TFLite Micro makes of a file.

    Attributes:
        runs: None if the interpreter is not installed.
        arena_bytes: The smallest arena that the file runs in.
        operator: The first that stops it, such as "TOPK_V2".
        reason: Why there is no arena.
    """

    runs: bool | None
    arena_bytes: int | None = None
    operator: str | None = None
    reason: str | None = None

    def __str__(self) -> str:
        if self.runs:
            return f"runs in an arena of {self.arena_bytes:,} bytes"
        if self.runs is None:
            return f"not checked: {self.reason}"
        return f"stopped{f' by {self.operator}' if self.operator else ''}: {self.reason}"


def refusal(fit: MicroFit, quantization: str | None) -> str:
    """Says why a file of that mode does not run, and what to do."""
    remedy = "Use `quantization=full_integer`."
    if quantization == "full_integer":
        remedy = "Change that part of the network, or use a built-in one."
    return f"TFLite Micro is {fit}. {remedy}"


def has_micro() -> bool:
    return find_spec("tflite_micro") is not None


def with_margin(arena_bytes: int) -> int:
    """Returns the bytes that firmware should reserve, for an arena that was measured here."""
    return ALIGNMENT * math.ceil(arena_bytes * (1 + MARGIN) / ALIGNMENT)


def micro_fit(file: Path | bytes) -> MicroFit:
    """Runs a file, or its contents, in TFLite Micro."""
    if not has_micro():
        return MicroFit(runs=None, reason=INSTALL)
    if isinstance(file, Path):
        return _measure(file)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.tflite")).write_bytes(file)
        return _measure(path)


def _measure(path: Path) -> MicroFit:
    trial = _try_arena(path, LARGEST_ARENA)
    if trial.returncode or not (used := USED.search(trial.stderr)):
        return _failure(trial)
    return MicroFit(runs=True, arena_bytes=_smallest_arena(path, int(used[1])))


def _smallest_arena(path: Path, used: int) -> int:
    """Planning the arena takes room in it too, so a file with small tensors needs over `used`."""

    def fits(size: int) -> bool:
        return _try_arena(path, size).returncode == 0

    low = high = used
    while high < LARGEST_ARENA and not fits(high):
        low, high = high + ALIGNMENT, 2 * high
    return low + ALIGNMENT * bisect_left(range(low, high, ALIGNMENT), True, key=fits)


def _failure(trial: subprocess.CompletedProcess[str]) -> MicroFit:
    if missing := MISSING.search(trial.stderr):
        return MicroFit(runs=False, operator=missing[1], reason="it has no such operator")
    if refused := REFUSED.search(trial.stderr):
        reason = SOURCE_LINE.sub("", refused[1] or "its kernel failed").strip()
        return MicroFit(runs=False, operator=refused[2], reason=reason)
    said = trial.stderr.strip().partition("\n")[0]
    return MicroFit(runs=False, reason=said or f"it ended with status {trial.returncode}")


def _try_arena(path: Path, size: int) -> subprocess.CompletedProcess[str]:
    # -P keeps this folder's modules from hiding others.
    command = [sys.executable, "-P", __file__, str(path), str(size)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace")


def _run_once(path: str, arena_size: int) -> None:
    try:
        from tflite_micro import runtime

        interpreter = runtime.Interpreter.from_file(path, arena_size=arena_size)
        interpreter.invoke()  # some kernels refuse a type only now
    except (ImportError, RuntimeError) as error:
        sys.exit(str(error))
    interpreter.print_allocations()


if __name__ == "__main__":
    _run_once(sys.argv[1], int(sys.argv[2]))
