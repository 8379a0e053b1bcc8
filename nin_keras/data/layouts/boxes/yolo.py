"""YOLO: a text file for each photo, with a line of numbers for each object."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from nin_keras.data.layouts.annotations import Annotation, Labelling
from nin_keras.data.layouts.boxes import yolo_config
from nin_keras.data.layouts.boxes.coordinates import LARGEST_FRACTION
from nin_keras.data.layouts.boxes.yolo_config import Config
from nin_keras.data.layouts.documents import with_progress
from nin_keras.data.layouts.photo_finder import own_photo_names, under
from nin_keras.data.layouts.source import Source, marked, with_suffix
from nin_keras.data.layouts.split_lists import files_in, split_lists
from nin_keras.data.layouts.values import Box, number, to_corners
from nin_keras.errors import InputError
from nin_keras.files import UnreadableError
from nin_keras.text_files import read_lines

# Without a photo of its name, only this tells a label file from a README.
LINE = r"\A\W*\d+([ \t]+[-\d.,e]+){4,}\s*?(?m:$)"
# The share of keypoints that lie within their box, at the least.
KEYPOINTS_INSIDE = 0.9
# A later split overrules an earlier one. Many files give the training folder as "test" too.
ORDER = ("test", "train", "validation")


def recognise(source: Source, files: list[Path]) -> list[Path]:
    if source.named:
        return with_suffix(files, *yolo_config.CONFIG_SUFFIXES)
    texts = (file for file in with_suffix(files, ".txt") if not yolo_config.is_list_of_names(file))
    return [file for file in texts if source.has_photo(file) or marked([file], LINE, ".txt")]


def read(files: list[Path], found: Labelling) -> None:
    if found.source.named:
        found.source, files = _named_data(found.source, found.source.named)
    source, labels = found.source, {}
    found.lists, found.omits_empty_photos = split_lists(source.files), True
    for file in with_progress(files):
        with found.reading(file):
            labels[file] = [line.split() for line in read_lines(file)]
    configs = yolo_config.configs_by_folder(labels, source) if labels else {}
    unexplained = {f: rows for f, rows in labels.items() if not configs[f.parent].has_keypoints}
    if not source.reading.box_format:
        _refuse_keypoints(unexplained)
    for file, rows in labels.items():
        config = configs[file.parent]
        if not config.names and rows:
            what = "Classes called by their numbers, since no data.yaml or classes.txt names them"
            found.repaired[what].append(str(file))
        if not config.has_keypoints and any(len(row) == 6 for row in rows):
            what = "A sixth number, such as a track or a confidence, ignored"
            found.repaired[what].append(str(file))
        before, mirror, after = str(file).rpartition(f"{os.sep}labels{os.sep}")
        is_mirrored = mirror and len(before) >= len(str(source.root))
        names = own_photo_names(Path(before, "images", after) if is_mirrored else file)
        has_extras = config.has_keypoints or source.reading.box_format == "cxcywh"
        with found.reading(file):
            boxes = [_box(row, config, has_extras) for row in rows]
            found.annotations.append(Annotation(file, names, None, boxes, has_own_file=True))
    found.used.update(config.file for config in configs.values())
    found.used.update(filter(yolo_config.is_list_of_names, source.files))
    _declare_splits({config.file: config for config in configs.values()}.values(), found)


def _named_data(source: Source, config: Path) -> tuple[Source, list[Path]]:
    """Returns the folders that a data.yaml names, and their label files."""
    folders = yolo_config.folders_of(config)
    source = replace(source, root=Path(os.path.commonpath(folders)), folders=folders)
    if not source.photos:
        raise InputError(
            f"The photos that {config} names are not found, and nothing is downloaded. Put them "
            "beside it, or write their folder as its path."
        )
    return source, recognise(replace(source, named=None), source.files)


def _declare_splits(configs: Iterable[Config], found: Labelling) -> None:
    """Notes the split of each photo that a data.yaml or a .data file puts in one."""
    source, photos = found.source, sorted(found.source.photos)
    entries = [(role, entry, config) for config in configs for role, entry in config.splits]
    for role, entry, config in sorted(entries, key=lambda each: ORDER.index(each[0])):
        place = config.locate(entry, None if source.named else source.root)
        members = under(photos, place) if place else []
        if place and place.is_file():
            members = files_in(place, role, source.finder, "photo", found)
        if not members and role != "test":  # Roboflow names one even where there is none
            found.repaired["Splits whose photos are not found"].append(f"{config.file}: {entry}")
        for photo in members:
            if role == "validation" and found.declared.get(photo) == "train":
                found.repaired["Listed for both training and validation"].append(photo)
            found.declared[photo] = role


def _refuse_keypoints(labels: dict[Path, list[list[str]]]) -> None:
    """Refuses lines that may be a box with its keypoints, and would pass for polygons."""
    long = [(file, row) for file, rows in labels.items() for row in rows if len(row) > 6]
    is_uniform = len({len(row) for _, row in long}) == 1
    if is_uniform and _have_keypoints([row for _, row in long]):
        raise InputError(
            f"The lines of {long[0][0]} may be boxes with YOLO's keypoints, which are not learnt, "
            "or polygons. For keypoints, export the boxes alone (YOLO Detection in CVAT) or set "
            "`box_format=cxcywh`. For polygons, set `box_format=polygon`."
        )


def _have_keypoints(rows: list[list[str]]) -> bool:
    try:
        values = np.array([[number(text, "coordinate") for text in row[1:]] for row in rows])
    except UnreadableError:
        return False
    centres, reach, rest = values[:, :2], values[:, 2:4] / 2, values[:, 4:]
    if rest.shape[1] % 3 == 0 and np.isin(rest[:, 2::3], (0, 1, 2)).all():  # their visibility
        return True
    if rest.shape[1] % 2 or (abs(centres - 0.5) + reach).max() > 0.51:  # a box leaves the photo
        return False
    points = rest.reshape(len(rows), -1, 2)
    are_inside = (abs(points - centres[:, None]) <= reach[:, None] + 0.01).all(2)
    return bool((are_inside | ~points.any(2)).mean() >= KEYPOINTS_INSIDE)  # 0, 0 is unseen


def _box(row: list[str], config: Config, has_extras: bool) -> Box:
    line = repr(" ".join(row)[:60])
    count = 4 if len(row) == 6 or has_extras else len(row) - 1
    if len(row) < 5 or count % 2:
        raise UnreadableError(
            f"its line {line} is neither a class with a centre, a width and a height, parted by "
            "spaces, nor a polygon. YOLO's keypoints need `box_format=cxcywh`"
        )
    index = number(row[0], "class number")
    if index < 0 or index % 1 or (config.names and index not in config.names):
        among = f"in {config.file}, which counts from 0" if config.names else "a whole number"
        raise UnreadableError(f"its class {row[0][:20]} is not {among}")
    values = [number(text, "coordinate") for text in row[1 : count + 1]]
    if max(map(abs, values)) > LARGEST_FRACTION:
        raise UnreadableError(
            f"its line {line} is not in fractions: divide by the photo's width and height"
        )
    corners = to_corners("cxcywh" if count == 4 else "polygon", values)
    name = config.names.get(int(index)) or str(int(index))
    return Box(name, corners, category=int(index), in_fractions=True)
