"""Collects the warnings that a run logs, for its report and metrics.json."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

PACKAGES = ("nin_keras", "tflite", "trainers")


class WarningLog(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        """In order, without repeats."""
        self.on_warning: Callable[[], object] | None = None

    def add(self, messages: Iterable[str]) -> None:
        self.messages = list(dict.fromkeys([*self.messages, *messages]))

    def emit(self, record: logging.LogRecord) -> None:
        self.add([record.getMessage()])
        if self.on_warning:
            self.on_warning()


@contextmanager
def collecting_warnings() -> Iterator[WarningLog]:
    warnings = WarningLog()
    added: list[tuple[logging.Logger, logging.Handler]] = []
    for logger in map(logging.getLogger, PACKAGES):
        # Python prints a warning by itself only while no handler would take it.
        if logging.lastResort and not logger.hasHandlers():
            added.append((logger, logging.lastResort))
        added.append((logger, warnings))
    for logger, handler in added:
        logger.addHandler(handler)
    try:
        yield warnings
    finally:
        for logger, handler in added:
            logger.removeHandler(handler)
