"""What Arm's compiler, Vela, makes of a file for the Ethos-U55."""

import csv
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from tflite.graph import Graph

INSTALL = "pip install 'nin-keras[npu]', or '.[npu]' in a checkout"
# 128 multiply-adds a cycle at 500 MHz, with the weights in flash, in as little SRAM as it can.
SETTINGS = (
    "--accelerator-config=ethos-u55-128",
    "--config=Arm/vela.ini",
    "--system-config=Ethos_U55_High_End_Embedded",
    "--memory-mode=Shared_Sram",
    "--optimise=Size",
)
NPU_CODE = b"ethos-u"


@dataclass(frozen=True)
class NpuFit:
    """Vela's estimates.

    Attributes:
        compiles: None if Vela is not installed.
        cpu_operators: How many of each kind the NPU cannot run.
        npu_ms: The time for one image, without those operators.
        reason: Why there are no estimates.
    """

    compiles: bool | None
    cpu_operators: dict[str, int] | None = None
    sram_bytes: int | None = None
    npu_ms: float | None = None
    reason: str | None = None

    def __str__(self) -> str:
        if not self.compiles:
            return f"{'not checked' if self.compiles is None else 'Vela failed'}: {self.reason}"
        left = ", ".join(f"{count} {kind}" for kind, count in (self.cpu_operators or {}).items())
        return (
            f"{self.sram_bytes:,} bytes of SRAM, about {self.npu_ms:.2f} ms on the NPU; "
            f"left on the CPU: {left or 'nothing'}"
        )


def npu_fit(content: bytes) -> NpuFit:
    """Compiles a file in a new process, since Vela prints as it goes and may crash."""
    if not find_spec("ethosu"):
        return NpuFit(compiles=None, reason=INSTALL)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.tflite").write_bytes(content)
        command = [sys.executable, "-m", "ethosu.vela", "model.tflite", "--output-dir=.", *SETTINGS]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            said = (done.stderr.strip() or done.stdout.strip()).rpartition("\n")[2]
            return NpuFit(compiles=False, reason=said or f"it ended with status {done.returncode}")
        compiled = Graph((folder / "model_vela.tflite").read_bytes())
        (summary,) = csv.DictReader(next(folder.glob("*.csv")).read_text().splitlines())
    codes = compiled.model.operatorCodes
    left = (op for op in compiled.operators if codes[op.opcodeIndex].customCode != NPU_CODE)
    return NpuFit(
        compiles=True,
        cpu_operators=dict(Counter(map(compiled.kind, left)).most_common()),
        sram_bytes=round(1024 * float(summary["sram_memory_used"])),
        npu_ms=1000 * float(summary["inference_time"]),
    )
