"""Turns Ctrl-C and SIGTERM into a request to stop, so that the loop can save first."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Yields an event that either signal sets. A second Ctrl-C stops at once."""
    requested = threading.Event()

    def request(number: int, _frame: object) -> None:
        if requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested.set()

    with handling({signal.SIGINT: request, signal.SIGTERM: request}):
        yield requested


@contextmanager
def handling(handlers: Mapping[int, Any]) -> Iterator[None]:
    """Sets signals' handlers for a while. Only the main thread can, and only it gets signals."""
    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handlers[number]) for number in handlers if is_main}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
