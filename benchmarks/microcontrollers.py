"""Two classifiers for microcontrollers, trained and then scored in TFLite Micro.

NIN_KERAS_DATA=FOLDER python -m benchmarks.microcontrollers [--cifar10=FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.commands import reference_data, run
from nin_keras.data import Split, evaluation_batches, load_dataset
from tflite.benchmark.micro_fit import micro_fit, with_margin
from tflite.runtime import TFLitePredictor


def score(path: Path, split: Split, in_micro: int | None = None) -> None:
    """Scores a file in LiteRT, and in TFLite Micro on all the images or on `in_micro` of them."""
    from tflite_micro import runtime

    litert, arena = TFLitePredictor(path), micro_fit(path).arena_bytes
    assert arena
    images = np.concatenate([x for x, _ in evaluation_batches(split, litert.resize_rule, 500)])
    expected = litert(images).argmax(1)
    print(f"{path}: {path.stat().st_size:,} bytes, and an arena of {arena:,}")
    print(f"  LiteRT: top-1 {np.mean(expected == split.targets):.2%} of {len(split):,}")

    micro = runtime.Interpreter.from_file(str(path), arena_size=with_margin(arena))
    rows, found = split.choose(in_micro or len(split), seed=0), []
    for row in rows:
        micro.set_input(images[row][None], 0)
        micro.invoke()
        found.append(micro.get_output(0).argmax())
    right, same = (np.equal(found, each[rows]) for each in (split.targets, expected))
    print(f"  Micro: top-1 {right.mean():.2%} of {len(rows):,}; LiteRT's class for {same.sum():,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cifar10", type=Path, help="with train/CLASS/ and test/CLASS/")
    parser.add_argument("--in_micro", type=int, help="the most images to run in TFLite Micro")
    flags = parser.parse_args()
    cases = {reference_data() / "flowers": ["--max_ram_kb=256", "--max_size_mb=0.8"]}
    if flags.cifar10:
        cases[flags.cifar10] = ["--arch=nin_tiny"]
    for data, own in cases.items():
        folder = Path("runs/microcontrollers", data.name)
        run(
            "train", f"--data={data}", f"--output_dir={folder}", "--quantization=full_integer", *own
        )
        score(folder / "model.tflite", load_dataset(str(data)).validation, flags.in_micro)


if __name__ == "__main__":
    main()
