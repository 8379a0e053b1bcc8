"""What an audit found, as JSON and as a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from nin_keras.data import Split

COLUMNS = ("path", "label", "finding", "suggested", "score", "group", "split")


class Doubt(NamedTuple):
    """A photo whose label is suspect, or which is unlike its class."""

    photo: int
    score: float
    """The probability that the label is wrong, or how many deviations away the photo lies."""
    suggested: int | None = None
    copies: Sequence[int] = ()
    """The others with the same label, which share the finding."""


@dataclass(frozen=True)
class AuditResult:
    """A photo is its position in `photos`. The highest scores and largest groups come first."""

    photos: Split
    names: list[str]
    training_photos: int
    """They come before the validation ones."""
    suspects: list[Doubt]
    outliers: list[Doubt]
    duplicates: list[list[int]]

    def label(self, photo: int) -> str:
        return self.names[self.photos.targets[photo]]

    def split(self, photo: int) -> str:
        """Returns the photo's split, or nothing if the data has only one."""
        if self.training_photos in (0, len(self.photos)):
            return ""
        return "train" if photo < self.training_photos else "validation"

    def kind(self, group: list[int]) -> str:
        """The worst that is true of a group of copies."""
        if len(set(map(self.label, group))) > 1:
            return "conflict"
        return "leak" if len(set(map(self.split, group))) > 1 else "duplicate"

    def details(self, doubts: list[Doubt]) -> dict[int, dict[str, Any]]:
        """Returns the score and any suggested class, for each doubted photo and its copies."""
        found = {}
        for first, score, suggested, copies in doubts:
            guess = {} if suggested is None else {"suggested": self.names[suggested]}
            for photo in (first, *copies):
                found[photo] = {**self._about(photo), **guess, "score": score}
        return found

    def to_json(self) -> dict[str, Any]:
        def paths(*kinds: str) -> list[list[str]]:
            groups = (group for group in self.duplicates if self.kind(group) in kinds)
            return [list(map(self.photos.name, group)) for group in groups]

        return {
            "images": len(self.photos),
            "suspects": list(self.details(self.suspects).values()),
            "duplicates": paths("conflict", "leak", "duplicate"),
            "conflicts": paths("conflict"),
            "leaks": paths("leak"),
            "outliers": list(self.details(self.outliers).values()),
        }

    def rows(self) -> Iterator[list[Any]]:
        """Yields the `COLUMNS` for each photo of each finding."""
        for photo, cells in self.details(self.suspects).items():
            yield self._row(photo, "suspect", **cells)
        for number, group in enumerate(self.duplicates, 1):
            kind = self.kind(group)
            yield from (self._row(photo, kind, group=number) for photo in group)
        for photo, cells in self.details(self.outliers).items():
            yield self._row(photo, "outlier", **cells)

    def _about(self, photo: int) -> dict[str, Any]:
        return {"path": self.photos.name(photo), "label": self.label(photo)}

    def _row(self, photo: int, finding: str, **cells: Any) -> list[Any]:
        cells |= self._about(photo) | {"finding": finding, "split": self.split(photo)}
        return [cells.get(column, "") for column in COLUMNS]
