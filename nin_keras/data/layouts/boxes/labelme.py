"""labelme: a JSON file for each photo, with a list of shapes."""

import math
import os
from pathlib import Path
from typing import Any

from nin_keras.data.layouts.boxes.annotations import Annotation, Box, Labelling, number
from nin_keras.data.layouts.boxes.contents import Contents, photo_names
from nin_keras.data.layouts.boxes.coordinates import bounds
from nin_keras.data.layouts.path_index import stem_of
from nin_keras.errors import InputError
from nin_keras.files import UnreadableError, peek

WITHOUT_AREA = ("point", "points", "line", "linestrip")
# labelme's own examples mark regions of a segmentation with these.
NOT_OBJECTS = ("__ignore__", "_background_")


def read_labelme(source: Contents, found: Labelling) -> None:
    found.lists = source.with_suffix(".txt")
    for file, document in source.documents.items():
        match document:
            case UnreadableError():
                found.leave_out(file, document, faulty=b'"shapes"' in peek(file))
            case {"shapes": list()} if source.named:
                raise InputError(f"{file} is labelme's file for one photo. Give its folder.")
            case {"shapes": list()}:
                with found.reading(file):
                    found.annotations.append(_annotation(file, document, found))


def _annotation(file: Path, document: dict[str, Any], found: Labelling) -> Annotation:
    stated = str(document.get("imagePath") or "").replace("\\", "/")
    names = photo_names(file, stated)
    if stem_of(stated) == stem_of(file.stem):
        names = (os.path.normpath(file.parent / stated),)
    size = document.get("imageWidth"), document.get("imageHeight")
    return Annotation(file, names, size, _boxes(file, document["shapes"], found), has_own_file=True)


def _boxes(file: Path, shapes: list[Any], found: Labelling) -> list[Box]:
    boxes: dict[Any, Box] = {}
    for position, shape in enumerate(shapes):
        if not isinstance(shape, dict):
            raise UnreadableError(f"one of its shapes is {str(shape)[:40]!r}")
        flags = shape["flags"] if isinstance(shape.get("flags"), dict) else {}
        box = Box.parse(shape.get("label"), (), flags.get("difficult", shape.get("difficult")))
        kind = shape.get("shape_type") or "polygon"
        if kind in WITHOUT_AREA or box.name in NOT_OBJECTS:
            what = "Points, lines and regions that are no objects, left out"
            found.repaired[what].append(f"{file}: {box.name}")
            continue
        # An object that is partly hidden is drawn as several outlines with one group_id.
        is_part = kind != "rectangle" and shape.get("group_id") is not None
        key = (box.name, str(shape["group_id"])) if is_part else position
        corners = _corners(kind, shape.get("points")) + boxes.get(key, box).corners
        boxes[key] = box._replace(corners=bounds(corners[::2], corners[1::2]))
    return list(boxes.values())


def _corners(kind: str, points: Any) -> tuple[float, ...]:
    is_list = isinstance(points, list) and len(points) > 1
    if not (is_list and all(isinstance(point, list) and len(point) == 2 for point in points)):
        raise UnreadableError(f"its points are {str(points)[:60]!r}, not two or more [x, y]")
    xs, ys = ([number(point[axis], "point") for point in points] for axis in (0, 1))
    if kind == "circle":  # its centre, and a point on it
        radius = math.hypot(xs[1] - xs[0], ys[1] - ys[0])
        return xs[0] - radius, ys[0] - radius, xs[0] + radius, ys[0] + radius
    return bounds(xs, ys)
