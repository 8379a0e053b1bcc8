"""Measure the latency, size and memory of TFLite files on this machine."""

from argparse import Namespace

from trainers import api
from trainers.cli import summaries
from trainers.cli.command import run
from trainers.cli.parser import Parser, options_of
from trainers.report.result import Result

__all__ = ["main", "parser"]


def parser() -> Parser:
    return Parser("benchmark", __doc__)


def main(flags: Namespace) -> Result:
    document = api.benchmark(**options_of(flags))
    return Result(document, summaries.benchmarks(document))


if __name__ == "__main__":
    run(parser(), main)
