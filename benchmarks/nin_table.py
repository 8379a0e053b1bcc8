"""Trains the paper's Network In Network on CIFAR-10, and prints each error beside the paper's.

python -m benchmarks.nin_table --data=tfds:cifar10 [ROW ...]

--epochs=N shortens the paper's recipes, and keeps the shape of their schedule. A run that is
already in --output_dir is resumed or reported.
"""

import argparse
from pathlib import Path

from benchmarks.commands import run

# The flag, and the published test error. The other rows of the paper's Table 1 quote other papers.
ROWS = {
    "ours": ("--arch=nin", 8.81),
    "augmented": ("--recipe=nin_cifar10", 8.81),
    "unaugmented": ("--recipe=nin_cifar10_unaugmented", 10.41),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {[*ROWS]}; default: all")
    parser.add_argument("--data", required=True)
    parser.add_argument("--epochs", type=int, default=260, help="of the paper's recipes")
    parser.add_argument("--output_dir", type=Path, default=Path("runs/nin_table"))
    flags = parser.parse_args()
    if others := set(flags.rows) - set(ROWS):
        parser.error(f"unknown rows: {others}")
    for name in flags.rows or ROWS:
        flag, published = ROWS[name]
        length = [] if name == "ours" else [f"--epochs={flags.epochs}"]
        folder = flags.output_dir / (f"{name}-{flags.epochs}" if length else name)
        metrics = run("train", f"--data={flags.data}", flag, *length, f"--output_dir={folder}")
        curve = ", ".join(f"{100 * (1 - row['val_top1']):.1f}" for row in metrics["history"])
        error = 100 * (1 - metrics["keras"]["top1"])
        print(f"{flag}: {error:.2f}% against the paper's {published}%. By epoch: {curve}.")


if __name__ == "__main__":
    main()
