"""The default recipe's test accuracy, and its cost in epochs of the paper's NIN on CIFAR-10.

python -m benchmarks.accuracy --cifar10=FOLDER --fashion_mnist=FOLDER

Either flag may be left out. A run that is already in --output_dir is resumed or reported.
"""

import argparse
from pathlib import Path

from benchmarks.commands import run

DATA_SETS = ("cifar10", "fashion_mnist")
REFERENCE_IMAGES = 50_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cifar10", help="its folder")
    parser.add_argument("--fashion_mnist", help="its folder")
    parser.add_argument("--output_dir", type=Path, default=Path("runs/accuracy"))
    flags = parser.parse_args()
    chosen = {name: data for name in DATA_SETS if (data := getattr(flags, name))}
    if not chosen:
        parser.error("name at least one data set")
    from nin_keras import NIN
    from nin_keras.models import cost_table

    reference = REFERENCE_IMAGES * cost_table(NIN(variant="cifar10")).multiply_adds
    for name, data in chosen.items():
        folder = flags.output_dir / name
        metrics = run("train", f"--data={data}", f"--output_dir={folder}")
        images = metrics["steps"] * metrics["settings"]["batch_size"]
        each = cost_table(folder / "model.keras").multiply_adds
        keras, mode = metrics["keras"], metrics["tflite"]["quantization"]
        phone = run("evaluate", f"--model={folder}/model.tflite", f"--data={data}")
        print(
            f"{name}: {metrics['settings']['epochs']} epochs of {each / 1e6:.1f} M multiply-adds, "
            f"worth {images * each / reference:.1f} of the paper's, in {metrics['seconds']:.0f} s; "
            f"Keras {keras['top1']:.2%} and {mode} {phone['top1']:.2%} on {keras['images']:,}"
        )


if __name__ == "__main__":
    main()
