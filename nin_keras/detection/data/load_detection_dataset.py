"""Turns a path into a `DetectionDataset`: boxes, classes, split, fingerprint and warnings."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np

from nin_keras.data.copies import COPY_MARK, copy_groups
from nin_keras.data.dataset import Split
from nin_keras.data.images.index import index_files
from nin_keras.data.images.storage import EncodedImages
from nin_keras.data.splits import MAX_UNREADABLE_FRACTION, hold_out_groups, without_shared_photos
from nin_keras.data.threads import parallel_map
from nin_keras.data.wording import lines, some
from nin_keras.detection.boxes import Objects, area
from nin_keras.detection.data.annotations import Annotation, Box, Findings
from nin_keras.detection.data.coordinates import Geometry, place_boxes
from nin_keras.detection.data.dataset import DetectionDataset, DetectionSplit
from nin_keras.detection.data.layouts import find
from nin_keras.errors import InputError
from nin_keras.evaluation.matching import fold
from nin_keras.labels import Labels
from nin_keras.logs import get_logger

log = get_logger(__name__)

FAR_BEYOND = 0.1

Placed = list[tuple[Box, np.ndarray]]


def load_detection_dataset(
    source: str, validation_fraction: float | None, seed: int = 0
) -> DetectionDataset:
    """Like `load_dataset`, for photos with boxes. docs/detection-data.md has the layouts."""
    try:
        found = find(source)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error}. Check its path and access.") from error
    findings, index = found.findings, index_files(found.root, found.photos)
    findings.unusable += index.unreadable
    annotations = [found.annotations[file] for file in index.files]
    fractions = place_boxes(annotations, _geometries(index.images), findings)
    usable = np.flatnonzero([boxes is not None for boxes in fractions])
    _require_enough(len(usable), findings, source)

    placed = [_within_photo(annotations[row], fractions[row], findings) for row in usable]
    labels, positions = _labels([box for each in placed for box, _ in each], findings)
    objects = [_objects(each, positions) for each in placed]
    images = index.images.take(usable)
    held_out = np.array(found.held_out)[index.files[usable]]
    if any(found.held_out) and not held_out.any():
        raise InputError(f"No validation photo of {source} is usable:{lines(findings.unusable)}")
    own_splits = bool(held_out.any()) and not all(found.held_out)
    rows, strata = np.arange(len(usable)), rarest_classes(objects, len(labels))
    everything = DetectionSplit(Split(images, rows, np.zeros_like(rows)), objects)
    if not own_splits:
        # Divided in the order of their names, whatever the annotations' order is.
        order = np.array(sorted(rows, key=lambda row: COPY_MARK.sub("", images.names[row])))
        groups = copy_groups(everything.split.take(order))
        held_out[order] = hold_out_groups(groups, strata[order], validation_fraction, seed)

    _warn(findings)
    if ignored := sum(int((~each.counted).sum()) for each in objects):
        log.info(f"Objects marked difficult or a crowd are neither learnt nor scored: {ignored:,}.")
    dataset = DetectionDataset(
        everything.take(rows[~held_out]),
        everything.take(rows[held_out]),
        labels,
        fingerprint(everything, labels, held_out),
        (*findings.unusable, *findings.unused),
        own_splits,
        findings.warnings(),
    )
    if own_splits:
        dataset = without_shared_photos(
            dataset, everything.split, strata, held_out, validation_fraction, seed
        )
    if len(dataset.train) and len(dataset.validation):
        _compare_classes(dataset.train, dataset.validation, labels)
    return dataset


def fingerprint(everything: DetectionSplit, labels: Labels, held_out: np.ndarray) -> str:
    """Hashes all of a source's photos, in its order, with their boxes and their split."""
    digest = hashlib.sha256(everything.split._images.digest() + json.dumps(labels.names).encode())
    digest.update(held_out.tobytes())
    for each in everything.objects:
        table = np.column_stack([each.boxes, each.classes, each.difficult, each.crowd])
        digest.update(table.astype("<f4").tobytes() + b";")
    return digest.hexdigest()


def _geometries(images: EncodedImages) -> list[Geometry]:
    def of(row: int) -> Geometry:
        width, height = (int(images.table[side][row]) for side in ("width", "height"))
        if images.paths[row] == images.names[row]:  # used in place, so neither turned nor shrunk
            return Geometry((width, height))
        return Geometry.read(images.names[row], is_wide=width > height)

    return list(parallel_map(of, range(len(images.names))))


def _require_enough(usable: int, findings: Findings, source: str) -> None:
    bad = len(findings.unusable)
    if not usable or bad > MAX_UNREADABLE_FRACTION * (bad + usable):
        raise InputError(
            f"{bad:,} of the {bad + usable:,} annotations in {source} are unusable, which is more "
            f"than {MAX_UNREADABLE_FRACTION:.0%}. Repair or remove them, or name one label file:"
            f"{lines(findings.unusable, 20)}"
        )


def _warn(findings: Findings) -> None:
    for title, files in (("Unusable", findings.unusable), ("Not used", findings.unused)):
        if files:
            log.warning(f"{title}, and left out ({len(files):,}):{lines(files, 20)}")
    for warning in findings.warnings():
        log.warning(warning)


def _within_photo(annotation: Annotation, boxes: np.ndarray | None, findings: Findings) -> Placed:
    assert boxes is not None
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
        findings.repaired["Class names that differ only in case, merged"].append(
            f"{name!r} into {usual[name]!r}"
        )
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


def rarest_classes(objects: Sequence[Objects], classes: int) -> np.ndarray:
    """Splitting by these gives rare classes to both splits. Empty photos are a class too."""
    present = [np.unique(each.classes[each.counted]) for each in objects]
    photos = np.bincount(np.concatenate(present), minlength=classes)
    return np.array([own[photos[own].argmin()] if len(own) else classes for own in present])


def _compare_classes(train: DetectionSplit, validation: DetectionSplit, labels: Labels) -> None:
    trained, scored = (
        {labels.names[index] for each in split.objects for index in each.classes[each.counted]}
        for split in (train, validation)
    )
    if unscored := sorted(trained - scored):
        log.warning(f"Classes with no validation objects cannot be scored: {some(unscored)}.")
    if untrained := sorted(scored - trained):
        log.warning(f"Classes with no training objects cannot be learnt: {some(untrained)}.")
