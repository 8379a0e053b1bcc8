"""Edge Impulse's export: info.labels, or the older bounding_boxes.labels, beside the photos."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from nin_keras.data.layouts.annotations import Annotation, Labelling
from nin_keras.data.layouts.documents import documents
from nin_keras.data.layouts.naming import role_of
from nin_keras.data.layouts.source import Source, marked
from nin_keras.data.layouts.values import Box, class_name, numbers, to_corners
from nin_keras.files import UnreadableError


def recognise(source: Source, files: list[Path]) -> list[Path]:
    return marked(files, r'"(files|boundingBoxes)"\s*:', ".labels")


def read(files: list[Path], found: Labelling) -> None:
    drawn: list[Annotation] = []
    for file, document in documents(files, found):
        match document:
            case {"files": list(entries)}:
                pass
            case {"boundingBoxes": dict(photos)}:
                entries = [{"path": name, "boundingBoxes": photos[name]} for name in photos]
            case _:
                entries = [None]
        for position, entry in enumerate(entries, 1):
            with found.reading(f"{file}, entry {position}"):
                found.annotations.append(each := _annotation(file, entry))
                drawn += [replace(each, classes=())] if "boundingBoxes" in entry else []
    # In a project of boxes, a photo's own label is only a remnant of its upload.
    if any(each.boxes for each in drawn):
        found.annotations = drawn


def _annotation(file: Path, entry: Any) -> Annotation:
    if not (isinstance(entry, dict) and isinstance(entry.get("path"), str)):
        raise UnreadableError("it has no path")
    if not isinstance(objects := entry.get("boundingBoxes") or [], list):
        raise UnreadableError("its boundingBoxes are no list")
    corners = [to_corners("xywh", numbers(each, "x y width height")) for each in objects]
    boxes = [Box.parse(each.get("label"), box) for each, box in zip(objects, corners, strict=True)]
    match entry.get("label"):
        case {"type": "label", "label": name} | (str() as name) if name:
            classes: tuple[str, ...] = (class_name(name),)
        case _:
            classes = ()
    role = role_of(str(entry.get("category")))
    return Annotation(file, (entry["path"],), None, boxes, role, classes)
