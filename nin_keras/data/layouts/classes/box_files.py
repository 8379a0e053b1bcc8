"""Notices data that was labelled for a detector."""

import re
from pathlib import Path

from nin_keras.data.layouts.image_files import Walker
from nin_keras.files import peek

DETECTOR = "For photos with boxes, use `python -m trainers.detector`."
# A line of YOLO's, or a mark of VOC's, labelme's or COCO's.
BOXES = re.compile(rb'(?m)^\W{0,3}\d+([ \t]+-?[01](\.\d+)?){4}\b|<bndbox>|"(shapes|bbox|licenses)"')


def file_of_boxes(root: Path) -> Path | None:
    walker = Walker(kept_suffixes=(".txt", ".xml", ".json"))
    photos = list(walker.under(root))
    return next((f for f in walker.kept if photos and BOXES.search(peek(f, 1_000_000))), None)
