"""Hugging Face's metadata.jsonl for detection: a line for each photo, with its `objects`."""

from pathlib import Path
from typing import Any

import numpy as np

from nin_keras.data.layouts.annotations import Annotation, Labelling
from nin_keras.data.layouts.boxes.table_columns import CHOOSE
from nin_keras.data.layouts.source import JSON_SUFFIXES, Source, marked
from nin_keras.data.layouts.spreadsheets import MAX_BYTES, json_lines
from nin_keras.data.layouts.values import Box, number, to_corners
from nin_keras.errors import InputError
from nin_keras.files import UnreadableError, required
from nin_keras.text_files import read_text

CLASS_KEYS = ("category", "categories", "label", "labels", "category_id", "class", "classes")
BOX_KEYS = ("bboxes", "boxes")
HAS_BOXES = r'(?m)^(?>.*?"objects"\s*:).*"bbox"|"b?box(es)?"\s*:\s*\[\s*\['


def recognise(source: Source, files: list[Path]) -> list[Path]:
    return marked(files, HAS_BOXES, *JSON_SUFFIXES)


def read(files: list[Path], found: Labelling) -> None:
    photos = []
    for file in files:
        with required(file):
            text = read_text(file, MAX_BYTES)
        for line, entry in json_lines(file, text):
            with found.reading(f"{file}, line {line}"):
                photos.append((file, line, entry, _objects(entry.get("objects", entry))))
    everything = [each for *_, objects in photos for each in objects]
    if not (form := found.source.reading.box_format or _form(everything)):
        raise InputError(f"The bbox in {files[0]} can be read in several ways. {CHOOSE}")
    found.notes.append(f"Each bbox is read as {form}.")
    for file, line, entry, objects in photos:
        with found.reading(f"{file}, line {line}"):
            boxes = [Box.parse(name, to_corners(form, values)) for name, values, _ in objects]
            size = entry.get("width"), entry.get("height")
            photo = str(entry.get("file_name"))
            found.annotations.append(Annotation(file, (photo,), size, boxes, line=line))


def _objects(objects: Any) -> list[tuple[Any, list[float], float | None]]:
    """Returns the class, the four numbers and any area of each, from a list or from columns."""
    if isinstance(objects, dict) and (not objects or objects.keys() & {"bbox", *BOX_KEYS}):
        lists = (key for key in objects if isinstance(objects[key], list))
        columns = {"bbox" if key in BOX_KEYS else key: objects[key] for key in lists}
        count = len(columns.get("bbox", ()))
        objects = [{k: v[n] for k, v in columns.items() if len(v) == count} for n in range(count)]
    if not isinstance(objects, list):
        raise UnreadableError("it has no objects")
    found = []
    for each in objects:
        match each:
            case {"bbox": [_, _, _, _] as values}:
                name = next((each[key] for key in CLASS_KEYS if key in each), None)
                area = number(each["area"], "area") if each.get("area") else None
                found.append((name, [number(value, "bbox") for value in values], area))
            case _:
                raise UnreadableError("one of its objects has no bbox of four numbers")
    return found


def _form(objects: list[tuple[Any, list[float], float | None]]) -> str | None:
    """Returns the form that the areas show, or COCO's if the numbers cannot be two corners."""
    if not objects:
        return "xywh"
    x, y, a, b = np.array([values for _, values, _ in objects]).T
    areas = np.array([area or np.nan for *_, area in objects])
    if max(a.max(), b.max()) <= 1:  # fractions are YOLO's as often as COCO's
        return None
    if ((a < x) | (b < y)).mean() > 0.1:
        return "xywh"
    sizes = {"xywh": a * b, "xyxy": (a - x) * (b - y)}
    forms = [form for form in sizes if np.allclose(areas, sizes[form], rtol=0.05)]
    return forms[0] if len(forms) == 1 else None
