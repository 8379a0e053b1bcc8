"""Loggers whose warnings also reach the run that caused them, however logging is set up."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class WarningLog:
    """The warnings of one run, for its report and its metrics."""

    def __init__(self) -> None:
        self.messages: list[str] = []
        """In order, without repeats."""
        self.on_warning: Callable[[], object] | None = None

    def add(self, messages: Iterable[str]) -> None:
        self.messages = list(dict.fromkeys([*self.messages, *messages]))


# Each thread has its own, so that runs side by side keep their warnings apart.
_collecting: ContextVar[WarningLog | None] = ContextVar("warnings", default=None)


class _Logger(logging.LoggerAdapter):
    def warning(self, msg: object, *args: object, **kwargs: Any) -> None:
        if warnings := _collecting.get():
            # Through a record, so that it is stored as it is printed.
            warnings.add([logging.makeLogRecord({"msg": msg, "args": args}).getMessage()])
            if warnings.on_warning:
                warnings.on_warning()
        super().warning(msg, *args, stacklevel=2, **kwargs)


def get_logger(name: str) -> logging.LoggerAdapter:
    """Returns the logger of that name. `collecting_warnings` gets its warnings at any level."""
    return _Logger(logging.getLogger(name))


@contextmanager
def collecting_warnings() -> Iterator[WarningLog]:
    """Collects the warnings that this thread logs."""
    token = _collecting.set(warnings := WarningLog())
    try:
        yield warnings
    finally:
        _collecting.reset(token)
