"""COCO: a JSON file for each split, with lists of images, annotations and categories."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from nin_keras.data.layouts.annotations import Annotation, Labelling
from nin_keras.data.layouts.documents import documents
from nin_keras.data.layouts.naming import role_in, role_of
from nin_keras.data.layouts.photo_finder import uploaded_names
from nin_keras.data.layouts.source import Source, marked, with_suffix
from nin_keras.data.layouts.values import Box, Corners, flag, to_corners
from nin_keras.errors import InputError
from nin_keras.files import UnreadableError

# COCO's own download has these for the same photos.
OTHER_TASKS = ("captions", "person_keypoints", "stuff", "panoptic")


def recognise(source: Source, files: list[Path]) -> list[Path]:
    files = with_suffix(files, ".json")
    beside = {file.parent for file in files if file.name.startswith("instances")}
    files = [f for f in files if not (f.parent in beside and f.name.startswith(OTHER_TASKS))]
    # One that is so named counts even if it is empty, since going on would lose a split.
    named = [
        f for f in files if role_of(f.stem) or re.search("(?i)annotations|instances|coco", f.name)
    ]
    found = {*named, *marked(files, r'"(images|annotations)"\s*:\s*\[', ".json")}
    return [file for file in files if file in found or source.named]


def read(files: list[Path], found: Labelling) -> None:
    for file, document in documents(files, found):
        match document:
            case {"images": list(images), "annotations": list(), "categories": list()}:
                are_answers = any(isinstance(i, dict) and "picture" in i for i in images)
                if are_answers and not found.source.named:
                    found.leave_out(file, "it holds predictions. To use it, give it as `data`")
                else:
                    _read(file, document, found)
            case _:
                cause = "it is not COCO's format, which has images, annotations and categories"
                found.leave_out(file, cause)


def _read(file: Path, document: dict[str, Any], found: Labelling) -> None:
    images, categories = (_by_id(file, document, name) for name in ("images", "categories"))
    by_image, role, info = defaultdict(list), role_in(file.name), document.get("info")
    is_label_studio = isinstance(info, dict) and info.get("contributor") == "Label Studio"
    for entry in document["annotations"]:
        by_image[_id(file, entry, "annotations", "image_id")].append(entry)
    for key in (key for key in by_image if key not in images):
        found.leave_out(f"{file}#{key}", "annotations have this image_id, and no image does", True)
    for key, image in images.items():
        photo = str(image.get("file_name") or image.get("coco_url") or "")
        with found.reading(f"{file}#{photo or key}"):
            boxes = [_box(entry, categories) for entry in by_image[key]]
            size = image.get("width"), image.get("height")
            names = uploaded_names(photo) if is_label_studio else (photo,)
            each = Annotation(file, names, size, boxes, role, is_upright=is_label_studio)
            # It states the size before EXIF rotation, and scales polygons by that. Rectangles are
            # in pixels of the upright photo.
            for at, entry in enumerate(by_image[key] if is_label_studio else ()):
                if entry.get("segmentation") and each.size:
                    corners = tuple(np.divide(boxes[at].corners, each.size * 2).tolist())
                    boxes[at] = boxes[at]._replace(corners=corners, in_fractions=True)
            found.annotations.append(each)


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


def _corners(entry: dict[str, Any]) -> Corners:
    match entry:
        case {"bbox": [_, _, _, _] as values}:
            return to_corners("xywh", values, "bbox")
        case {"segmentation": [[_, _, *_], *_] as parts} if all(isinstance(p, list) for p in parts):
            values = [value for part in parts for value in part[: len(part) // 2 * 2]]
            return to_corners("polygon", values, "segmentation")
        case {"bbox": []}:
            return 0, 0, 0, 0
    raise UnreadableError(f"its bbox is {str(entry.get('bbox'))[:60]}, not [x, y, width, height]")
