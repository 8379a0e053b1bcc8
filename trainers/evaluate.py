"""Score a .keras or .tflite model, or an ensemble, on labelled images."""

import logging
from argparse import Namespace
from typing import Any

from trainers.cli.command import Result, run
from trainers.cli.flags import Parser

__all__ = ["main", "parser"]

log = logging.getLogger(__name__)

WEAKEST_CLASSES = 5
# With fewer images to a class, the weakest are only the unlucky.
IMAGES_TO_RANK_A_CLASS = 5


def parser() -> Parser:
    flags = Parser("evaluate", __doc__, "arch", "image_size", "crops")
    flags.add_shared("data", required=True)
    flags.add_shared("model", help="a .keras or .tflite file; repeat it for an ensemble")
    flags.add_shared("weights", help="with --arch, in place of --model: imagenet, or a file")
    flags.add_shared("batch_size", help="the most images that a model gets at once")
    flags.add_held_out_flags()
    for name in ("input_range", "labels", "from_logits"):
        flags.add_shared(name)
    return flags


def main(flags: Namespace) -> Result:
    from nin_keras.data import load_dataset
    from nin_keras.evaluation import evaluate
    from trainers.inference.classifiers import open_predictors
    from trainers.runs.leakage import leakage_warning

    predictors = open_predictors(flags)
    dataset = load_dataset(
        flags.data, validation_fraction=flags.validation_fraction, seed=flags.seed
    )
    leaks = (leakage_warning(m, flags.data, dataset) for m in flags.model or [])
    warnings = [warning for warning in leaks if warning]
    evaluation = evaluate(
        predictors,
        dataset.validation,
        dataset.labels,
        crops=flags.crops,
        batch_size=flags.batch_size,
    )
    document = evaluation.to_json() | {
        "left_out": [str(file) for file in dataset.left_out],
        "warnings": [*evaluation.warnings, *warnings],
    }
    for warning in warnings:
        log.warning(warning)
    return Result(document, _summary(document, len(predictors)))


def _summary(scores: dict[str, Any], models: int) -> str:
    averaged = [f"{scores['crops']} crops"] * (scores["crops"] > 1)
    averaged += [f"{models} models"] * (models > 1)
    lines = [
        f"Top-1 {scores['top1']:.1%}, top-5 {scores['top5']:.1%} on {scores['images']:,} images"
        + (f", averaging {' and '.join(averaged)}." if averaged else ".")
    ]
    weak = [
        row
        for row in sorted(scores["per_class"], key=lambda row: row["top1"])
        if row["top1"] < 1 and row["images"] >= IMAGES_TO_RANK_A_CLASS
    ]
    if weak:
        lines.append("Weakest classes:")
    for row in weak[:WEAKEST_CLASSES]:
        lines.append(f"  {row['top1']:6.1%}  {row['label']} ({row['images']:,} images)")
    return "\n".join(lines)


if __name__ == "__main__":
    run(parser(), main)
