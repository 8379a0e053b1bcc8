"""Finds each annotation's photo, though files have been moved or renamed since."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from urllib.parse import unquote

from nin_keras.data.dataset import LeftOut
from nin_keras.data.sources.naming import Role, role_of
from nin_keras.data.wording import some
from nin_keras.detection.data.annotations import Annotation, AnnotationError, Findings
from nin_keras.detection.data.paths import PathIndex, nearest

# VOC's masks have the same names as its photos.
MASK_FOLDERS = ("segmentationclass", "segmentationobject")


class _Claim(NamedTuple):
    photo: str
    annotation: Annotation
    strength: tuple[int, ...]

    @property
    def is_beside(self) -> bool:
        """Whether it lies where its annotation's format would have it."""
        annotation = self.annotation
        place = annotation.photo_names[0] if annotation.has_own_file else annotation.file
        return Path(self.photo).parent == Path(place).parent


def role_by_folders(path: Path, root: Path) -> Role | None:
    return next(filter(None, map(role_of, reversed(path.relative_to(root).parent.parts))), None)


def pair(
    annotations: Sequence[Annotation], photos: Sequence[str], root: Path, findings: Findings
) -> tuple[dict[str, Annotation], list[str]]:
    """The annotation of each photo that has one, and the photos that none describes."""
    photos = [photo for photo in photos if Path(photo).parent.name.lower() not in MASK_FOLDERS]
    index = PathIndex(photos, root)
    found, lost = [], []
    for annotation in annotations:
        try:
            found.append(_find(annotation, index, root))
        except AnnotationError as error:
            lost.append((annotation, LeftOut(annotation.name, str(error))))
    _report_lost(lost, {claim.annotation.file for claim in found}, findings)

    beside = {c.annotation.file.parent for c in found if c.is_beside}
    claims: dict[str, list[_Claim]] = defaultdict(list)
    for claim in found:
        annotation = claim.annotation
        if annotation.has_own_file and annotation.file.parent in beside and not claim.is_beside:
            cause = (
                f"its photo is not beside it as the others' are, and {claim.photo} may be another"
            )
            findings.unusable.append(LeftOut(annotation.name, cause))
        else:
            claims[claim.photo].append(claim)
    settled = {photo: _settle(claims[photo], findings) for photo in photos if photo in claims}
    paired = {photo: annotation for photo, annotation in settled.items() if annotation}
    return paired, [photo for photo in photos if photo not in claims]


def _find(annotation: Annotation, index: PathIndex, root: Path) -> _Claim:
    def fit(photo: str, name: str) -> tuple[int, ...]:
        path, wanted = Path(photo), PureWindowsPath(name).name
        return (
            len(Path(os.path.commonpath([photo, annotation.file])).parts),
            role_by_folders(path, root) == annotation.role,
            # As "val2017" for instances_val2017.json.
            path.parent.name in annotation.file.stem,
            path.name.casefold() == wanted.casefold(),
            path.name == wanted,
        )

    for choice, name in enumerate([*annotation.photo_names, *map(unquote, annotation.photo_names)]):
        matches, tail = index.matches(name)
        if fits := {photo: fit(photo, name) for photo in nearest(matches, annotation.file)}:
            best = max(fits.values())
            photo, *rivals = (photo for photo in fits if fits[photo] == best)
            if rivals:
                raise AnnotationError(f"its photo could be any of {some([photo, *rivals], 3)}")
            # A file of one split outranks the whole file that it was cut from.
            return _Claim(photo, annotation, (-choice, annotation.role is not None, tail, *best))
    wanted = dict.fromkeys(PureWindowsPath(name).name for name in annotation.photo_names)
    raise AnnotationError(f"there is no photo called {' or '.join(map(repr, wanted))}")


def _report_lost(
    lost: list[tuple[Annotation, LeftOut]], in_use: set[Path], findings: Findings
) -> None:
    """People download the annotations of all of COCO, and the photos of one split."""
    absent = {each.file for each, _ in lost if in_use and not each.has_own_file} - in_use
    findings.unusable += [left_out for each, left_out in lost if each.file not in absent]
    findings.unused += [
        LeftOut(str(file), "none of its photos is found") for file in sorted(absent)
    ]


def _settle(claims: list[_Claim], findings: Findings) -> Annotation | None:
    """The strongest claim. Of equals that agree, the one that keeps the photo out of training."""
    best = max(claim.strength for claim in claims)
    tied = [claim.annotation for claim in claims if claim.strength == best]
    winner: Annotation | None = max(tied, key=lambda each: each.role not in ("train", None))
    if not all(_agree(tied[0], each) for each in tied[1:]):
        winner = None
    for photo, annotation, _ in claims:
        if annotation is not winner:
            other = winner or next(each for each in tied if each is not annotation)
            is_harmless = winner and (
                _agree(annotation, winner) or (winner.role and not annotation.role)
            )
            (findings.unused if is_harmless else findings.unusable).append(
                LeftOut(annotation.name, f"{other.name} also describes {photo}")
            )
    return winner


def _agree(a: Annotation, b: Annotation) -> bool:
    """To within the pixel by which VOC and COCO differ."""
    first, second = (sorted(box[:2] for box in each.boxes) for each in (a, b))
    return len(first) == len(second) and all(
        one[0] == other[0] and math.dist(one[1], other[1]) <= 2
        for one, other in zip(first, second, strict=True)
    )


def report_unclaimed(unclaimed: Sequence[str], paired: Iterable[str], findings: Findings) -> None:
    """Such a photo may be empty or just not labelled yet, and only its owner knows which."""
    in_use = {Path(photo).parent for photo in paired}
    whole_folders: dict[Path, int] = defaultdict(int)
    for photo in unclaimed:
        if Path(photo).parent in in_use:
            findings.unused.append(LeftOut(photo, "it has no annotation"))
        else:
            whole_folders[Path(photo).parent] += 1
    findings.unused += [
        LeftOut(str(folder), f"none of its photos ({count:,}) has an annotation")
        for folder, count in whole_folders.items()
    ]
