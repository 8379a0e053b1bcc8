"""Images a second in the trainer's loop, against stock Keras and PyTorch on the same batches.

NIN_KERAS_DATA=FOLDER python -m benchmarks.training_speed [nin] [googlenet] [nin_deep]

It needs the `benchmarks` extra, and flowers/ in the folder.
"""

import argparse

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.commands import reference_data
from benchmarks.peers.work import Work
from benchmarks.turns import Contender, compare, take_turns

# Image size, batch size and classes.
SHAPES = {"nin": (32, 64, 10), "googlenet": (224, 16, 1000), "nin_deep": (32, 128, 10)}
BATCHES = 4
PAIRS = (
    ("trainer", "stock Keras"),
    ("our layers in fit", "stock Keras"),
    ("trainer", "PyTorch"),
    ("trainer", "trainer without Winograd"),
    ("trainer in bfloat16", "trainer"),
    ("trainer in bfloat16", "bfloat16 without Winograd"),
    ("trainer in bfloat16", "PyTorch in bfloat16"),
)


def work_for(arch: str) -> Work:
    from nin_keras.data import evaluation_batches, load_dataset
    from nin_keras.resizing import ResizeRule

    size, batch_size, _ = SHAPES[arch]
    split = load_dataset(reference_data() / "flowers").train.sample(BATCHES * batch_size)
    batches = evaluation_batches(split, ResizeRule(size, size), batch_size)
    return work_on(arch, *zip(*batches, strict=True))


def work_on(arch: str, images: ArrayLike, targets: ArrayLike) -> Work:
    from nin_keras.models.backbones.googlenet import MODULES, POOL_BEFORE
    from nin_keras.models.backbones.nin import VARIANTS

    return Work(
        arch,
        SHAPES[arch][2],
        np.array(images, np.float32),
        np.array(targets, np.int32),
        tuple((block.kernel_size, block.filters) for block in VARIANTS["cifar10"].blocks),
        tuple((name in POOL_BEFORE, widths) for name, widths in MODULES.items()),
    )


def contenders(work: Work, bfloat16: bool) -> dict[str, Contender]:
    trainer = Contender("ours.train", work, "float32")
    if work.arch == "nin_deep":  # which the peers do not have
        own = {
            "trainer": trainer,
            "trainer without Winograd": Contender("ours.train_directly", work, "float32"),
        }
        in_halves = {
            "trainer in bfloat16": Contender("ours.train", work, "bfloat16"),
            "bfloat16 without Winograd": Contender("ours.train_directly", work, "bfloat16"),
        }
        return own | in_halves if bfloat16 else own
    float32 = {
        "trainer": trainer,
        "our layers in fit": Contender("ours.fit", work),
        "stock Keras": Contender("stock_keras.train", work),
        "PyTorch": Contender("pytorch.train", work, "float32"),
    }
    halves = {
        "trainer in bfloat16": Contender("ours.train", work, "bfloat16"),
        "PyTorch in bfloat16": Contender("pytorch.train", work, "bfloat16"),
    }
    return float32 | halves if bfloat16 else float32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archs", nargs="*", default=list(SHAPES), metavar="|".join(SHAPES))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2.0, help="of each turn")
    flags = parser.parse_args()
    from tflite.benchmark.latency import cpu_name
    from trainers.engine.precision import fastest_precision

    bfloat16 = fastest_precision() == "bfloat16"
    for arch in flags.archs:
        rates = take_turns(contenders(work_for(arch), bfloat16), flags.rounds, flags.seconds)
        print(f"{arch}, on {cpu_name()}:")
        for ours, peer in PAIRS:
            if ours in rates and peer in rates:
                compare(rates, ours, peer)


if __name__ == "__main__":
    main()
