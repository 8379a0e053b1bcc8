"""COCO: a JSON file for each split, with lists of images, annotations and categories."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from nin_keras.data.layouts.boxes.annotations import Annotation, Box, Labelling, flag, number
from nin_keras.data.layouts.boxes.contents import Contents, may_hold_a_split
from nin_keras.data.layouts.boxes.coordinates import bounds
from nin_keras.data.layouts.naming import role_in
from nin_keras.errors import InputError
from nin_keras.files import UnreadableError, peek

A_LIST = re.compile(rb'"(images|annotations)"\s*:\s*\[')


def read_coco(source: Contents, found: Labelling) -> None:
    for file, document in source.documents.items():
        match document:
            case UnreadableError():
                if source.named or may_hold_a_split(file) or A_LIST.search(peek(file)):
                    fault = str(document).removeprefix("it ")
                    raise InputError(f"{file} {fault}. Repair it or move it away.")
                found.leave_out(file, document)
            case {"shapes": list()}:  # labelme's
                pass
            case {"images": list(images), "annotations": list(), "categories": list()}:
                if source.named or not any(isinstance(i, dict) and "picture" in i for i in images):
                    _read(file, document, found)
                else:
                    found.leave_out(file, "it holds a detector's predictions")
            case _:
                cause = "it is not COCO's format, which has images, annotations and categories"
                found.leave_out(file, cause)


def _read(file: Path, document: dict[str, Any], found: Labelling) -> None:
    images, categories = (_by_id(file, document, name) for name in ("images", "categories"))
    by_image, role = defaultdict(list), role_in(file.name)
    for entry in document["annotations"]:
        by_image[_id(file, entry, "annotations", "image_id")].append(entry)
    for key in (key for key in by_image if key not in images):
        found.leave_out(f"{file}#{key}", "annotations have this image_id, and no image does", True)
    for key, image in images.items():
        photo = str(image.get("file_name") or image.get("coco_url") or "")
        with found.reading(f"{file}#{photo or key}"):
            boxes = [_box(entry, categories) for entry in by_image[key]]
            size = image.get("width"), image.get("height")
            found.annotations.append(Annotation(file, (photo,), size, boxes, role))


def _by_id(file: Path, document: dict[str, Any], name: str) -> dict[str, dict[str, Any]]:
    entries: dict[str, dict[str, Any]] = {}
    for entry in document[name]:
        if entries.setdefault(key := _id(file, entry, name, "id"), entry) != entry:
            raise InputError(
                f"In {file}, different {name} share the id {key}, as happens when files are "
                "joined. Give each its own."
            )
    return entries


def _id(file: Path, entry: Any, name: str, key: str) -> str:
    if not isinstance(entry, dict) or entry.get(key) is None:
        raise InputError(f'In {file}, one of the {name} has no "{key}": {str(entry)[:80]}')
    return _as_key(entry[key])


def _as_key(value: Any) -> str:
    """Returns one key for 3, 3.0 and "3"."""
    return str(value).removesuffix(".0")


def _box(entry: dict[str, Any], categories: dict[str, dict[str, Any]]) -> Box:
    key = _as_key(entry.get("category_id"))
    if key not in categories:
        raise UnreadableError(f"its category_id {key} is not among the categories")
    difficult = any(flag(entry.get(name), name) for name in ("difficult", "ignore"))
    attributes = entry.get("attributes")
    turn = attributes.get("rotation") if isinstance(attributes, dict) else None
    name = categories[key].get("name")
    box = Box.parse(name, _corners(entry), difficult, entry.get("iscrowd"), turn)
    return box._replace(category=int(key)) if key.isdecimal() else box


def _corners(entry: dict[str, Any]) -> tuple[float, ...]:
    match entry:
        case {"bbox": [_, _, _, _] as values}:
            left, top, width, height = (number(value, "bbox") for value in values)
            return left, top, left + width, top + height
        case {"segmentation": [[_, _, *_], *_] as outlines} if all(
            isinstance(outline, list) for outline in outlines
        ):
            xs, ys = (
                [number(value, "segmentation") for points in outlines for value in points[axis::2]]
                for axis in (0, 1)
            )
            return bounds(xs, ys)
        case {"bbox": []}:
            return 0, 0, 0, 0
    raise UnreadableError(f"its bbox is {str(entry.get('bbox'))[:60]}, not [x, y, width, height]")
