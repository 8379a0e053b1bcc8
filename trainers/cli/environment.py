"""Sets up a command's process before TensorFlow is imported."""

import faulthandler
import logging
import os
import sys
import warnings
from typing import TextIO

from tqdm import tqdm

from trainers.api import PACKAGES
from trainers.cli.spelling import with_flags


def prepare(verbose: bool) -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # Native code writes to descriptors 1 and 2 whatever the log level, so Python gets its own.
    sys.stdout, sys.stderr = _reopen(sys.stdout), _reopen(sys.stderr)
    faulthandler.enable(sys.stderr)
    if verbose:
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "0"
    else:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        warnings.simplefilter("ignore")
    os.dup2(2, 1)
    _configure_logging(verbose)


def _reopen(stream: TextIO) -> TextIO:
    return os.fdopen(
        os.dup(stream.fileno()), "w", 1, encoding=stream.encoding, errors="backslashreplace"
    )


class _WithFlags(logging.LogRecord):
    """So that a run stores each warning as it is printed."""

    def getMessage(self) -> str:  # noqa: N802
        return with_flags(super().getMessage())


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = {logging.WARNING: "WARNING: ", logging.ERROR: "error: "}.get(record.levelno, "")
        tqdm.write(prefix + self.format(record), file=sys.stderr)


def _configure_logging(verbose: bool) -> None:
    logging.setLogRecordFactory(_WithFlags)
    handler = _AboveProgressBars()
    logging.basicConfig(handlers=[handler], format="%(message)s")
    for package in PACKAGES:
        logging.getLogger(package).setLevel(logging.DEBUG if verbose else logging.INFO)
    if not verbose:
        handler.addFilter(lambda record: record.name.partition(".")[0] in PACKAGES)
        logging.getLogger("tensorflow").disabled = True  # it has a handler of its own
