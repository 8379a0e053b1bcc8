"""Runs a command: flags, then TensorFlow, then the work, then the result or a clear error."""

import argparse
import json
import logging
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any, NoReturn

from trainers.cli import environment
from trainers.cli.spelling import with_flags

USER_MISTAKE = 2
INTERRUPTED = 130


@dataclass(frozen=True)
class Result:
    document: Any
    """Printed with `--json`."""
    text: str
    """Printed without it."""
    status: int = 0


Main = Callable[[argparse.Namespace], Result]


def run(parser: argparse.ArgumentParser, main: Main) -> NoReturn:
    """The whole of a command's `__main__`. `main` imports what it needs only once it is called."""
    flags = parser.parse_intermixed_args()
    environment.prepare(flags.verbose)
    sys.exit(execute(main, flags))


def execute(main: Main, flags: argparse.Namespace) -> int:
    """Calls `main`, prints its result or the user's mistake, and returns the exit status."""
    try:
        from nin_keras.errors import InputError

        with redirect_stdout(sys.stderr):
            result = main(flags)
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except (InputError, OSError) as error:
        logging.getLogger(__name__).debug("Raised at:", exc_info=True)
        print(f"error: {with_flags(str(error))}", file=sys.stderr)
        return USER_MISTAKE
    try:
        print(
            json.dumps(result.document, indent=2) if flags.json else with_flags(result.text),
            flush=True,
        )
    except BrokenPipeError:  # as after `| head`; Python would try to flush again on its way out
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return result.status
