"""Peak memory while checking a folder and reading an epoch from it, as the folder grows.

python -m benchmarks.data_memory [COUNT ...]
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

COUNTS = (10_000, 100_000)
SIDE = 32
CLASSES = 100
BATCH_SIZE = 100


def write_images(folder: Path, count: int, side: int) -> None:
    random = np.random.default_rng(0)
    for number in range(count):
        path = folder / f"class{number % CLASSES}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        noise = Image.fromarray(random.integers(0, 256, (SIDE, SIDE, 3), np.uint8))
        noise.resize((side, side), Image.Resampling.NEAREST).save(path)


def peak_megabytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6)


def measure(folder: str) -> dict[str, int]:
    from nin_keras.data import Augmentation, load_dataset, training_batches
    from nin_keras.resizing import ResizeRule

    peaks = {"imported": peak_megabytes()}
    train = load_dataset(folder, validation_fraction=0).train
    peaks["checked"] = peak_megabytes()
    batches = training_batches(train, ResizeRule(SIDE, SIDE), Augmentation("pad"), BATCH_SIZE)
    read = sum(len(targets) for _, targets in batches.take(len(train) // BATCH_SIZE))
    return peaks | {"after an epoch": peak_megabytes(), "images read": read}


def main(counts: list[int], side: int = SIDE) -> None:
    for count in counts:
        with tempfile.TemporaryDirectory() as scratch:
            write_images(Path(scratch, "data"), count, side)
            # A process for each size, since a peak never falls.
            output = subprocess.check_output(
                [sys.executable, "-m", __spec__.name, "--measure", Path(scratch, "data")],
                env=os.environ | {"NIN_KERAS_CACHE": str(Path(scratch, "cache"))},
            )
        print(f"{count:,} images, peak MB: {output.decode().strip()}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(sys.argv[2])))
    else:
        main(list(map(int, sys.argv[1:] or COUNTS)))
