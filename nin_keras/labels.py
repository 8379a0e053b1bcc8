"""The classes of a data set or a model."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from nin_keras.errors import InputError

UNKNOWN = "unknown"


@dataclass(frozen=True)
class Labels:
    """Classes in output order.

    Args:
        ids: What the data calls each class, such as a folder's name or a WordNet id. Unique.
        names: What people read. These may repeat: ImageNet has two classes called "crane".
        has_unknown: Whether the last class was added for photos unlike any in training.
        multi_label: Whether an image has any number of them, and not exactly one.
    """

    ids: tuple[str, ...]
    names: tuple[str, ...]
    has_unknown: bool = False
    multi_label: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        for name in ("ids", "names"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        if len(self.ids) != len(self.names):
            raise InputError(f"Received {len(self.ids)} class ids and {len(self.names)} names.")
        if repeated := [class_id for class_id, count in Counter(self.ids).items() if count > 1]:
            raise InputError(f"Each class needs its own id, and {repeated[0]!r} is repeated.")

    @classmethod
    def from_names(cls, names: Iterable[str]) -> Self:
        """Makes labels whose ids are the names, or numbers if any name repeats."""
        names = tuple(names)
        return cls(
            names if len(set(names)) == len(names) else numbered_labels(len(names)).ids, names
        )

    def __len__(self) -> int:
        return len(self.ids)

    def known(self) -> "Labels":
        return Labels(self.ids[:-1], self.names[:-1]) if self.has_unknown else self

    def with_unknown(self) -> "Labels":
        return Labels((*self.ids, UNKNOWN), (*self.names, UNKNOWN), has_unknown=True)

    def marked_like(self, other: "Labels") -> "Labels":
        """Returns these classes, as multi-label ones if the others are."""
        return replace(self, multi_label=True) if other.multi_label else self

    def to_json(self) -> dict[str, Any]:
        stored: dict[str, Any] = {"ids": list(self.ids), "names": list(self.names)}
        return stored | {key: True for key in ("has_unknown", "multi_label") if getattr(self, key)}

    def as_lines(self) -> str:
        """Returns the text of a labels file, with each name on exactly one line."""
        return "".join(f"{_on_one_line(name)}\n" for name in self.names)


def numbered_labels(classes: int) -> Labels:
    return Labels.from_names(map(str, range(classes)))


def own_or_given(own: Labels, given: Labels | None, origin: str) -> Labels:
    """Returns the model's labels, or those given if its classes are only numbered."""
    if given is None:
        return own
    own, given = own.marked_like(given), given.marked_like(own)
    if _as_read(given.names) in (_as_read(own.ids), _as_read(own.names)):
        return own
    if len(given) != len(own):
        raise InputError(f"{origin} has {len(own)} classes, and `labels` names {len(given)}.")
    if own == numbered_labels(len(own)):
        return given
    if given.ids != own.ids:
        raise InputError(f"{origin} has its own class names, which differ. Drop `labels`.")
    return own


def _on_one_line(name: str) -> str:
    """Returns the name as one line. Readers of labels files would skip a blank one."""
    return " ".join(name.splitlines()) if name.strip() else repr(name)


def _as_read(names: Iterable[str]) -> list[str]:
    """Returns what is left of names that have been through a labels file."""
    return [_on_one_line(name).strip() for name in names]
