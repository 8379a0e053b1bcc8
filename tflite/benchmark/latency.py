"""How long one image takes in LiteRT, on this machine."""

import platform
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from tflite.interpreter import open_interpreter

TURNS = 5


@dataclass(frozen=True)
class Latency:
    threads: int
    median_ms: float
    p90_ms: float
    runs: int


def latency(content: bytes, threads: int = 1, seconds: float = 0.3) -> Latency:
    """Times a TFLite file for about `seconds`."""
    return latencies([content], threads, seconds)[0]


def latencies(contents: Sequence[bytes], threads: int = 1, seconds: float = 0.3) -> list[Latency]:
    """Times each file for about `seconds`. They take turns, so a busy spell slows them alike."""
    interpreters = [open_interpreter(content, threads) for content in contents]
    times: list[list[float]] = [[] for _ in contents]
    for _ in range(TURNS):
        for interpreter, own_times in zip(interpreters, times, strict=True):
            own_times += _time(interpreter, seconds / TURNS)
    return [
        Latency(threads, float(np.median(own)), float(np.percentile(own, 90)), len(own))
        for own in times
    ]


def _time(interpreter: Interpreter, seconds: float) -> list[float]:
    random = np.random.default_rng(0)
    for tensor in interpreter.get_input_details():
        pixels = random.integers(0, 256, tensor["shape"]).astype(tensor["dtype"])
        interpreter.set_tensor(tensor["index"], pixels)
    interpreter.invoke()  # warms the caches
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or not times:
        interpreter.invoke()
        times.append(1000 * (time.perf_counter() - start))
    return times


def operators_outside_xnnpack(content: bytes) -> dict[str, int]:
    """Counts, by kind, the operators that fall back to LiteRT's slower kernels."""
    # The list keeps the file's operators, and gains a DELEGATE for each stretch that XNNPACK took.
    operators = open_interpreter(content)._get_ops_details()
    own = [operator for operator in operators if operator["op_name"] != "DELEGATE"]
    makers = {tensor: operator for operator in own for tensor in operator["outputs"]}
    taken = set()
    for delegate in operators[len(own) :]:
        pending, boundary = list(delegate["outputs"]), set(delegate["inputs"])
        while pending:
            tensor = pending.pop()
            if tensor in makers and tensor not in boundary and makers[tensor]["index"] not in taken:
                taken.add(makers[tensor]["index"])
                pending.extend(makers[tensor]["inputs"])
    return dict(Counter(op["op_name"] for op in own if op["index"] not in taken).most_common())


def cpu_name() -> str:
    """The processor, and whether it has the dot-product instructions that make int8 fast."""
    description = Path("/proc/cpuinfo")
    text = description.read_text() if description.exists() else ""
    model = re.search(r"^model name\s*: (.+)", text, re.MULTILINE)
    name = model[1] if model else platform.processor() or platform.machine()
    return f"{name} with VNNI" if "_vnni" in text else name
