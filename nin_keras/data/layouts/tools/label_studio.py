"""Label Studio's JSON: a list of tasks, each with a photo and what its annotators made of it."""

import cmath
import math
from pathlib import Path
from typing import Any

from nin_keras.data.layouts.annotations import NO_AREA, Annotation, Labelling
from nin_keras.data.layouts.documents import documents
from nin_keras.data.layouts.image_files import has_picture_suffix
from nin_keras.data.layouts.naming import role_in
from nin_keras.data.layouts.photo_finder import uploaded_names
from nin_keras.data.layouts.source import Source, marked
from nin_keras.data.layouts.values import Box, Corners, class_name, number, numbers, outline
from nin_keras.data.wording import some
from nin_keras.errors import InputError
from nin_keras.files import UnreadableError

Entry = dict[str, Any]


def recognise(source: Source, files: list[Path]) -> list[Path]:
    return marked(marked(files, r'"result"\s*:\s*\[', ".json"), r'"data"\s*:\s*\{', ".json")


def read(files: list[Path], found: Labelling) -> None:
    wanted = found.source.reading.label_column
    for file, document in documents(files, found):
        questions: set[str] = set()
        for position, task in enumerate(_entries(document), 1):
            if isinstance(task.get("task"), dict):  # a cloud storage gets each annotation's file
                task = task["task"] | {"annotations": [task]}
            with found.reading(f"{file}, task {task.get('id', position)}"):
                given = _entries(task.get("annotations") or task.get("completions"))
                given = [each for each in given if not each.get("was_cancelled")]
                given = [each for each in given if each.get("ground_truth")] or given
                results = [_entries(each.get("result")) for each in given]
                asked = {str(r.get("from_name")) for each in results for r in each if _choices(r)}
                questions |= asked
                if results:
                    found.annotations += _annotations(file, task, results, found)
        if not found.source.wants_boxes and len(questions) > 1 and wanted not in questions:
            raise InputError(
                f"{file} answers several questions about a photo: {some(sorted(questions))}. "
                f"Choose one, as in `label_column={min(questions)}`."
            )


def _annotations(
    file: Path, task: Entry, results: list[list[Entry]], found: Labelling
) -> list[Annotation]:
    """Returns one for each annotator. Pairing then checks that their boxes agree."""
    names, wanted = _photo_names(task.get("data")), found.source.reading.label_column
    role, annotations = role_in(file.name), []
    for result in results:
        chosen = (each for each in result if wanted in (None, each.get("from_name")))
        classes = tuple(class_name(name) for each in chosen for name in _choices(each))
        boxes = [box for each in result if (box := _box(each, f"{file}#{names[0]}", found))]
        is_drawn = any(each.get("type") in ("rectangle", "polygon", "ellipse") for each in result)
        if is_drawn and not boxes and found.source.wants_boxes:
            raise UnreadableError("its regions have no class: give each a label")
        annotations.append(Annotation(file, names, None, boxes, role, classes, is_upright=True))
    if not found.source.wants_boxes and len({frozenset(each.classes) for each in annotations}) > 1:
        raise UnreadableError("its annotators disagree: mark one annotation as the ground truth")
    return annotations if found.source.wants_boxes else annotations[:1]


def _photo_names(data: Any) -> tuple[str, ...]:
    values = [data.get("image"), *data.values()] if isinstance(data, dict) else []
    paths = [uploaded_names(value)[0] for value in values if isinstance(value, str)]
    if not (path := next(filter(has_picture_suffix, paths), "".join(paths[:1]))):
        raise UnreadableError("its data names no photo")
    return uploaded_names(path)


def _entries(value: Any) -> list[Entry]:
    return [
        each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)
    ]


def _choices(result: Entry) -> list[Any]:
    match result.get("value"):
        case {"x": _} | {"points": _}:  # these describe one region
            return []
        case {"choices": list(choices)}:
            return choices
        case {"taxonomy": list(paths)}:
            return [path[-1] for path in paths if isinstance(path, list) and path]
    return []


def _box(result: Entry, place: str, found: Labelling) -> Box | None:
    value = result["value"] if isinstance(result.get("value"), dict) else {}
    # With a separate <Labels> tag, a region's second result has its class and its shape again.
    if not (key := next((key for key in value if key.endswith("labels")), None)):
        return None
    name = next(iter(value[key]), None) if isinstance(value[key], list) else None
    if "rle" in value:
        raise UnreadableError("it has a brush's mask: export it as Brush labels to COCO")
    if not value.keys() & {"height", "radiusX", "points"}:
        found.repaired[NO_AREA].append(f"{place}: {name}")
        return None
    percent = outline(value["points"]) if "points" in value else _corners(result, value)
    return Box(class_name(name), tuple(each / 100 for each in percent), in_fractions=True)


def _corners(result: Entry, value: Entry) -> Corners:
    """A rectangle turns about its first corner, and an ellipse about its centre."""
    x, y = numbers(value, "x y")
    if "radiusX" in value:
        across, down = numbers(value, "radiusX radiusY")
        offsets = [(a, b) for a in (-across, across) for b in (-down, down)]
    else:
        across, down = numbers(value, "width height")
        offsets = [(a, b) for a in (0, across) for b in (0, down)]
    if angle := number(value.get("rotation") or 0, "rotation"):
        width, height = (max(1, side) for side in numbers(result, "original_width original_height"))
        turn = cmath.rect(1, math.radians(angle))
        turned = (complex(a * width, b * height) * turn for a, b in offsets)
        offsets = [(point.real / width, point.imag / height) for point in turned]
    return outline([[x + a, y + b] for a, b in offsets])
