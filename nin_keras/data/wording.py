"""Lists and file names, made fit for a message."""

import os
import re
from collections.abc import Sequence

# JSON can hold half an emoji. The other surrogates stand for the bytes of a file's name.
LONE_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")


def printable(path: str) -> str:
    """A name from an old archive may not be UTF-8, and would then fail to be written anywhere."""
    path = LONE_SURROGATE.sub(lambda found: ascii(found[0])[1:-1], path)
    return os.fsencode(path).decode(errors="backslashreplace")


def some(texts: Sequence[str], limit: int = 5) -> str:
    more = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(map(repr, texts[:limit])) + more


def lines(items: Sequence[object], limit: int = 50) -> str:
    more = f"\n  and {len(items) - limit:,} more" if len(items) > limit else ""
    return "".join(f"\n  {item}" for item in items[:limit]) + more
