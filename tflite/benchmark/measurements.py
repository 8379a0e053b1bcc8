"""What a TFLite file costs to ship and to run."""

import gzip
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tflite.benchmark.latency import Latency, latencies, operators_outside_xnnpack
from tflite.benchmark.micro_fit import MicroFit, micro_fit
from tflite.benchmark.npu_fit import NpuFit, npu_fit
from tflite.benchmark.peak_memory import peak_memory
from tflite.interpreter import open_interpreter, read_file

# The default of gzip itself and of most web servers.
GZIP_LEVEL = 6


@dataclass(frozen=True)
class Benchmark:
    path: Path
    size_bytes: int
    gzip_bytes: int
    peak_memory_bytes: int | None
    latency: list[Latency]
    outside_xnnpack: dict[str, int]
    micro: MicroFit
    npu: NpuFit

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"path": str(self.path)}


def download_bytes(content: bytes) -> int:
    return len(gzip.compress(content, GZIP_LEVEL))


def benchmark(paths: Sequence[Path], threads: Sequence[int], seconds: float) -> list[Benchmark]:
    """Measures each file, spending about `seconds` on it for each thread count."""
    contents = [read_file(path) for path in paths]
    for path, content in zip(paths, contents, strict=True):
        open_interpreter(content, source=str(path))  # a bad file is refused before any is timed
    times = [latencies(contents, count, seconds) for count in threads]
    return [
        Benchmark(
            path=path,
            size_bytes=len(content),
            gzip_bytes=download_bytes(content),
            peak_memory_bytes=peak_memory(path),
            latency=own_times,
            outside_xnnpack=operators_outside_xnnpack(content),
            micro=micro_fit(path),
            npu=npu_fit(content),
        )
        for path, content, *own_times in zip(paths, contents, *times, strict=True)
    ]
