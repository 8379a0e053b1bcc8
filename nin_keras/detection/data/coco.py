"""COCO: a JSON file for each split, with lists of images, annotations and categories."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nin_keras.data.dataset import LeftOut
from nin_keras.data.sources.naming import role_in
from nin_keras.detection.data.annotations import (
    Annotation,
    AnnotationError,
    Box,
    Findings,
    bounds,
    class_name,
    flag,
    number,
    stated_size,
)
from nin_keras.errors import InputError

LISTS = ("images", "annotations", "categories")
# COCO's own download has these for the same photos.
OTHER_TASKS = ("captions", "person_keypoints", "stuff", "panoptic")


def without_other_tasks(files: Sequence[Path]) -> list[Path]:
    beside = {file.parent for file in files if file.name.startswith("instances")}
    return [f for f in files if not (f.parent in beside and f.name.startswith(OTHER_TASKS))]


def read_coco(file: Path, document: Any, findings: Findings, named: bool) -> list[Annotation]:
    """A detector's own answers count as labels only if the user `named` their file."""
    if not (isinstance(document, dict) and all(isinstance(document.get(k), list) for k in LISTS)):
        cause = f"it is not COCO's format, which has the lists {', '.join(LISTS)}"
    elif not named and any(isinstance(i, dict) and "picture" in i for i in document["images"]):
        cause = "it holds a detector's predictions"
    else:
        return _annotations(file, document, findings)
    findings.unused.append(LeftOut(str(file), cause))
    return []


def _annotations(file: Path, document: dict[str, Any], findings: Findings) -> list[Annotation]:
    images, categories = (_by_id(file, document, name) for name in ("images", "categories"))
    by_image = defaultdict(list)
    for entry in document["annotations"]:
        by_image[_id(file, entry, "annotations", "image_id")].append(entry)
    findings.unusable += [
        LeftOut(f"{file}#{image}", "annotations have this image_id, and no image does")
        for image in by_image
        if image not in images
    ]
    annotations = []
    for key, image in images.items():
        photo = str(image.get("file_name") or image.get("coco_url") or "")
        name, size = f"{file}#{photo or key}", stated_size(image.get("width"), image.get("height"))
        try:
            boxes = [_box(entry, categories) for entry in by_image[key]]
            annotations.append(Annotation(file, name, (photo,), size, boxes, 0, role_in(file.name)))
        except AnnotationError as error:
            findings.unusable.append(LeftOut(name, str(error)))
    return annotations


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
    """The same for 3, 3.0 and "3"."""
    return str(value).removesuffix(".0")


def _box(entry: dict[str, Any], categories: dict[str, dict[str, Any]]) -> Box:
    key = _as_key(entry.get("category_id"))
    if key not in categories:
        raise AnnotationError(f"its category_id {key} is not among the categories")
    difficult = any(flag(entry.get(name), name) for name in ("difficult", "ignore"))
    crowd = flag(entry.get("iscrowd"), "iscrowd")
    name = class_name(categories[key].get("name"))
    attributes = entry.get("attributes")
    turn = (
        number(attributes.get("rotation") or 0, "rotation") if isinstance(attributes, dict) else 0
    )
    return Box(name, _corners(entry), difficult, crowd, int(key) if key.isdecimal() else None, turn)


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
    raise AnnotationError(f"its bbox is {str(entry.get('bbox'))[:60]}, not [x, y, width, height]")
