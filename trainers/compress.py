"""Prune, cluster and train a model for quantisation, for a smaller download."""

import argparse
from dataclasses import fields

from trainers.cli import flags as kinds
from trainers.cli.command import Result, run
from trainers.cli.flags import Parser
from trainers.cli.training_flags import GROUPS
from trainers.tasks.compression.options import CLUSTERS, SPARSITY, STAGES, CompressionOptions

__all__ = ["main", "parser"]


def _stages(text: str) -> tuple[str, ...]:
    names = [name.strip().lower() for name in text.split(",")]
    if names != [stage for stage in STAGES if stage in names]:
        raise argparse.ArgumentTypeError(
            f"expected some of {','.join(STAGES)}, each once and in that order, received {text!r}"
        )
    return tuple(names)


def parser() -> Parser:
    flags = Parser("compress", __doc__, "seed", "validation_fraction")
    flags.add_shared("model", required=True, help="the model.keras of a run")
    flags.add_shared("data", required=True)
    flags.add_shared("output_dir", required=True, help="a folder for the results")
    flags.add_argument(
        "--stages", type=_stages, metavar="LIST", help=f"some of {','.join(STAGES)} (default: all)"
    )
    flags.add_argument(
        "--sparsity",
        type=kinds.share,
        metavar="SHARE",
        help=f"of each kernel that pruning sets to zero ({SPARSITY})",
    )
    flags.add_argument(
        "--clusters",
        # Zero and a value of each sign, up to as many as the converter knows to be shared.
        type=kinds.number(int, "a whole number from 3 to 64", lambda value: 3 <= value <= 64),
        metavar="N",
        help=f"values that clustering leaves in each kernel ({CLUSTERS})",
    )
    flags.add_shared("epochs", help="passes over the training images, in each stage")
    flags.add_shared("max_steps", help="train each stage for at most N updates")
    flags.add_shared("batch_size")
    flags.add_argument(
        "--learning_rate",
        type=kinds.positive_float,
        metavar="RATE",
        help="default: in proportion to the model's weights",
    )
    flags.add_shared(
        "min_agreement",
        help="fail unless the TFLite file picks --model's class for this share of the images",
    )
    for name in ("checkpoint_seconds", "overwrite"):
        flags.add_argument(f"--{name}", **GROUPS["run"][name])
    return flags


def main(flags: argparse.Namespace) -> Result:
    from nin_keras.errors import InputError

    if len(flags.model) > 1:
        raise InputError(f"This command takes one --model, and received {len(flags.model)}.")
    given = {field.name: getattr(flags, field.name) for field in fields(CompressionOptions)}
    given = {name: value for name, value in given.items() if value is not None}
    options = CompressionOptions(**given | {"model": flags.model[0]})
    for flag, stage in (("sparsity", "prune"), ("clusters", "cluster")):
        if flag in given and stage not in options.stages:
            raise InputError(
                f"--{flag} is for the stage {stage}. Drop it, or add that to --stages."
            )

    from trainers.tasks.compression.pipeline import compress

    return compress(options).result()


if __name__ == "__main__":
    run(parser(), main)
