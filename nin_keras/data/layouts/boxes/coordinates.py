"""Works out which pixels an annotation's coordinates count, and turns them into fractions.

A photo may have been resized since it was labelled, its stated size may simply be wrong, and some
tools ignore EXIF rotation. Each reading has odds, which the boxes' own positions then correct.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nin_keras.data.images.photos import opened, orientation
from nin_keras.data.images.storage import EncodedImages
from nin_keras.data.layouts.boxes.annotations import Annotation, Corners, Findings
from nin_keras.threads import parallel_map

Size = tuple[float, float]

LIKELY, UNLIKELY = 100.0, 0.05
CLEAR_ODDS = 3.0
# A box may overhang its frame by this fraction, and this fraction of boxes stray further.
OVERHANG = 0.02
STRAYS = 1e-3
USUAL_SPREAD = 0.25
# A data set's boxes share their habits, so more than this many say nothing new.
MOST_WITNESSES = 12
LARGEST_FRACTION = 1.1
# To make stored coordinates upright: swap the axes, then mirror x, then mirror y.
TURNS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


class Geometry(NamedTuple):
    upright: Size
    orientation: int = 1


class Reading(NamedTuple):
    frame: Size
    odds: float
    note: str = ""
    orientation: int = 1
    usable: bool = True


def bounds(xs: Sequence[float], ys: Sequence[float]) -> Corners:
    return min(xs), min(ys), max(xs), max(ys)


def about_centre(x: float, y: float, width: float, height: float) -> Corners:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def place_boxes(
    annotations: Sequence[Annotation], images: EncodedImages, findings: Findings
) -> dict[int, np.ndarray]:
    """Returns the boxes in each upright photo, by its row and not yet clipped, unless unclear."""
    corners = [_corners(annotation, findings) for annotation in annotations]
    groups = defaultdict(list)
    for row, geometry in enumerate(parallel_map(partial(_geometry, images), range(len(corners)))):
        fractions = annotations[row].in_fractions or _are_fractions(corners[row])
        groups[annotations[row].size, geometry, fractions].append(row)

    placed = {}
    for (stated, geometry, fractions), rows in groups.items():
        evidence = np.concatenate([corners[row] for row in rows])
        reading = _likeliest(_readings(stated, geometry), evidence[:0] if fractions else evidence)
        for row in rows:
            annotation, boxes = annotations[row], corners[row]
            if not len(boxes):
                placed[row] = boxes
            elif reading and reading.usable:
                note = reading.note
                if not fractions:
                    boxes[:, :2] -= annotation.first_pixel * (boxes[:, :2] < boxes[:, 2:])
                    boxes = boxes / (reading.frame * 2)
                elif not annotation.in_fractions:
                    note = "Coordinates from 0 to 1, read as fractions"
                placed[row] = _turned(boxes, reading.orientation)
                if note:
                    findings.repaired[note].append(annotation.name)
            else:
                findings.leave_out(annotation.name, _conflict(stated, geometry), faulty=True)
    return placed


def _geometry(images: EncodedImages, row: int) -> Geometry:
    width, height = (int(images.table[side][row]) for side in ("width", "height"))
    if images.paths[row] == images.names[row]:  # used in place, so neither turned nor shrunk
        return Geometry((width, height))
    with Path(images.names[row]).open("rb") as file, opened(file) as photo:
        turn = orientation(photo)
        # Some formats give their size before the rotation, and some after.
        width, height = sorted(photo.size, reverse=width > height)
    return Geometry((width, height), turn)


def _corners(annotation: Annotation, findings: Findings) -> np.ndarray:
    given = np.array([box.corners for box in annotation.boxes], float).reshape(-1, 2, 2)
    ordered = np.sort(given, axis=1)
    if (ordered != given).any():
        findings.repaired["Corners in the wrong order, swapped"].append(annotation.name)
    for corners, box in zip(ordered, annotation.boxes, strict=True):
        if box.rotation % 180:
            findings.repaired["Rotated boxes, replaced by their bounds"].append(annotation.name)
            sides, angle = corners[1] - corners[0], math.radians(box.rotation)
            reach = (sides * abs(math.cos(angle)) + sides[::-1] * abs(math.sin(angle))) / 2
            corners[:] = corners.mean(0) + np.outer([-1, 1], reach)
    return ordered.reshape(-1, 4)


def _are_fractions(corners: np.ndarray) -> bool:
    return bool((corners % 1).any() and corners.max() <= LARGEST_FRACTION)


def _readings(stated: Size | None, geometry: Geometry) -> list[Reading]:
    upright, orientation = geometry
    stored = upright[::-1] if orientation > 4 else upright
    note = ""
    if stated not in (None, upright):
        note = "The stated size is not the photo's, and the boxes fit the photo"
    elif orientation != 1 and (stated is None or stored == upright):
        note = "Rotated by EXIF, with boxes taken as drawn on the upright photo"
    readings = [Reading(upright, 1, note)]
    turned = "Labelled without the photo's EXIF rotation, so the boxes were turned with it"
    if stored != upright:
        odds = 1 / UNLIKELY if stated == stored else UNLIKELY
        readings.append(Reading(stored, odds, turned, orientation))
    if stated is None or stated in (upright, stored):
        return readings

    scaled = "Labelled at another size than the photo's, so the boxes were scaled to it"
    if _same_shape(stated, upright):
        return [*readings, Reading(stated, LIKELY, scaled)]
    if _same_shape(stated, stored):
        return [*readings, Reading(stated, LIKELY, turned, orientation)]
    # A photo that was turned after it was labelled does not say which way.
    usable = not _same_shape(stated, upright[::-1])
    return [*readings, Reading(stated, UNLIKELY, scaled, usable=usable)]


def _same_shape(a: Size, b: Size) -> bool:
    return math.isclose(a[0] / a[1], b[0] / b[1], rel_tol=0.02)


def _likeliest(readings: list[Reading], corners: np.ndarray) -> Reading | None:
    """Boxes keep within their frame, and are spread about its middle."""

    def log_odds(reading: Reading) -> float:
        if not len(corners):
            return math.log(reading.odds)
        frame = np.array(reading.frame)
        strays = (corners[:, 2:] > frame * (1 + OVERHANG) + 1).any(1).mean()
        offsets = (corners[:, :2] + corners[:, 2:] - frame) / 2
        variances = np.mean([*offsets**2, (USUAL_SPREAD * frame) ** 2], axis=0)
        each = strays * math.log(STRAYS) - np.log(variances).sum() / 2
        return math.log(reading.odds) + min(len(corners), MOST_WITNESSES) * float(each)

    best, *others = sorted(readings, key=log_odds, reverse=True)
    is_clear = not others or log_odds(best) - log_odds(others[0]) >= math.log(CLEAR_ODDS)
    return best if is_clear else None


def _turned(boxes: np.ndarray, orientation: int) -> np.ndarray:
    swap, *mirrors = TURNS.get(orientation, (False, False, False))
    corners = boxes.reshape(-1, 2, 2)[..., :: -1 if swap else 1]
    return np.sort(np.where(mirrors, 1 - corners, corners), axis=1).reshape(-1, 4)


def _conflict(stated: Size | None, geometry: Geometry) -> str:
    said = "gives no size" if stated is None else f"says {stated[0]:g}×{stated[1]:g}"
    width, height = geometry.upright
    turned = " after its EXIF rotation" if geometry.orientation != 1 else ""
    return (
        f"it {said}, the photo is {width:g}×{height:g}{turned}, and its boxes do not show how the "
        "two relate: correct the size, or label the photo again"
    )
