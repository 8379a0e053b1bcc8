"""Train GoogLeNet on ImageNet: trainers.train with that recipe as its defaults."""

from argparse import Namespace

from trainers import api
from trainers.cli import summaries
from trainers.cli.command import run
from trainers.cli.parser import Parser, options_of
from trainers.report.result import Result

__all__ = ["main", "parser"]


def parser() -> Parser:
    return Parser("imagenet", __doc__)


def main(flags: Namespace) -> Result:
    return summaries.run_result(api.imagenet(**options_of(flags)))


if __name__ == "__main__":
    run(parser(), main)
