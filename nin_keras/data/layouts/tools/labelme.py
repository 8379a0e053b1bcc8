"""labelme: a JSON file for each photo, with a list of shapes, or with flags for its classes."""

import math
import os
from pathlib import Path
from typing import Any

from nin_keras.data.layouts.annotations import NO_AREA, Annotation, Labelling
from nin_keras.data.layouts.documents import documents
from nin_keras.data.layouts.photo_finder import own_photo_names, stem_of
from nin_keras.data.layouts.source import Source, marked
from nin_keras.data.layouts.split_lists import split_lists
from nin_keras.data.layouts.values import Box, class_name, number, outline, to_corners
from nin_keras.errors import InputError
from nin_keras.files import UnreadableError

WITHOUT_AREA = ("point", "points", "line", "linestrip")
# labelme's own examples mark regions of a segmentation with these.
NOT_OBJECTS = ("__ignore__", "_background_")


def recognise(source: Source, files: list[Path]) -> list[Path]:
    return marked(files, r'"shapes"\s*:', ".json")


def read(files: list[Path], found: Labelling) -> None:
    if found.source.named:
        raise InputError(f"{files[0]} is labelme's file for one photo. Give its folder.")
    found.lists = split_lists(found.source.files)
    for file, document in documents(files, found):
        if isinstance(document, dict) and isinstance(document.get("shapes"), list):
            with found.reading(file):
                found.annotations.append(_annotation(file, document, found))


def _annotation(file: Path, document: dict[str, Any], found: Labelling) -> Annotation:
    stated = str(document.get("imagePath") or "").replace("\\", "/")
    names = own_photo_names(file, stated)
    if stem_of(stated) == stem_of(file.stem):
        names = (os.path.normpath(file.parent / stated),)
    size = document.get("imageWidth"), document.get("imageHeight")
    flags = document["flags"] if isinstance(document.get("flags"), dict) else {}
    classes = tuple(class_name(name) for name in flags if flags[name] and name not in NOT_OBJECTS)
    boxes = _boxes(file, document["shapes"], found)
    return Annotation(file, names, size, boxes, classes=classes, has_own_file=True)


def _boxes(file: Path, shapes: list[Any], found: Labelling) -> list[Box]:
    boxes: dict[Any, Box] = {}
    for position, shape in enumerate(shapes):
        if not isinstance(shape, dict):
            raise UnreadableError(f"one of its shapes is {str(shape)[:40]!r}")
        flags = shape["flags"] if isinstance(shape.get("flags"), dict) else {}
        box = Box.parse(shape.get("label"), (), flags.get("difficult", shape.get("difficult")))
        kind = shape.get("shape_type") or "polygon"
        if kind in WITHOUT_AREA or box.name in NOT_OBJECTS:
            found.repaired[NO_AREA].append(f"{file}: {box.name}")
            continue
        corners = outline(shape.get("points"))
        if kind == "circle":  # its centre, and a point on it
            centre, rim = ([number(value, "point") for value in p] for p in shape["points"][:2])
            corners = to_corners("cxcywh", centre + [2 * math.dist(centre, rim)] * 2)
        # An object that is partly hidden is drawn as several outlines with one group_id.
        is_part = kind != "rectangle" and shape.get("group_id") is not None
        key = (box.name, str(shape["group_id"])) if is_part else position
        corners += boxes.get(key, box).corners
        boxes[key] = box._replace(corners=to_corners("polygon", corners))
    return list(boxes.values())
