"""How much memory a TFLite file needs, seen from a new process that runs nothing else."""

import subprocess
import sys
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter

# `getrusage` would report the peak of the parent, which a child inherits.
STATUS = Path("/proc/self/status")


def peak_memory(path: Path) -> int | None:
    """The bytes that loading the file and running it add to a process. None except on Linux."""
    if not STATUS.exists():
        return None
    # -P keeps this folder's modules from hiding others.
    command = [sys.executable, "-P", __file__, str(path)]
    return int(subprocess.run(command, capture_output=True, check=True).stdout)


def _bytes(field: str) -> int:
    fields = dict(line.split(":", 1) for line in STATUS.read_text().splitlines())
    return 1024 * int(fields[field].split()[0])


if __name__ == "__main__":
    before = _bytes("VmRSS")
    interpreter = Interpreter(model_content=Path(sys.argv[1]).read_bytes(), num_threads=1)
    interpreter.allocate_tensors()
    interpreter.invoke()
    print(_bytes("VmHWM") - before)
