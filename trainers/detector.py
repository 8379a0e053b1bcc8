"""Train, score, run and export an object detector."""

from argparse import Namespace

from trainers import api
from trainers.cli import summaries
from trainers.cli.command import run
from trainers.cli.parser import ActionParser, options_of
from trainers.report.result import Result

__all__ = ["main", "parser"]

ACTIONS = {
    "train": "Train, export and report.",
    "evaluate": "Another name for the command evaluate.",
    "predict": "Another name for the command predict.",
    "export": "Another name for the command export.",
}


def parser() -> ActionParser:
    return ActionParser("detector", __doc__, ACTIONS)


def main(flags: Namespace) -> Result:
    if flags.action == "train":
        return summaries.run_result(api.train_detector(**options_of(flags)))
    return api.result_of(flags.action, **options_of(flags))


if __name__ == "__main__":
    run(parser(), main)
