"""YOLO: a text file for each photo, with a line of numbers for each object."""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from nin_keras.data.layouts.boxes.annotations import Annotation, Box, Labelling, number
from nin_keras.data.layouts.boxes.contents import Contents, photo_names, with_progress
from nin_keras.data.layouts.boxes.coordinates import about_centre, bounds
from nin_keras.data.layouts.boxes.image_sets import files_in
from nin_keras.data.layouts.boxes.yolo_config import Config, configs_by_folder, is_list_of_names
from nin_keras.data.layouts.path_index import PathIndex, under
from nin_keras.files import UnreadableError
from nin_keras.text_files import read_lines

# Without a photo of its name, only this tells a label file from a README.
LINE = re.compile(r"\d+(\s+[-\d.,e]+){4,}")
# The corner of a turned box may lie outside the photo, but not this far.
LARGEST_FRACTION = 1.5
# A later split overrules an earlier one. Many files give the training folder as "test" too.
ORDER = ("test", "train", "validation")


def read_yolo(source: Contents, found: Labelling) -> None:
    found.lists, found.omits_empty_photos = source.with_suffix(".txt"), True
    labels = {}
    for file in with_progress([file for file in found.lists if not is_list_of_names(file)]):
        try:
            lines = read_lines(file)
            if source.has_photo(file) or (lines and LINE.fullmatch(lines[0])):
                labels[file] = lines
        except UnreadableError as error:
            if source.has_photo(file):
                found.leave_out(file, error, faulty=True)
    configs = configs_by_folder(labels, source) if labels else {}
    for file, lines in labels.items():
        rows, config = [line.split() for line in lines], configs[file.parent]
        if not config.names and rows:
            what = "Classes called by their numbers, since no data.yaml or classes.txt names them"
            found.repaired[what].append(str(file))
        if not config.has_keypoints and any(len(row) == 6 for row in rows):
            what = "A sixth number, such as a track or a confidence, ignored"
            found.repaired[what].append(str(file))
        before, mirror, after = str(file).rpartition(f"{os.sep}labels{os.sep}")
        is_mirrored = mirror and len(before) >= len(str(source.root))
        names = photo_names(Path(before, "images", after) if is_mirrored else file)
        with found.reading(file):
            boxes = [_box(row, config) for row in rows]
            annotation = Annotation(file, names, None, boxes, has_own_file=True, in_fractions=True)
            found.annotations.append(annotation)
    _declare_splits({config.file: config for config in configs.values()}.values(), source, found)


def _declare_splits(configs: Iterable[Config], source: Contents, found: Labelling) -> None:
    """Notes the split of each photo that a data.yaml or a .data file puts in one."""
    photos, index = sorted(source.photos), cache(lambda: PathIndex(source.photos, source.root))
    entries = [(role, entry, config) for config in configs for role, entry in config.splits]
    for role, entry, config in sorted(entries, key=lambda each: ORDER.index(each[0])):
        place = config.locate(entry, None if source.named else source.root)
        members = under(photos, place) if place else []
        if place and place.is_file():
            members = list(files_in(place, index(), "photo", found))
        if not members and role != "test":  # Roboflow names one even where there is none
            found.repaired["Splits whose photos are not found"].append(f"{config.file}: {entry}")
        for photo in members:
            if role == "validation" and found.declared.get(photo) == "train":
                found.repaired["Listed for both training and validation"].append(photo)
            found.declared[photo] = role


def _box(row: list[str], config: Config) -> Box:
    line = repr(" ".join(row)[:60])
    count = 4 if len(row) == 6 or config.has_keypoints else len(row) - 1
    if len(row) < 5 or count % 2:
        raise UnreadableError(
            f"its line {line} is neither a class with a centre, a width and a height, parted by "
            "spaces, nor a polygon. Keypoints need kpt_shape in a data.yaml"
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
    corners = about_centre(*values) if count == 4 else bounds(values[::2], values[1::2])
    category = int(index)
    return Box(config.names.get(category) or str(category), corners, category=category)
