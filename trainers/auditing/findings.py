"""What an audit found, as JSON and as a table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from nin_keras.data import Split
from nin_keras.data.targets import LabelSets
from trainers.auditing.subjects import Subject

COLUMNS = ("path", "label", "finding", "suggested", "score", "group", "split")


class Doubt(NamedTuple):
    """A subject whose label is suspect, or which is unlike its class."""

    subject: int
    score: float
    """The probability that the label is wrong, or how many deviations away the subject lies."""
    suggested: tuple[int, ...] | None = None
    """The classes that it seems to have."""
    copies: Sequence[int] = ()
    """The same subject in copies of its photo, with the same label. They share the finding."""


@dataclass(frozen=True)
class AuditResult:
    """Photos and subjects go by position. The highest scores and largest groups come first."""

    photos: Split
    names: list[str]
    training_photos: int
    """They come before the validation ones."""
    subjects: list[Subject]
    suspects: list[Doubt]
    outliers: list[Doubt]
    duplicates: list[list[int]]
    wrong_labels: int
    """How many are estimated to be wrong, not counting copies."""
    features: str | None
    """The networks that judged, if anything could be judged."""

    @property
    def has_label_sets(self) -> bool:
        return isinstance(self.photos.truth, LabelSets)

    @cached_property
    def has_boxes(self) -> bool:
        return any(each.box for each in self.subjects)

    @cached_property
    def classes(self) -> list[tuple[int, ...]]:
        """Those that each photo shows."""
        return self.photos.truth.classes_of_each()

    def named(self, classes: Iterable[int]) -> list[str]:
        return [self.names[target] for target in classes]

    def split(self, photo: int) -> str:
        """Returns the photo's split, or nothing if the data has only one."""
        if self.training_photos in (0, len(self.photos)):
            return ""
        return "train" if photo < self.training_photos else "validation"

    def kind(self, group: list[int]) -> str:
        """The worst that is true of a group of copies."""
        if len({self.classes[photo] for photo in group}) > 1:
            return "conflict"
        return "leak" if len(set(map(self.split, group))) > 1 else "duplicate"

    def counts(self) -> list[dict[str, Any]]:
        """Returns each class's photos in each split and, if there are boxes, its objects."""
        keys = ["train_images", "validation_images"]
        if self.has_boxes:
            keys += ["train_objects", "validation_objects"]
        rows: list[dict[str, Any]] = [{"label": x, **dict.fromkeys(keys, 0)} for x in self.names]
        objects = ((each.photo, each.classes) for each in self.subjects if each.box)
        for things, pairs in (("images", enumerate(self.classes)), ("objects", objects)):
            for photo, classes in pairs:
                split = "train" if photo < self.training_photos else "validation"
                for target in classes:
                    rows[target][f"{split}_{things}"] += 1
        return rows

    def details(self, doubts: list[Doubt]) -> dict[int, dict[str, Any]]:
        """Returns what the JSON says of each doubted subject and of its copies."""
        found = {}
        for doubt in doubts:
            for position in (doubt.subject, *doubt.copies):
                subject = self.subjects[position]
                guess = {} if doubt.suggested is None else self._guess(subject, doubt.suggested)
                found[position] = {**self._about(subject), **guess, "score": doubt.score}
        return found

    def to_json(self) -> dict[str, Any]:
        def paths(*kinds: str) -> list[list[str]]:
            groups = (group for group in self.duplicates if self.kind(group) in kinds)
            return [list(map(self.photos.name, group)) for group in groups]

        return {
            "images": len(self.photos),
            **({"objects": len(self.subjects)} if self.has_boxes else {}),
            "classes": self.counts(),
            "suspects": list(self.details(self.suspects).values()),
            "estimated_wrong_labels": self.wrong_labels,
            "features": self.features,
            "duplicates": paths("conflict", "leak", "duplicate"),
            "conflicts": paths("conflict"),
            "leaks": paths("leak"),
            "outliers": list(self.details(self.outliers).values()),
        }

    @cached_property
    def columns(self) -> tuple[str, ...]:
        if self.has_label_sets:
            return *COLUMNS, "missing", "wrong"
        return (*COLUMNS, "box") if self.has_boxes else COLUMNS

    def rows(self) -> Iterator[list[Any]]:
        """Yields the `columns` for each photo or object of each finding."""
        for position, cells in self.details(self.suspects).items():
            yield self._row(self.subjects[position], "suspect", cells)
        for number, group in enumerate(self.duplicates, 1):
            kind = self.kind(group)
            for photo in group:
                yield self._row(Subject(photo, self.classes[photo]), kind, {"group": number})
        for position, cells in self.details(self.outliers).items():
            yield self._row(self.subjects[position], "outlier", cells)

    def _about(self, subject: Subject) -> dict[str, Any]:
        path, label = self.photos.name(subject.photo), _listed(self.named(subject.classes))
        return {"path": path, "label": label} | ({"box": [*subject.box]} if subject.box else {})

    def _guess(self, subject: Subject, suggested: tuple[int, ...]) -> dict[str, Any]:
        guess: dict[str, Any] = {"suggested": _listed(self.named(suggested))}
        if self.has_label_sets:
            guess["missing"] = self.named(sorted({*suggested} - {*subject.classes}))
            guess["wrong"] = self.named(sorted({*subject.classes} - {*suggested}))
        return guess

    def _row(self, subject: Subject, finding: str, cells: dict[str, Any]) -> list[Any]:
        cells = self._about(subject) | cells | {"finding": finding}
        cells["split"] = self.split(subject.photo)
        values = (cells.get(column, "") for column in self.columns)
        return [_listed(value) if isinstance(value, list) else value for value in values]


def _listed(items: Iterable[Any]) -> str:
    return ", ".join(map(str, items))
