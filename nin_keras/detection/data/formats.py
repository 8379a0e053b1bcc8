"""Reads a folder's annotations, and chooses among them if it has several formats."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nin_keras.data.dataset import LeftOut
from nin_keras.detection.data.annotations import Annotation, Findings
from nin_keras.detection.data.json_files import read_json
from nin_keras.detection.data.paths import stem_of
from nin_keras.detection.data.tables import read_tables
from nin_keras.detection.data.voc import read_voc
from nin_keras.detection.data.yolo import Yolo
from nin_keras.detection.data.yolo_config import CONFIG_SUFFIXES, LIST_SUFFIXES, Config
from nin_keras.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv")
SUFFIXES = (".xml", ".json", ".txt", *TABLE_SUFFIXES, *CONFIG_SUFFIXES, *LIST_SUFFIXES)


@dataclass
class Labelling:
    """What the files of one format say."""

    name: str
    annotations: list[Annotation] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)
    lists: Sequence[Path] = ()
    """Text files that may list the photos of each split, and that its reader has not applied."""
    yolo: Yolo | None = None


def read_file(file: Path) -> Labelling:
    """A COCO file or a table that the user named."""
    found = Labelling(file.name)
    if file.suffix.lower() in TABLE_SUFFIXES:
        found.annotations = read_tables([file], found.findings, named=True)
    else:
        found.annotations, of_one = read_json([file], found.findings, found.findings, named=True)
        if of_one:
            raise InputError(f"{file} is labelme's file for one photo. Give its folder.")
    return found


def read_yolo(config: Config, root: Path, files: list[Path], photos: list[str]) -> Labelling:
    yolo, findings = Yolo(files, root, config), Findings()
    annotations = yolo.read(set(map(stem_of, photos)), findings)
    return Labelling("YOLO", annotations, findings, _with_suffix(files, ".txt"), yolo)


def read_folder(root: Path, files: list[Path], photos: list[str]) -> Labelling:
    """People convert their labels and keep both, so a later format must describe far more."""
    stems, texts = set(map(stem_of, photos)), _with_suffix(files, ".txt")
    best, labelme = Labelling("VOC or COCO"), Labelling("labelme", lists=texts)
    best.annotations = read_voc(_with_suffix(files, ".xml"), texts, stems, best.findings)
    json = _with_suffix(files, ".json")
    coco, labelme.annotations = read_json(json, best.findings, labelme.findings)
    best.annotations += coco

    yolo, tables = Yolo(files, root, None), _with_suffix(files, *TABLE_SUFFIXES)
    later: list[tuple[Labelling, Callable[[Findings], list[Annotation]]]] = [
        (labelme, lambda _: labelme.annotations),
        (Labelling("YOLO", lists=texts, yolo=yolo), lambda findings: yolo.read(stems, findings)),
        (Labelling("CSV", lists=texts), lambda findings: read_tables(tables, findings)),
    ]
    tried = [best]
    for other, read in later:
        if best.annotations and 2 * len(best.annotations) >= len(photos):
            break
        try:
            other.annotations = read(other.findings)
        except InputError as error:
            if not best.annotations:
                raise
            best.findings.unused.append(LeftOut(str(root), str(error)))
        tried.append(other)
        if len(other.annotations) > 2 * len(best.annotations):
            best = other
    for other in (other for other in tried if other is not best):
        if not best.annotations:  # any of them may say why
            best.findings.unusable += other.findings.unusable
            best.findings.unused += other.findings.unused
        elif other.annotations:
            cause = f"it is among {len(other.annotations):,} annotations in {other.name} format, "
            cause += f"and those in {best.name} format are used"
            best.findings.unused.append(LeftOut(other.annotations[0].name, cause))
    return best


def _with_suffix(files: list[Path], *suffixes: str) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]
