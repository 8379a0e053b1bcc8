"""Convert a Keras classifier to a TFLite file for phones, and verify it in LiteRT."""

from argparse import Namespace

from trainers import api
from trainers.cli.command import Result, run
from trainers.cli.parser import Parser, options_of

__all__ = ["main", "parser"]


def parser() -> Parser:
    return Parser("export", __doc__)


def main(flags: Namespace) -> Result:
    result = api.export(**options_of(flags))
    return Result(result.to_json(), result.summary(), status=0 if result.passed else 1)


if __name__ == "__main__":
    run(parser(), main)
