"""Notices data that was labelled for a detector."""

import re
from pathlib import Path

from nin_keras.data.sources.image_files import Walker

DETECTOR = "For photos with boxes, use `python -m trainers.detector`."
# A line of YOLO's, or a mark of VOC's, labelme's or COCO's.
BOXES = re.compile(rb'(?m)^\W{0,3}\d+([ \t]+-?[01](\.\d+)?){4}\b|<bndbox>|"(shapes|bbox|licenses)"')
BYTES_SEARCHED_FOR_BOXES = 1_000_000


def file_of_boxes(root: Path) -> Path | None:
    walker = Walker(kept_suffixes=(".txt", ".xml", ".json"))
    photos = list(walker.under(root))
    return next((file for file in walker.kept if photos and _has_boxes(file)), None)


def _has_boxes(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as content:
        return bool(BOXES.search(content.read(BYTES_SEARCHED_FOR_BOXES)))
