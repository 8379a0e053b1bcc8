"""Every layout that is read. A new one is a file with `recognise` and `read`, and a row here."""

from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from nin_keras.data.layouts.annotations import Labelling
from nin_keras.data.layouts.boxes import coco, hugging_face, voc, yolo
from nin_keras.data.layouts.boxes import tables as box_tables
from nin_keras.data.layouts.classes import folders, idx, kaggle, records, tables
from nin_keras.data.layouts.source import Source
from nin_keras.data.layouts.tools import (
    create_ml,
    cvat,
    edge_impulse,
    label_studio,
    labelme,
    parquet,
    unsupported,
)


class Reader(Protocol):
    def recognise(self, source: Source, files: list[Path]) -> list[Path]:
        """Returns the layout's files, given those that no earlier layout has recognised."""

    def read(self, files: list[Path], found: Labelling) -> None:
        """Adds what the files say to `found`."""


class Layout(NamedTuple):
    name: str
    """The value of `format` that chooses it."""
    title: str
    holds: Literal["classes", "boxes", "both"]
    reader: Reader


# Of layouts that say the same, the first is used.
LAYOUTS = (
    Layout("folders", "class folders", "classes", folders),
    Layout("imagenet", "Kaggle's ImageNet", "classes", kaggle),
    Layout("idx", "IDX files", "classes", idx),
    Layout("tfrecord", "TFRecord shards", "classes", records),
    Layout("cvat", "CVAT's XML", "both", cvat),
    Layout("voc", "Pascal VOC", "boxes", voc),
    Layout("label_studio", "Label Studio's JSON", "both", label_studio),
    Layout("", "", "both", unsupported),
    Layout("create_ml", "Create ML's JSON", "both", create_ml),
    Layout("labelme", "labelme's JSON", "both", labelme),
    Layout("coco", "COCO", "boxes", coco),
    Layout("edge_impulse", "Edge Impulse's export", "both", edge_impulse),
    Layout("yolo", "YOLO", "boxes", yolo),
    Layout("parquet", "Parquet", "both", parquet),
    Layout("jsonl", "Hugging Face's objects", "boxes", hugging_face),
    Layout("csv", "a table of boxes", "boxes", box_tables),
    Layout("csv", "a table of classes", "classes", tables),
)
