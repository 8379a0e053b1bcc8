"""Score a .keras or .tflite model, or an ensemble, on labelled images, or compare two."""

from argparse import Namespace

from trainers import api
from trainers.cli import summaries
from trainers.cli.command import Result, run
from trainers.cli.parser import Parser, options_of

__all__ = ["main", "parser"]


def parser() -> Parser:
    return Parser("evaluate", __doc__)


def main(flags: Namespace) -> Result:
    scores = api.evaluate(**options_of(flags))
    return Result(scores, summaries.classification_scores(scores, len(flags.model or [])))


if __name__ == "__main__":
    run(parser(), main)
