"""Label photos or folders of them, and draw where in each photo the model sees its answers."""

from argparse import Namespace

from trainers import api
from trainers.cli import summaries
from trainers.cli.command import USER_MISTAKE, Result, run
from trainers.cli.parser import Parser, options_of

__all__ = ["main", "parser"]


def parser() -> Parser:
    return Parser("predict", __doc__)


def main(flags: Namespace) -> Result:
    answers = api.predict(**options_of(flags))
    status = USER_MISTAKE if any("error" in answer for answer in answers) else 0
    summary = summaries.label_counts if flags.output else summaries.predictions
    return Result(answers, summary(answers), status)


if __name__ == "__main__":
    run(parser(), main)
