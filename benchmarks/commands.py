"""What the benchmarks share: running a command as a user does, and finding the reference data."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path
from typing import Any


def run(command: str, *flags: object) -> Any:
    """The JSON that `python -m trainers.COMMAND` prints. Its progress goes to the terminal."""
    line = [sys.executable, "-m", f"trainers.{command}", *map(str, flags), "--json"]
    return json.loads(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)


def reference_data() -> Path:
    """The folder in NIN_KERAS_DATA. Without one, the benchmark ends here."""
    if not os.environ.get("NIN_KERAS_DATA"):
        print("Skipped: NIN_KERAS_DATA does not name a folder of reference data.")
        sys.exit(0)
    return Path(os.environ["NIN_KERAS_DATA"])


def cpu_minutes() -> float:
    """Returns what the finished child processes have used."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) / 60
