"""Runs a command: flags, then TensorFlow, then the work, then the result or a clear error."""

import argparse
import json
import logging
import os
import sys
from contextlib import redirect_stdout
from typing import Any, NoReturn

from trainers.cli import environment
from trainers.cli.parser import options_of, parse
from trainers.cli.spelling import with_flags
from trainers.cli.table import COMMANDS
from trainers.report.result import USER_MISTAKE

INTERRUPTED = 130


def main(*words: str) -> NoReturn:
    """Runs the command line, with `words` put before it."""
    command, flags = parse([*words, *sys.argv[1:]])
    environment.prepare(flags.verbose)
    sys.exit(execute(command, flags))


def execute(command: str, flags: argparse.Namespace) -> int:
    """Does the work, prints its result or the user's mistake, and returns the exit status."""
    try:
        import tensorflow  # noqa: F401

        from nin_keras.errors import InputError
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:  # a broken install raises whatever its damage happens to cause
        return _fail(
            f"TensorFlow or Keras cannot be imported ({type(error).__name__}: {error}). Install "
            "nin-keras again, in a new virtual environment."
        )
    _, function, summary = COMMANDS[command]
    try:
        with redirect_stdout(sys.stderr):
            result = summary(function(**options_of(flags)))
    except KeyboardInterrupt as interrupt:
        print(str(interrupt) or "Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except (InputError, OSError) as error:
        return _fail(with_flags(str(error)))
    try:
        text = _as_json(result.document) if flags.json else result.text
        print(text, flush=True)
    except OSError as error:
        # Or Python would try to flush again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # as after `| head`
            return _fail(f"The result cannot be printed: {error.strerror}.")
    return result.status


def _as_json(document: Any) -> str:
    if isinstance(document, dict) and "warnings" in document:
        document = document | {"warnings": list(map(with_flags, document["warnings"]))}
    return json.dumps(document, indent=2)


def _fail(message: str) -> int:
    logging.getLogger(__name__).debug("Raised at:", exc_info=True)
    print(f"error: {message}", file=sys.stderr)
    return USER_MISTAKE
