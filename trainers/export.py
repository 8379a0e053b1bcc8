"""Convert a Keras model to a TFLite file for phones, and verify it in LiteRT."""

from argparse import Namespace

from trainers import api
from trainers.cli.command import run
from trainers.cli.parser import Parser, options_of
from trainers.report.result import Result

__all__ = ["main", "parser"]


def parser() -> Parser:
    return Parser("export", __doc__)


def main(flags: Namespace) -> Result:
    return api.result_of("export", **options_of(flags))


if __name__ == "__main__":
    run(parser(), main)
