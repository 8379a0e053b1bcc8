"""Train or fine-tune a classifier, export it to TFLite and write a report."""

from argparse import Namespace

from trainers.cli.command import Result, run
from trainers.cli.flags import Parser
from trainers.cli.training_flags import training_options, training_parser

__all__ = ["main", "parser"]


def parser() -> Parser:
    return training_parser("train", __doc__, {"data": {"required": True}})


def main(flags: Namespace) -> Result:
    from trainers.tasks.classification.training import train

    return train(training_options(flags)).result()


if __name__ == "__main__":
    run(parser(), main)
