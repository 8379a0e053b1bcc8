"""Finds each annotation's photo, though files have been moved or renamed since."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from urllib.parse import unquote

from nin_keras.data.layouts.boxes.annotations import Annotation, Findings
from nin_keras.data.layouts.boxes.contents import Contents
from nin_keras.data.layouts.naming import Role, folder_roles
from nin_keras.data.layouts.path_index import PathIndex, nearest, stem_of
from nin_keras.data.wording import some
from nin_keras.files import UnreadableError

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


def role_by_folders(path: str | Path, root: Path) -> Role | None:
    return next(reversed(folder_roles(path, root)), None)


def pair(
    annotations: Sequence[Annotation], photos: Sequence[str], root: Path, findings: Findings
) -> tuple[dict[str, Annotation], list[str]]:
    """Returns the annotation of each photo that has one, and the photos that none describes."""
    photos = [photo for photo in photos if Path(photo).parent.name.lower() not in MASK_FOLDERS]
    index = PathIndex(photos, root)
    found, lost = [], []
    for annotation in annotations:
        try:
            found.append(_find(annotation, index, root))
        except UnreadableError as error:
            lost.append((annotation, error))
    # People download the annotations of all of COCO, and the photos of one split.
    in_use = {claim.annotation.file for claim in found}
    absent = {each.file for each, _ in lost if in_use and not each.has_own_file} - in_use
    for annotation, cause in lost:
        if annotation.file not in absent:
            findings.leave_out(annotation.name, cause, faulty=True)
    for file in sorted(absent):
        findings.leave_out(file, "none of its photos is found")

    beside = {c.annotation.file.parent for c in found if c.is_beside}
    claims: dict[str, list[_Claim]] = defaultdict(list)
    for claim in found:
        annotation = claim.annotation
        if annotation.has_own_file and annotation.file.parent in beside and not claim.is_beside:
            doubt = f"its photo is not beside it, unlike others', and {claim.photo} may be another"
            findings.leave_out(annotation.name, doubt, faulty=True)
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
            role_by_folders(photo, root) == annotation.role,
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
                raise UnreadableError(f"its photo could be any of {some([photo, *rivals], 3)}")
            # A file of one split outranks the whole file that it was cut from.
            return _Claim(photo, annotation, (-choice, annotation.role is not None, tail, *best))
    wanted = dict.fromkeys(PureWindowsPath(name).name for name in annotation.photo_names)
    raise UnreadableError(f"there is no photo called {' or '.join(map(repr, wanted))}")


def _settle(claims: list[_Claim], findings: Findings) -> Annotation | None:
    """Returns the strongest claim. Of equals that agree, one that keeps it out of training."""
    best = max(claim.strength for claim in claims)
    tied = [claim.annotation for claim in claims if claim.strength == best]
    winner: Annotation | None = max(tied, key=lambda each: each.role not in ("train", None))
    if not all(_agree(tied[0], each) for each in tied[1:]):
        winner = None
    for photo, annotation, _ in claims:
        if annotation is not winner:
            other = winner or next(each for each in tied if each is not annotation)
            is_harmless = winner and (
                _agree(annotation, other) or (other.role and not annotation.role)
            )
            findings.leave_out(
                annotation.name, f"{other.name} also describes {photo}", not is_harmless
            )
    return winner


def _agree(a: Annotation, b: Annotation) -> bool:
    """Compares two annotations, to within the pixel by which VOC and COCO differ."""
    first, second = (sorted(box[:2] for box in each.boxes) for each in (a, b))
    return len(first) == len(second) and all(
        one[0] == other[0] and math.dist(one[1], other[1]) <= 2
        for one, other in zip(first, second, strict=True)
    )


def backgrounds(
    source: Contents,
    paired: dict[str, Annotation],
    unclaimed: Iterable[str],
    roles: dict[str, Role],
    findings: Findings,
) -> dict[str, Annotation]:
    """Returns an empty annotation for each photo with no label file, unless its split has none."""
    by_folder = {Path(photo).parent: each.role for photo, each in paired.items()}
    labelled = {roles[photo] for photo in paired if photo in roles}
    # Such a photo has labels, though they are faulty, in another format or given to its twin.
    used = {annotation.file for annotation in paired.values()}
    unread = {stem_of(f.stem) for f in source.with_suffix(".txt", ".xml", ".json") if f not in used}
    twins = {photo.rpartition(".")[0] for photo in paired}
    empty = {}
    for photo in unclaimed:
        path = Path(photo)
        is_in_use = path.parent in by_folder or roles.get(photo) in labelled
        if is_in_use and stem_of(photo) not in unread and photo.rpartition(".")[0] not in twins:
            role = by_folder.get(path.parent)
            empty[photo] = Annotation(path, (photo,), None, [], role, has_own_file=True)
            findings.repaired["Photos without a label file, used as background"].append(photo)
    return empty
