"""Settles which pixels the boxes count, and turns them into fractions of the upright photo.

A photo may have been resized since it was labelled, its stated size may be wrong, and some tools
ignore EXIF rotation. Each such mismatch has two readings, and is settled once for all its photos.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nin_keras.data.images.photos import opened, orientation
from nin_keras.data.images.storage import EncodedImages
from nin_keras.data.layouts.annotations import Annotation, Labelling
from nin_keras.data.layouts.values import Box
from nin_keras.threads import parallel_map

Size = tuple[float, float]
Placed = list[tuple[Box, np.ndarray]]

# A box may overhang its frame by this fraction, and this fraction of boxes stray further.
OVERHANG = STRAYS = 0.05
FAR_BEYOND = 0.1
# The corner of a turned box may lie outside the photo, but not this far.
LARGEST_FRACTION = 1.5
NOTES = {
    "upright": "Rotated by EXIF or stated in another size, with boxes taken on the upright photo",
    "stored": "Labelled without the photo's EXIF rotation, so the boxes were turned with it",
    "stated": "Labelled at another size than the photo's, so the boxes were scaled to it",
}


class Frame(NamedTuple):
    """The picture that boxes were drawn on, and the EXIF orientation that it still lacks."""

    size: Size
    orientation: int = 1


class Mismatch(NamedTuple):
    """The frames by the names of `box_frame`: the one that the file implies, and the other."""

    implied: str
    other: str
    is_credible: bool
    """Whether the implied one holds unless the boxes contradict it."""


def place_boxes(
    annotations: Sequence[Annotation], images: EncodedImages, found: Labelling
) -> dict[int, Placed]:
    """Returns each photo's boxes by its row, unless it is unclear where they lie."""
    corners = [_corners(each, found) for each in annotations]
    are_fractions = _fractions(annotations, corners, found)
    frames = list(parallel_map(partial(_frames, annotations, images), range(len(corners))))
    groups, placed = defaultdict(list), {}
    for row in are_fractions:
        groups[_mismatch(annotations[row], frames[row]) if len(corners[row]) else None].append(row)
    for mismatch, rows in groups.items():
        evidence = [(corners[row][~are_fractions[row]], frames[row]) for row in rows]
        name = found.source.reading.box_frame or _settled(mismatch, evidence)
        for row in rows:
            each, boxes = annotations[row], corners[row]
            if not name:
                found.leave_out(each.name, _conflict(frames[row]), faulty=True)
                continue
            is_unstated = frames[row]["stored"].size == frames[row]["upright"].size or not each.size
            if mismatch and (is_unstated or (name, mismatch.implied) != ("upright", "upright")):
                found.repaired[NOTES[name]].append(each.name)
            frame, pixels = frames[row][name], boxes[~are_fractions[row]]
            pixels[:, :2] -= each.first_pixel * (pixels[:, :2] < pixels[:, 2:])
            boxes[~are_fractions[row]] = pixels / (frame.size * 2)
            placed[row] = _within_photo(each, _turned(boxes, frame.orientation), found)
    return placed


def _fractions(
    annotations: Sequence[Annotation], corners: list[np.ndarray], found: Labelling
) -> dict[int, np.ndarray]:
    """Returns which boxes are in fractions. A file, or a folder of files, has one unit."""
    groups, known = defaultdict(list), {}
    for row, each in enumerate(annotations):
        known[row] = np.array([box.in_fractions for box in each.boxes], bool)
        if not known[row].all():
            groups[each.file.parent if each.has_own_file else each.file].append(row)
    for place, rows in groups.items():
        values = {row: corners[row][~known[row]] for row in rows}
        small = [row for row in rows if values[row].max() <= LARGEST_FRACTION]
        broken = [row for row in small if (values[row] % 1).any()]
        if broken and len(small) == len(rows):
            found.repaired["Coordinates from 0 to 1, read as fractions"].append(str(place))
            known |= {row: np.ones_like(known[row]) for row in rows}
            continue
        for row in broken:
            cause = "its boxes are in fractions, and others in pixels: write all in one unit"
            found.leave_out(annotations[row].name, cause, faulty=True)
            del known[row]
    return known


def _frames(annotations: Sequence[Annotation], images: EncodedImages, row: int) -> dict[str, Frame]:
    height, width = images.full_sizes()[row].tolist()
    upright, turn = (width, height), 1
    if images.paths[row] != images.names[row]:  # one that is used in place is not turned
        with Path(images.names[row]).open("rb") as file, opened(file) as photo:
            turn = orientation(photo)
    stored = Frame(upright[::-1] if turn > 4 else upright, turn)
    stated = Frame(annotations[row].size or upright)
    if _same_shape(stated.size, stored.size) and not _same_shape(stated.size, upright):
        is_upright = annotations[row].is_upright
        stated = Frame(stated.size[::-1]) if is_upright else Frame(stated.size, turn)
    return {"upright": Frame(upright), "stored": stored, "stated": stated}


