"""Progress bars that suit both a terminal and a log file."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

SECONDS_BETWEEN_LOG_LINES = 30


def progress(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """A bar on stderr that appears only if the work takes a while."""
    # A notebook is no terminal, but it does redraw a line.
    redraws = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    kind, interval = (_Bar, 0.5) if redraws else (_Lines, SECONDS_BETWEEN_LOG_LINES)
    defaults = {"unit": " images", "delay": interval, "mininterval": interval, "leave": False}
    return kind(items, description, maxinterval=2 * interval, **defaults | options)


class _Bar(tqdm):
    def close(self) -> None:
        # A message redraws a bar even during its delay, and tqdm would leave that one behind.
        self.delay = 0
        super().close()


class _Lines(tqdm):
    """A file cannot be redrawn, so it gets a whole line now and then."""

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        # A bar with no delay is drawn before it has this, and an error here keeps tqdm's lock.
        last = getattr(self, "last_print_t", 0)
        if msg is None and self._time() - last >= self.mininterval:
            print(self, file=self.fp, flush=True)
        return False

    def refresh(self, nolock: bool = False, lock_args: Any = None) -> None:
        # tqdm redraws with `nolock` after a message, which would put a stale line below it.
        if not nolock:
            super().refresh(lock_args=lock_args)

    def clear(self, nolock: bool = False) -> None:
        """There is nothing to clear."""
