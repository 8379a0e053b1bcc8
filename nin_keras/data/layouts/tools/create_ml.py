"""Create ML's JSON: a list of photos with their classes, or boxes given by their centres."""

import re
from pathlib import Path
from typing import Any

from nin_keras.data.layouts.annotations import Annotation, Labelling
from nin_keras.data.layouts.documents import documents
from nin_keras.data.layouts.naming import role_in
from nin_keras.data.layouts.photo_finder import own_photo_names
from nin_keras.data.layouts.source import Source, marked
from nin_keras.data.layouts.values import Box, class_name, numbers, to_corners
from nin_keras.files import UnreadableError

# Turi Create, its forerunner, calls the photo "path".
BY_PATH = r'(?s)\A[^\w{[]*\[(?=.*?"path"\s*:).*?"coordinates"\s*:\s*\{'


def recognise(source: Source, files: list[Path]) -> list[Path]:
    lists = marked(files, r'(?is)\A[^\w{]*\[\s*\{.*?"image(_?filename|url)?"\s*:\s*"', ".json")
    found = marked(lists, r'(?i)"annotations?"\s*:\s*\[|"label"\s*:\s*"', ".json")
    return list(dict.fromkeys(found + marked(files, BY_PATH, ".json")))


def read(files: list[Path], found: Labelling) -> None:
    for file, document in documents(files, found):
        # labelImg writes such a file for each photo.
        is_own = len(document) == 1 and found.source.has_photo(file)
        for position, entry in enumerate(document, 1):
            with found.reading(f"{file}, entry {position}"):
                found.annotations.append(_annotation(file, entry, is_own))


def _annotation(file: Path, entry: Any, is_own: bool) -> Annotation:
    # Apple's examples, and the tools that follow them, spell the keys in several ways.
    keys = entry if isinstance(entry, dict) else {}
    values = {re.sub("(s|_?filename|url)$", "", key.lower()): entry[key] for key in keys}
    photo = values.get("image", values.get("path"))
    items = values.get("annotation", [values.get("label")])
    if not (isinstance(photo, str) and isinstance(items, list)):
        raise UnreadableError("it lacks an image, or a list of annotations")
    boxes = [_box(item) for item in items if isinstance(item, dict)]
    classes = tuple(class_name(item) for item in items if not isinstance(item, dict))
    if is_own:
        names = own_photo_names(file, photo)
        return Annotation(file, names, None, boxes, None, classes, has_own_file=True)
    return Annotation(file, (photo,), None, boxes, role_in(file.name), classes)


def _box(item: dict[str, Any]) -> Box:
    corners = to_corners("cxcywh", numbers(item.get("coordinates"), "x y width height"))
    return Box.parse(item.get("label"), corners)