def _mismatch(annotation: Annotation, frames: dict[str, Frame]) -> Mismatch | None:
    upright, stored, stated = frames["upright"], frames["stored"], frames["stated"]
    if stated == upright:
        is_plain = stored == upright or annotation.is_upright
        return None if is_plain else Mismatch("upright", "stored", True)
    if stated == stored:
        return Mismatch("stored", "upright", True)
    actual = stored if stated.orientation > 1 else upright
    if _same_shape(stated.size, actual.size):
        # Any boxes fit a larger frame, so only keeping within a smaller one bears a size out.
        return Mismatch("stated", "upright", stated.size < actual.size)
    # A photo that was turned after it was labelled does not say which way.
    is_turned = _same_shape(stated.size[::-1], actual.size)
    return Mismatch("" if is_turned else "stated", "upright", False)


def _settled(mismatch: Mismatch | None, evidence: list[tuple[np.ndarray, dict[str, Frame]]]) -> str:
    """Returns the name of the frame that the boxes allow, or nothing if they allow both."""
    if not mismatch:
        return "upright"

    def strays(name: str) -> float:
        limits = (
            (boxes, np.multiply(frames[name].size, 1 + OVERHANG)) for boxes, frames in evidence
        )
        are_outside = np.concatenate([(boxes[:, 2:] > limit).any(1) for boxes, limit in limits])
        return float(are_outside.sum() / max(len(are_outside), 1))

    implied, other = strays(mismatch.implied or "stated"), strays(mismatch.other)
    if other <= STRAYS < implied:
        return mismatch.other
    has_no_pixels = not any(len(boxes) for boxes, _ in evidence)
    return mismatch.implied if mismatch.is_credible or has_no_pixels or implied < other else ""


def _same_shape(a: Size, b: Size) -> bool:
    return math.isclose(a[0] / a[1], b[0] / b[1], rel_tol=0.02)


def _conflict(frames: dict[str, Frame]) -> str:
    stated, upright = ("{:g}×{:g}".format(*frames[name].size) for name in ("stated", "upright"))
    return (
        f"it says {stated}, the photo is {upright}, and the boxes do not show which is meant: set "
        "`box_frame=stated` if the photo was resized later, or `box_frame=upright` if they count "
        "its own pixels"
    )


def _corners(annotation: Annotation, found: Labelling) -> np.ndarray:
    given = np.array([box.corners for box in annotation.boxes], float).reshape(-1, 2, 2)
    ordered = np.sort(given, axis=1)
    if (ordered != given).any():
        found.repaired["Corners in the wrong order, swapped"].append(annotation.name)
    for corners, box in zip(ordered, annotation.boxes, strict=True):
        if box.rotation % 180:
            found.repaired["Rotated boxes, replaced by their bounds"].append(annotation.name)
            sides, angle = corners[1] - corners[0], math.radians(box.rotation)
            reach = (sides * abs(math.cos(angle)) + sides[::-1] * abs(math.sin(angle))) / 2
            corners[:] = corners.mean(0) + np.outer([-1, 1], reach)
    return ordered.reshape(-1, 4)


def _turned(boxes: np.ndarray, orientation: int) -> np.ndarray:
    """Makes stored coordinates upright: EXIF may swap the axes, and then mirror x or y."""
    mirrors = [orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)]
    corners = boxes.reshape(-1, 2, 2)[..., :: -1 if orientation in (5, 6, 7, 8) else 1]
    return np.sort(np.where(mirrors, 1 - corners, corners), axis=1).reshape(-1, 4)


def _within_photo(annotation: Annotation, boxes: np.ndarray, found: Labelling) -> Placed:
    clipped = boxes.clip(0, 1).astype(np.float32)
    has_area, kept = ((each[:, 2:] > each[:, :2]).all(1) for each in (boxes, clipped))
    for what, concerned in {
        "Empty boxes, left out": ~has_area,
        "Boxes outside the photo, left out": has_area & ~kept,
        "Boxes far beyond the edge, clipped": kept & (abs(boxes - clipped).max(1) > FAR_BEYOND),
    }.items():
        for box in compress(annotation.boxes, concerned):
            found.repaired[what].append(f"{annotation.name}: {box.name}")
    return list(compress(zip(annotation.boxes, clipped, strict=True), np.asarray(kept)))
