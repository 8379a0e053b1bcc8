"""Check that this machine's GPUs train correctly, and measure how fast."""

from argparse import Namespace

from trainers import api
from trainers.cli import summaries
from trainers.cli.command import run
from trainers.cli.parser import Parser, options_of
from trainers.report.result import Result

__all__ = ["main", "parser"]


def parser() -> Parser:
    return Parser("devices", __doc__)


def main(flags: Namespace) -> Result:
    document = api.devices(**options_of(flags))
    return Result(document, summaries.devices(document), status=0 if document["passed"] else 1)


if __name__ == "__main__":
    run(parser(), main)
