"""The papers' claims at a small scale, with three seeds each. It prints a Markdown table.

python -m benchmarks.ablations --data=CIFAR10

--images=45000 --epochs=260 --scale=3 is about the NIN paper's own length and width.
"""

import argparse
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.trials import Trial, outcomes
from trainers.options.recipe import Recipe

# One recipe for all, and none tuned for. Without batch normalisation, such short runs stall.
RECIPE = Recipe(
    arch="nin",
    batch_norm=True,
    dropout=0.0,
    crop="pad",
    pad=2,
    mirror=True,
    batch_size=64,
    optimizer="nesterov",
    learning_rate=0.05,
    weight_decay=5e-4,
    clip_norm=5.0,
    warmup=0.1,
)
NIN = {"arch": "nin", "width": 0.33, "image_size": 32}
GOOGLENET = {"arch": "googlenet", "width": 0.4, "image_size": 64, "dropout": None}
# The recipe's changes, and the builder's. The widths give them all about the same multiply-adds.
CASES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "MLPConv, global average pooling": (NIN, {}),
    "Plain convolution, global average pooling": (NIN | {"arch": "cnn"}, {}),
    "Maxout, global average pooling": (
        NIN | {"arch": "maxout", "width": 0.18, "head": "average"},
        {},
    ),
    "MLPConv, dense head": (NIN | {"head": "dense"}, {}),
    "MLPConv, dense head with dropout": (NIN | {"head": "dense_dropout"}, {}),
    "Naive Inception": (GOOGLENET | {"width": 0.15}, {"naive": True}),
    "Inception with reductions": (GOOGLENET, {}),
    "Inception with reductions, auxiliary head after 4d": (GOOGLENET, {"aux_heads": "4d"}),
    "Inception with reductions, auxiliary heads after 4a and 4d": (GOOGLENET, {"aux_heads": True}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--images", type=int, default=10_000, help="to train on")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every width")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", default="", help="the networks whose names have this text")
    flags = parser.parse_args()
    cases = {name: case for name, case in CASES.items() if flags.only in name}
    if not cases:
        parser.error(f"--only matches none of: {'; '.join(CASES)}")
    trials = []
    for changes, arguments in cases.values():
        recipe = replace(RECIPE, epochs=flags.epochs, **changes)
        recipe = replace(recipe, width=recipe.width * flags.scale)
        trials += [
            Trial(flags.data, flags.images, recipe, seed, arguments) for seed in range(flags.seeds)
        ]
    results = outcomes(trials)
    print("| Network | Parameters | Multiply-adds | Top-1 | Range |\n" + "| --- " * 5 + "|")
    for name in cases:
        runs = [next(results) for _ in range(flags.seeds)]
        scores = 100 * np.array([run.top1 for run in runs])
        print(
            f"| {name} | {runs[0].parameters:,} | {runs[0].multiply_adds / 1e6:.1f} M "
            f"| {scores.mean():.1f}% | {scores.min():.1f} to {scores.max():.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
