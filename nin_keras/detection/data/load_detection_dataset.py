"""Turns a path into a `Dataset` of `Boxes`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np

from nin_keras.data.dataset import Dataset
from nin_keras.data.images.index import index_files
from nin_keras.data.layouts.boxes.annotations import Annotation, Box, Findings
from nin_keras.data.layouts.boxes.coordinates import place_boxes
from nin_keras.data.layouts.boxes.finding import find
from nin_keras.data.layouts.table import BOX_LAYOUTS
from nin_keras.data.splits import Collection, assemble
from nin_keras.data.wording import lines
from nin_keras.detection.boxes import Objects, area
from nin_keras.detection.data.targets import Boxes
from nin_keras.errors import InputError
from nin_keras.evaluation.matching import fold
from nin_keras.labels import Labels
from nin_keras.logs import get_logger

log = get_logger(__name__)

FAR_BEYOND = 0.1
SCORED = {"validation", "test"}

Placed = list[tuple[Box, np.ndarray]]


def load_detection_dataset(
    source: str, validation_fraction: float | None, seed: int = 0
) -> Dataset:
    """Like `load_dataset`, for photos with boxes. docs/detection.md has the layouts.

    The labels' ids are the categories' numbers, if the data gives any.
    """
    try:
        root, paired, findings = find(source, BOX_LAYOUTS)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error}. Check its path and access.") from error
    index = index_files(root, list(paired))
    findings.unusable += index.unreadable
    annotations = [paired[photo] for photo in index.images.names]
    fractions = place_boxes(annotations, index.images, findings)
    usable, roles = np.array(sorted(fractions), int), {each.role for each in paired.values()}
    held_out = np.array([annotations[row].role in SCORED for row in usable], bool)
    if roles & SCORED and len(usable) and not held_out.any():
        raise InputError(f"No validation photo of {source} is usable:{lines(findings.unusable)}")

    placed = [_within_photo(annotations[row], fractions[row], findings) for row in usable]
    labels, positions = _labels([box for each in placed for box, _ in each], findings)
    objects = np.array([_objects(each, positions) for each in placed], object)
    if ignored := sum(int((~each.counted).sum()) for each in objects):
        log.info(f"Objects marked difficult or a crowd are neither learnt nor scored: {ignored:,}.")
    collection = Collection(
        index.images.take(usable),
        Boxes(objects),
        held_out & bool(roles - SCORED),  # a validation split alone is divided
        labels,
        findings.unusable,
        findings.unused,
        findings.warnings(),
    )
    return assemble(collection, source, validation_fraction, seed)


def _within_photo(annotation: Annotation, boxes: np.ndarray, findings: Findings) -> Placed:
    clipped = boxes.clip(0, 1).astype(np.float32)
    kept = area(clipped) > 0
    for what, concerned in {
        "Empty boxes, left out": area(boxes) == 0,
        "Boxes outside the photo, left out": (area(boxes) > 0) & ~kept,
        "Boxes far beyond the edge, clipped": kept & (abs(boxes - clipped).max(1) > FAR_BEYOND),
    }.items():
        for box in compress(annotation.boxes, concerned):
            findings.repaired[what].append(f"{annotation.name}: {box.name}")
    return list(compress(zip(annotation.boxes, clipped, strict=True), kept))


def _labels(boxes: Sequence[Box], findings: Findings) -> tuple[Labels, dict[str, int]]:
    """The classes, in the order of their categories or names, and each spelling's position."""
    spellings = defaultdict(list)
    for name, _ in Counter(box.name for box in boxes).most_common():
        # "a" and "A" are two classes to a reader of characters.
        spellings[fold(name) if len(name) > 1 else name].append(name)
    usual = {name: names[0] for names in spellings.values() for name in names}
    for name in (name for name in usual if usual[name] != name):
        what = "Class names that differ only in case, merged"
        findings.repaired[what].append(f"{name!r} into {usual[name]!r}")
    categories = {usual[box.name]: box.category for box in reversed(boxes)}
    if None in categories.values() or len(set(categories.values())) < len(categories):
        labels = Labels.from_names(sorted(categories))
    else:
        names = tuple(sorted(categories, key=lambda name: categories[name] or 0))
        labels = Labels(tuple(str(categories[name]) for name in names), names)
    positions = {name: position for position, name in enumerate(labels.names)}
    return labels, {name: positions[usual[name]] for name in usual}


def _objects(placed: Placed, positions: dict[str, int]) -> Objects:
    return Objects(
        np.array([corners for _, corners in placed], np.float32).reshape(-1, 4),
        np.array([positions[box.name] for box, _ in placed], int),
        np.array([box.difficult for box, _ in placed], bool),
        np.array([box.crowd for box, _ in placed], bool),
    )
