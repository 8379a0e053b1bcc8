"""labelme: a JSON file for each photo, with a list of shapes."""

import math
import os
from pathlib import Path
from typing import Any

from nin_keras.data.dataset import LeftOut
from nin_keras.detection.data.annotations import (
    Annotation,
    AnnotationError,
    Box,
    Findings,
    about_centre,
    bounds,
    class_name,
    flag,
    number,
    stated_size,
)
from nin_keras.detection.data.paths import photo_names, stem_of

WITHOUT_AREA = ("point", "points", "line", "linestrip")
# labelme's own examples mark regions of a segmentation with these.
NOT_OBJECTS = ("__ignore__", "_background_")


def is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("shapes"), list)


def read_labelme(file: Path, document: dict[str, Any], findings: Findings) -> list[Annotation]:
    stated = str(document.get("imagePath") or "").replace("\\", "/")
    names = photo_names(file, stated)
    if stem_of(stated) == stem_of(file.stem):
        names = (os.path.normpath(file.parent / stated),)
    size = stated_size(document.get("imageWidth"), document.get("imageHeight"))
    try:
        boxes = _boxes(file, document["shapes"], findings)
        return [Annotation(file, str(file), names, size, boxes, has_own_file=True)]
    except AnnotationError as error:
        findings.unusable.append(LeftOut(str(file), str(error)))
        return []


def _boxes(file: Path, shapes: list[Any], findings: Findings) -> list[Box]:
    boxes: dict[Any, Box] = {}
    for position, shape in enumerate(shapes):
        if not isinstance(shape, dict):
            raise AnnotationError(f"one of its shapes is {str(shape)[:40]!r}")
        name, kind = class_name(shape.get("label")), shape.get("shape_type") or "polygon"
        if kind in WITHOUT_AREA or name in NOT_OBJECTS:
            what = "Points, lines and regions that are no objects, left out"
            findings.repaired[what].append(f"{file}: {name}")
            continue
        # An object that is partly hidden is drawn as several outlines with one group_id.
        is_part = kind != "rectangle" and shape.get("group_id") is not None
        key = (name, str(shape["group_id"])) if is_part else position
        corners = _corners(kind, shape.get("points")) + (boxes[key].corners if key in boxes else ())
        flags = shape["flags"] if isinstance(shape.get("flags"), dict) else {}
        difficult = flag(flags.get("difficult", shape.get("difficult")), "difficult")
        boxes[key] = Box(name, bounds(corners[::2], corners[1::2]), difficult, crowd=False)
    return list(boxes.values())


def _corners(kind: str, points: Any) -> tuple[float, ...]:
    is_list = isinstance(points, list) and len(points) > 1
    if not (is_list and all(isinstance(point, list) and len(point) == 2 for point in points)):
        raise AnnotationError(f"its points are {str(points)[:60]!r}, not two or more [x, y]")
    xs, ys = ([number(point[axis], "point") for point in points] for axis in (0, 1))
    if kind == "circle":  # its centre, and a point on it
        diameter = 2 * math.hypot(xs[1] - xs[0], ys[1] - ys[0])
        return about_centre(xs[0], ys[0], diameter, diameter)
    return bounds(xs, ys)
