"""Every layout that is read. A new one is a file in `classes/` or `boxes/`, and a row here."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from nin_keras.data.layouts.boxes import coco, labelme, tables, voc, yolo
from nin_keras.data.layouts.boxes.finding import BoxLayout
from nin_keras.data.layouts.boxes.yolo_config import CONFIG_SUFFIXES, LIST_SUFFIXES
from nin_keras.data.layouts.classes import folders, idx, kaggle, records
from nin_keras.data.layouts.classes.listing import Source
from nin_keras.data.layouts.classes.tables import label_table
from nin_keras.data.layouts.spreadsheets import CSV_SUFFIXES
from nin_keras.data.splits import Collection


class ClassLayout(NamedTuple):
    name: str
    recognises: Callable[[Path], object]
    read: Callable[[Source], Collection]


# The first that recognises the data reads it.
CLASS_LAYOUTS = (
    ClassLayout("table", Path.is_file, label_table.read_table),
    ClassLayout("Kaggle's ImageNet", kaggle.is_kaggle, kaggle.read_kaggle),
    ClassLayout("IDX", idx.images_files, idx.read_idx),
    ClassLayout("TFRecord", records.find_shards, records.read_imagenet_shards),
    ClassLayout("folders", Path.is_dir, folders.read_folders),
)
# The first that the data has is used, unless a later one describes over twice as many photos.
BOX_LAYOUTS = (
    BoxLayout("VOC or COCO", (voc.read_voc, coco.read_coco), (".json",), (".xml", ".txt")),
    BoxLayout("labelme", (labelme.read_labelme,), (".json",)),
    BoxLayout("YOLO", (yolo.read_yolo,), CONFIG_SUFFIXES, (".txt", *LIST_SUFFIXES)),
    BoxLayout("CSV", (tables.read_tables,), CSV_SUFFIXES),
)
