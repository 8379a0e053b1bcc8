"""The run that `make run` makes: its time, and its accuracy on Fashion-MNIST's test images.

python -m benchmarks.first_run --fashion_mnist=FOLDER

The folder holds the IDX files, as Debian's dataset-fashion-mnist package does.
"""

import argparse
import tempfile
import time

from benchmarks.commands import run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fashion_mnist", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        metrics = run("train", "--data=sample", f"--output_dir={folder}", f"--seed={flags.seed}")
        seconds = time.monotonic() - started
        keras, tflite = (
            run("evaluate", f"--model={folder}/model.{kind}", f"--data={flags.fashion_mnist}")
            for kind in ("keras", "tflite")
        )
    print(
        f"{seconds:.0f} s. Top-1 on {tflite['images']:,} test images: "
        f"Keras {keras['top1']:.2%}, {metrics['tflite']['quantization']} {tflite['top1']:.2%}."
    )


if __name__ == "__main__":
    main()
