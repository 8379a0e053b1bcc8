"""Kills a training run at random moments, and compares its end with an uninterrupted run's.

python -m benchmarks.crash_resume --kills=20
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

TRAIN = (sys.executable, "-m", "trainers.train")
# Dropout, augmentation, momentum, the average and batch normalisation all have state to lose.
FLAGS = ("--data=sample", "--dropout=0.2", "--width=0.5", "--batch_size=50", "--max_steps=400")


@dataclass(frozen=True)
class Kill:
    saved_step: int
    during_a_save: bool


def saved_step(folder: Path) -> int:
    return max((int(path.stem[5:]) for path in folder.glob("checkpoints/step-*.npz")), default=0)


def is_saving(folder: Path) -> bool:
    return any(folder.glob("checkpoints/.partial-*"))


def kill_once(flags: Sequence[str], folder: Path, after_step: int, aim_at_a_save: bool) -> Kill:
    """Starts or resumes the run, and sends SIGKILL soon after it has saved `after_step`."""
    line = [*TRAIN, *flags, f"--output_dir={folder}", "--checkpoint_seconds=0.05"]
    after_step = max(after_step, saved_step(folder) + 1)
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and saved_step(folder) < after_step:
            time.sleep(0.005)
        if aim_at_a_save:
            while process.poll() is None and not is_saving(folder):
                pass
        else:
            time.sleep(random.uniform(0, 0.1))
        if process.poll() is not None:
            raise RuntimeError(f"The run ended by itself:\n{process.communicate()[1]}")
        process.kill()
    return Kill(saved_step(folder), is_saving(folder))


def final_state(folder: Path) -> list[bytes]:
    """The saved model's weights, and everything in the last checkpoint but its timings."""
    import keras

    import nin_keras  # noqa: F401  (registers the layers)

    weights = keras.models.load_model(folder / "model.keras").get_weights()
    with np.load(max(folder.glob("checkpoints/step-*.npz"))) as checkpoint:
        saved = [checkpoint[name] for name in checkpoint if name != "header"]
    return [array.tobytes() for array in weights + saved]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    random.seed(flags.seed)
    with tempfile.TemporaryDirectory() as scratch:
        whole, killed = Path(scratch, "whole"), Path(scratch, "killed")
        for number, step in enumerate(sorted(random.sample(range(1, 350), flags.kills))):
            print(kill_once(FLAGS, killed, step, aim_at_a_save=number % 2 == 0), flush=True)
        for folder in (killed, whole):
            subprocess.run([*TRAIN, *FLAGS, f"--output_dir={folder}"], check=True)
        identical = final_state(killed) == final_state(whole)
    print("Bit-identical." if identical else "DIFFERENT.")


if __name__ == "__main__":
    main()
