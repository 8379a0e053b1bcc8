"""Keeps the YOLO labels that `predict` wrote from passing for a person's."""

from pathlib import Path

from nin_keras.data.layouts.annotations import AGREEMENT, Labelling
from nin_keras.data.layouts.source import Source
from nin_keras.predicted_labels import CLASSES, RECEIPT, unchanged_labels


def set_aside_unconfirmed(source: Source) -> Labelling:
    """Takes unchanged predictions and their photos out of `source`, unless it is their folder."""
    found = Labelling(source)
    for folder in [file.parent.parent for file in source.files if file.name == CLASSES]:
        if not (labels := unchanged_labels(folder)):
            continue
        remedy = f"If they are right, delete {folder / RECEIPT}"
        if folder == source.root:
            what = f"Predictions that nobody has changed, used as labels, so {AGREEMENT}. {remedy}"
            found.repaired[what] += map(str, labels)
            continue
        gone = {*labels, *(folder / "images" / f"{file.stem}.jpg" for file in labels)}
        source.files[:] = [file for file in source.files if file not in gone]
        source.photos[:] = [photo for photo in source.photos if Path(photo) not in gone]
        cause = f"{len(labels):,} of its label files are predictions that nobody has changed"
        found.leave_out(folder, f"{cause}, and are not used. {remedy}")
    return found
