"""Turns a path into a `Dataset` of `Boxes`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nin_keras.data.dataset import Dataset
from nin_keras.data.images.index import index_files
from nin_keras.data.layouts.annotations import Labelling
from nin_keras.data.layouts.boxes.coordinates import Placed, place_boxes
from nin_keras.data.layouts.choosing import BOX_LAYOUTS, read_labels
from nin_keras.data.layouts.collecting import in_use, log_counts, spellings, usable_split
from nin_keras.data.layouts.source import Reading, Source
from nin_keras.data.load_dataset import reading_of
from nin_keras.data.splits import Collection, assemble
from nin_keras.detection.boxes import Objects
from nin_keras.detection.data.background import with_background
from nin_keras.detection.data.targets import Boxes
from nin_keras.labels import Labels
from nin_keras.logs import get_logger

log = get_logger(__name__)


def load_detection_dataset(
    source: str | Path,
    validation_fraction: float | None,
    seed: int = 0,
    *,
    background: str | Path | None = None,
    _test_split: bool = False,
    **options: Any,
) -> Dataset:
    """Like `load_dataset`, for photos with boxes. docs/boxes.md has the layouts.

    The labels' ids are the categories' numbers in COCO data, and otherwise their names.

    Args:
        background: A folder of photos with no objects, to add to both splits.
        options: Those of `Reading`.
    """
    reading = Reading(**options, test_split=_test_split)
    with reading_of(source):
        empty = background and Source.open(
            str(background), reading, True, "Give `background` a folder."
        )
        found = read_labels(Source.open(str(source), reading, True, BOX_LAYOUTS))
        found.claimed.update(empty.photos if empty else ())
    annotations, is_scored = in_use(found)
    index = index_files(found.source.root, [each.photo for each in annotations])
    found.unusable += index.unreadable
    placed = place_boxes([annotations[row] for row in index.files], index.images, found)
    usable = np.array(sorted(placed), int)
    held_out = usable_split(found, is_scored, index.files[usable])

    boxes = [placed[row] for row in usable]
    labels, positions = _labels(boxes, held_out, found)
    objects = np.array([_objects(each, positions) for each in boxes], object)
    if ignored := sum(int((~each.counted).sum()) for each in objects):
        log.info(f"Objects marked difficult or a crowd are neither learnt nor scored: {ignored:,}.")
    photos = Collection(index.images.take(usable), Boxes(objects), held_out, labels)
    dataset = assemble(found.added_to(photos), str(source), validation_fraction, seed)
    if empty:
        dataset = with_background(dataset, empty, validation_fraction, seed)
    log_counts(dataset)
    return dataset


def _labels(
    photos: Sequence[Placed], held_out: np.ndarray, found: Labelling
) -> tuple[Labels, dict[str, int]]:
    """The classes, in the order of their categories or names, and each spelling's position."""
    usual = spellings(([box.name for box, _ in placed] for placed in photos), held_out, found)
    boxes = [box for placed in photos for box, _ in placed]
    categories = {usual[box.name]: box.category for box in reversed(boxes)}
    if None in categories.values() or len(set(categories.values())) < len(categories):
        labels = Labels.from_names(sorted(categories))
    else:
        ids = names = tuple(sorted(categories, key=lambda name: categories[name] or 0))
        if found.name == "coco":  # the others' numbers are only an order
            ids = tuple(str(categories[name]) for name in names)
        elif all(name.isdecimal() for name in names):  # which would pass for COCO's ids
            ids = tuple(f"class {name}" for name in names)
        labels = Labels(ids, names)
    positions = {name: position for position, name in enumerate(labels.names)}
    return labels, {name: positions[usual[name]] for name in usual}


def _objects(placed: Placed, positions: dict[str, int]) -> Objects:
    return Objects(
        np.array([corners for _, corners in placed], np.float32).reshape(-1, 4),
        np.array([positions[box.name] for box, _ in placed], int),
        np.array([box.difficult for box, _ in placed], bool),
        np.array([box.crowd for box, _ in placed], bool),
    )
