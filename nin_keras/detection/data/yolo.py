"""YOLO: a text file for each photo, with a line of numbers for each object."""

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from nin_keras.data.dataset import LeftOut
from nin_keras.data.sources.naming import Role
from nin_keras.data.wording import some
from nin_keras.detection.data.annotations import (
    Annotation,
    AnnotationError,
    Box,
    Findings,
    about_centre,
    bounds,
    number,
)
from nin_keras.detection.data.files import read_lines
from nin_keras.detection.data.image_sets import files_in
from nin_keras.detection.data.paths import PathIndex, nearest, photo_names, stem_of, under
from nin_keras.detection.data.yolo_config import Config, is_list_of_names, read_config
from nin_keras.errors import InputError
from nin_keras.progress import progress

# Without a photo of its name, only this tells a label file from a README.
LINE = re.compile(r"\d+( [-\d.,e]+){4,}")
# The corner of a turned box may lie outside the photo, but not this far.
LARGEST_FRACTION = 1.5
# A later split overrules an earlier one. Many files give the training folder as "test" too.
ORDER = ("test", "train", "validation")


class Yolo:
    """Reads the label files among `files`, and later says which split each photo is in."""

    def __init__(self, files: Sequence[Path], root: Path, named: Config | None) -> None:
        self._files, self._root, self._named = files, root, named
        self._configs: dict[str, Config] = {}
        self._above: dict[Path, list[str]] = defaultdict(list)
        self._by_folder: dict[Path, Config] = {}
        self._paths: list[str] = []

    def read(self, stems: Container[str], findings: Findings) -> list[Annotation]:
        """`stems` are the photos' names, by `stem_of`."""
        texts = [f for f in self._files if f.suffix.lower() == ".txt" and not is_list_of_names(f)]
        annotations = []
        for file in progress(texts, "Reading annotations", unit=" files"):
            has_photo, is_labels = stem_of(file.stem) in stems, False
            try:
                rows = [line.split() for line in read_lines(file)]
                is_labels = bool(rows and LINE.fullmatch(" ".join(rows[0])))
                if has_photo or is_labels:
                    annotations.append(self._annotation(file, rows, findings))
            except AnnotationError as error:
                if has_photo or is_labels:
                    findings.unusable.append(LeftOut(str(file), str(error)))
        return annotations

    def roles(self, photos: Sequence[str], findings: Findings) -> dict[str, Role]:
        """The split of each photo that a data.yaml or a .data file puts in one."""
        roles: dict[str, Role] = {}
        ordered, index = sorted(photos), None
        configs = {config.file: config for config in self._by_folder.values()}
        entries = [(role, entry, c) for c in configs.values() for role, entry in c.splits]
        for role, entry, config in sorted(entries, key=lambda each: ORDER.index(each[0])):
            place = config.locate(entry, None if self._named else self._root)
            members = under(ordered, place) if place else []
            if place and place.is_file():
                index = index or PathIndex(photos, self._root)
                members = list(files_in(place, index, "photo", findings))
            if not members and role != "test":  # Roboflow names one even where there is none
                what = "Splits whose photos are not found"
                findings.repaired[what].append(f"{config.file}: {entry}")
            for photo in members:
                if role == "validation" and roles.get(photo) == "train":
                    findings.repaired["Listed for both training and validation"].append(photo)
                roles[photo] = role
        return roles

    def backgrounds(
        self,
        paired: dict[str, Annotation],
        unclaimed: Iterable[str],
        roles: dict[str, Role],
        findings: Findings,
    ) -> dict[str, Annotation]:
        """Tools write no label file for an empty photo. A whole split without any has lost them."""
        by_folder = {Path(photo).parent: each.role for photo, each in paired.items()}
        labelled = {roles[photo] for photo in paired if photo in roles}
        # Such a photo has labels, though they are faulty, in another format or given to its twin.
        used = {annotation.file for annotation in paired.values()}
        unread = {
            stem_of(file.stem)
            for file in self._files
            if file not in used and file.suffix.lower() in (".txt", ".xml", ".json")
        }
        twins = {photo.rpartition(".")[0] for photo in paired}
        empty = {}
        for photo in unclaimed:
            path = Path(photo)
            is_in_use = path.parent in by_folder or roles.get(photo) in labelled
            if is_in_use and stem_of(photo) not in unread and photo.rpartition(".")[0] not in twins:
                role = by_folder.get(path.parent)
                empty[photo] = Annotation(path, photo, (photo,), None, [], role=role)
                findings.repaired["Photos without a label file, used as background"].append(photo)
        return empty

    def _annotation(self, file: Path, rows: list[list[str]], findings: Findings) -> Annotation:
        if (folder := file.parent) not in self._by_folder:
            self._by_folder[folder] = self._named or self._config_for(file)
        config = self._by_folder[folder]
        if not config.names and rows:
            what = "Classes called by their numbers, since no data.yaml or classes.txt names them"
            findings.repaired[what].append(str(file))
        if not config.has_keypoints and any(len(row) == 6 for row in rows):
            what = "A sixth number, such as a track or a confidence, ignored"
            findings.repaired[what].append(str(file))
        before, found, after = str(file).rpartition(f"{os.sep}labels{os.sep}")
        is_mirrored = found and len(before) >= len(str(self._root))
        names = photo_names(Path(before, "images", after) if is_mirrored else file)
        boxes = [_box(row, config) for row in rows]
        return Annotation(file, str(file), names, None, boxes, has_own_file=True, in_fractions=True)

    def _config_for(self, label: Path) -> Config:
        """The nearest data.yaml above a label file, or else the nearest file of names."""
        if not self._by_folder:
            for config in filter(None, (read_config(file, self._root) for file in self._files)):
                self._configs[str(config.file)] = config
                if not is_list_of_names(config.file):
                    self._above[config.file.parent].append(str(config.file))
            self._paths = sorted(self._configs)
        above = next((self._above[f] for f in label.parents if f in self._above), None)
        rivals = [self._configs[path] for path in above or nearest(self._paths, label)]
        if not rivals:
            return Config(label, {})
        best = max(map(_rank, rivals))
        config, *others = (rival for rival in rivals if _rank(rival) == best)
        if differing := [str(other.file) for other in others if other != config]:
            raise InputError(
                f"{some([str(config.file), *differing])} describe the labels in {label.parent} "
                "differently. Keep one of them, or give a YAML file itself as `data`."
            )
        if config.names:
            return config
        lists = [path for path in self._paths if is_list_of_names(Path(path))]
        names = next((self._configs[path].names for path in nearest(lists, label)), {})
        return replace(config, names=names)


def _rank(config: Config) -> tuple[int, ...]:
    return bool(config.splits), -len(config.file.parts), not is_list_of_names(config.file)


def _box(row: list[str], config: Config) -> Box:
    line = repr(" ".join(row)[:60])
    count = 4 if len(row) == 6 or config.has_keypoints else len(row) - 1
    if len(row) < 5 or count % 2:
        raise AnnotationError(
            f"its line {line} is neither a class with a centre, a width and a height, parted by "
            "spaces, nor a polygon. Keypoints need kpt_shape in a data.yaml"
        )
    index = number(row[0], "class number")
    if index < 0 or index % 1 or (config.names and index not in config.names):
        among = f"in {config.file}, which counts from 0" if config.names else "a whole number"
        raise AnnotationError(f"its class {row[0][:20]} is not {among}")
    values = [number(text, "coordinate") for text in row[1 : count + 1]]
    if max(map(abs, values)) > LARGEST_FRACTION:
        raise AnnotationError(
            f"its line {line} is not in fractions: divide by the photo's width and height"
        )
    corners = about_centre(*values) if count == 4 else bounds(values[::2], values[1::2])
    category = int(index)
    return Box(config.names.get(category) or str(category), corners, False, False, category)
