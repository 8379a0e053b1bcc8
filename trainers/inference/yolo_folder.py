"""Writes predictions as a YOLO data set, to be corrected in a labelling tool."""

import itertools
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from nin_keras import predicted_labels
from nin_keras.data.layouts.boxes.yolo_config import is_list_of_names
from nin_keras.data.layouts.image_files import has_picture_suffix
from nin_keras.detection.boxes import Detections
from nin_keras.labels import Labels
from nin_keras.logs import get_logger
from trainers.inference.output_file import distinct_stems
from trainers.inference.photos import Photo

log = get_logger(__name__)


class YoloFolder:
    """Gathers the files out of sight, until `finish` gives the folder its name.

    The photos are upright JPEG copies, since many tools ignore EXIF and cannot open HEIC.
    """

    def __init__(self, parent: Path, labels: Labels, photos: Sequence[Photo]) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        self._parent, self._stems = parent, _stems(photos)
        self._in_use = {x.source.resolve().parent for x in photos if isinstance(x.source, Path)}
        self._scratch = tempfile.TemporaryDirectory(prefix=".partial-", dir=parent)
        self._draft = Path(self._scratch.name, "new")
        for name in ("images", "labels"):
            (self._draft / name).mkdir(parents=True)
        # LabelImg needs the names here and rewrites them, so a data.yaml as well would go stale.
        self._write_labels(predicted_labels.CLASSES, labels.as_lines())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._scratch.cleanup()

    def add(self, index: int, photo: np.ndarray, found: Detections) -> None:
        stem, starts, ends = self._stems[index], found.boxes[:, :2], found.boxes[:, 2:]
        Image.fromarray(photo).save(self._draft / "images" / f"{stem}.jpg", quality=95)
        boxes = np.hstack([(starts + ends) / 2, ends - starts])
        # Tools write six decimals, so a file that one has saved counts as checked.
        lines = (
            f"{target} {x:.5f} {y:.5f} {width:.5f} {height:.5f}\n"
            for target, (x, y, width, height) in zip(found.classes, boxes, strict=True)
        )
        self._write_labels(f"{stem}.txt", "".join(lines))

    def finish(self) -> Path:
        """Returns the folder: `yolo`, or `yolo-2` and so on if someone has worked in that."""
        predicted_labels.write_receipt(self._draft)
        for number in itertools.count(1):
            folder = self._parent / ("yolo" if number == 1 else f"yolo-{number}")
            if not os.path.lexists(folder):
                break
            is_input = (folder / "images").resolve() in self._in_use
            if not is_input and predicted_labels.is_replaceable(folder):
                folder.rename(self._draft.with_name("old"))
                break
            log.info("Keeping %s, which someone has changed or is using.", folder)
        return self._draft.rename(folder)

    def _write_labels(self, name: str, text: str) -> None:
        (self._draft / "labels" / name).write_bytes(text.encode(errors="replace"))


def _stems(photos: Sequence[Photo]) -> list[str]:
    """Numbers them all if a label file would be hidden, or be taken for another kind of file."""
    stems = distinct_stems(photos)
    if any(
        s[:1] == "." or has_picture_suffix(s) or is_list_of_names(Path(f"{s}.txt")) for s in stems
    ):
        return [f"{number}-{stem.replace('.', '_')}" for number, stem in enumerate(stems, 1)]
    return stems
