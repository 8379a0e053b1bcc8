"""What an audit found, as JSON and as a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from nin_keras.data import Split

COLUMNS = ("path", "label", "finding", "suggested", "score", "group", "split")


class Suspect(NamedTuple):
    photo: int
    suggested: int
    score: float
    """The probe's probability that the label is wrong."""
    copies: Sequence[int] = ()
    """The others with the same label, which share the finding."""


class Outlier(NamedTuple):
    photo: int
    score: float
    """How many deviations further from its class it lies than is usual there."""
    copies: Sequence[int] = ()


@dataclass(frozen=True)
class Findings:
    """A photo is its position in `photos`. The highest scores and largest groups come first."""

    photos: Split
    names: list[str]
    training_photos: int
    """They come before the validation ones."""
    suspects: list[Suspect]
    outliers: list[Outlier]
    duplicates: list[list[int]]

    def label(self, photo: int) -> str:
        return self.names[self.photos.targets[photo]]

    def split(self, photo: int) -> str:
        """Empty if the data has only one."""
        if self.training_photos in (0, len(self.photos)):
            return ""
        return "train" if photo < self.training_photos else "validation"

    def kind(self, group: list[int]) -> str:
        """The worst that is true of a group of copies."""
        if len(set(map(self.label, group))) > 1:
            return "conflict"
        return "leak" if len(set(map(self.split, group))) > 1 else "duplicate"

    def to_json(self) -> dict[str, Any]:
        def about(photo: int) -> dict[str, Any]:
            return {"path": self.photos.name(photo), "label": self.label(photo)}

        def paths(*kinds: str) -> list[list[str]]:
            groups = (group for group in self.duplicates if self.kind(group) in kinds)
            return [list(map(self.photos.name, group)) for group in groups]

        return {
            "images": len(self.photos),
            "suspects": [
                about(photo) | {"suggested": self.names[suggested], "score": score}
                for first, suggested, score, copies in self.suspects
                for photo in (first, *copies)
            ],
            "duplicates": paths("conflict", "leak", "duplicate"),
            "conflicts": paths("conflict"),
            "leaks": paths("leak"),
            "outliers": [
                about(photo) | {"score": score}
                for first, score, copies in self.outliers
                for photo in (first, *copies)
            ],
        }

    def rows(self) -> Iterator[list[Any]]:
        """One for each photo of each finding, with the `COLUMNS`."""
        for first, suggested, score, copies in self.suspects:
            for photo in (first, *copies):
                yield self._row(photo, "suspect", suggested=self.names[suggested], score=score)
        for number, group in enumerate(self.duplicates, 1):
            kind = self.kind(group)
            yield from (self._row(photo, kind, group=number) for photo in group)
        for first, score, copies in self.outliers:
            yield from (self._row(photo, "outlier", score=score) for photo in (first, *copies))

    def _row(self, photo: int, finding: str, **cells: Any) -> list[Any]:
        cells |= {"path": self.photos.name(photo), "label": self.label(photo)}
        cells |= {"finding": finding, "split": self.split(photo)}
        return [cells.get(column, "") for column in COLUMNS]
