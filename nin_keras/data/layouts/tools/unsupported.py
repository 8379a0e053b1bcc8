"""Formats that are known and not read, each with the export to choose in its tool."""

from pathlib import Path

from nin_keras.data.layouts.annotations import Labelling
from nin_keras.data.layouts.source import WORKBOOKS, Source, marked, with_suffix
from nin_keras.errors import InputError

VIA = "is from VIA, the VGG Image Annotator. In VIA, choose Export Annotations (COCO format)."
MARKS = {
    (r'shape_attributes|"_via_|"vid"\s*:', ".json", ".csv"): VIA,
    (r'(?s)\A(?>.*?"annotation_id"\s*:).*?"lead_time"', ".json"): (
        "is Label Studio's JSON-MIN. In Label Studio, export it as JSON."
    ),
    (r'""(rectangle|polygon)labels""', ".csv", ".tsv"): (
        "is Label Studio's table of regions. In Label Studio, export it as JSON."
    ),
}


def recognise(source: Source, files: list[Path]) -> list[Path]:
    return list(_remedies(files))


def read(files: list[Path], found: Labelling) -> None:
    for file, remedy in _remedies(files).items():
        found.fail(file, None, InputError(f"{file} cannot be read, since it {remedy}"))


def _remedies(files: list[Path]) -> dict[Path, str]:
    found = {file: remedy for mark, remedy in MARKS.items() for file in marked(files, *mark)}
    remedy = 'is a workbook. Save it as "CSV UTF-8".'
    return found | dict.fromkeys(with_suffix(files, *WORKBOOKS), remedy)
