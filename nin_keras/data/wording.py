"""Lists and names, made fit for a message or a comparison."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class LeftOut:
    """An image that is not used, and why."""

    path: str
    cause: str

    def __str__(self) -> str:
        return f"{printable(self.path)}: {self.cause}"


def printable(text: str) -> str:
    """Escapes what UTF-8 cannot hold, such as the bytes of a file's name from an old archive."""
    return text.encode(errors="backslashreplace").decode()


def fold(text: str) -> str:
    """The same for spellings that differ only in letter case, Unicode form or underscores."""
    caseless = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return " ".join(caseless.replace("_", " ").split())


def listed(texts: Sequence[str], limit: int = 50) -> str:
    more = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more


def some(texts: Sequence[str], limit: int = 5) -> str:
    return listed(list(map(repr, texts)), limit)


def lines(items: Sequence[object], limit: int = 50) -> str:
    more = f"\n  and {len(items) - limit:,} more" if len(items) > limit else ""
    return "".join(f"\n  {item}" for item in items[:limit]) + more
