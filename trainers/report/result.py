"""What a command prints."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Result:
    document: Any
    """Printed with `--json`."""
    text: str
    """Printed without it."""
    status: int = 0
    """The exit status."""


USER_MISTAKE = 2
