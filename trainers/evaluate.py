"""Score a .keras or .tflite model, or an ensemble, on labelled images, or compare two."""

from argparse import Namespace

from trainers import api
from trainers.cli.command import run
from trainers.cli.parser import Parser, options_of
from trainers.report.result import Result

__all__ = ["main", "parser"]


def parser() -> Parser:
    return Parser("evaluate", __doc__)


def main(flags: Namespace) -> Result:
    return api.result_of("evaluate", **options_of(flags))


if __name__ == "__main__":
    run(parser(), main)
