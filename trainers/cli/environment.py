"""Sets up a command's process before TensorFlow is imported."""

import faulthandler
import logging
import os
import sys
import warnings
from typing import TextIO

from trainers.api import PACKAGES, AboveProgressBars
from trainers.cli.spelling import with_flags


def prepare(verbose: bool) -> None:
    """Shows this project's messages, and hides the libraries' unless `verbose`."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # Native code writes to descriptors 1 and 2 whatever the log level, so Python gets its own.
    sys.stdout, sys.stderr = _reopen(sys.stdout), _reopen(sys.stderr)
    faulthandler.enable(sys.stderr)
    logging.setLogRecordFactory(_WithFlags)
    logging.basicConfig(handlers=[handler := AboveProgressBars()], format="%(message)s")
    for package in PACKAGES:
        logging.getLogger(package).setLevel(logging.DEBUG if verbose else logging.INFO)
    if verbose:
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "0"
    else:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        warnings.simplefilter("ignore")
        handler.addFilter(lambda record: record.name.partition(".")[0] in PACKAGES)
        logging.getLogger("tensorflow").disabled = True  # it has a handler of its own
    os.dup2(2, 1)


def _reopen(stream: TextIO) -> TextIO:
    return os.fdopen(
        os.dup(stream.fileno()), "w", 1, encoding=stream.encoding, errors="backslashreplace"
    )


class _WithFlags(logging.LogRecord):
    """Spells options as flags, so that a run stores each warning as it is printed."""

    def getMessage(self) -> str:  # noqa: N802
        return with_flags(super().getMessage())
