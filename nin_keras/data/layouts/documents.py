"""Parses the JSON and XML files of labels."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from nin_keras.data.layouts.annotations import Labelling
from nin_keras.errors import InputError
from nin_keras.files import UnreadableError
from nin_keras.progress import progress
from nin_keras.text_files import read_bytes, read_text

LARGEST_JSON = 2_000_000_000
LARGEST_XML = 500_000_000


def documents(files: list[Path], found: Labelling) -> Iterator[tuple[Path, Any]]:
    """Yields each file's contents. A broken one stops the run, unless it is one photo's."""
    for file in with_progress(files):
        try:
            yield file, parse_xml(file) if file.suffix.lower() == ".xml" else _parse_json(file)
        except UnreadableError as error:
            if found.source.named or not found.source.has_photo(file):
                fault = str(error).removeprefix("it ")
                raise InputError(f"{file} {fault}. Repair it or move it away.") from error
            found.leave_out(file, error, faulty=True)


def with_progress(files: list[Path]) -> Iterable[Path]:
    return progress(files, "Reading annotations", unit=" files")


def _parse_json(file: Path) -> Any:
    try:
        return json.loads(read_text(file, LARGEST_JSON), object_hook=_without_bulk)
    except (ValueError, RecursionError) as error:
        raise UnreadableError(f"it is not valid JSON ({error})") from error


def parse_xml(file: Path) -> ElementTree.Element:
    """Returns the root, with the tags in lower case and in no namespace."""
    try:
        # XML declares its own encoding, so its parser takes bytes.
        root = ElementTree.fromstring(read_bytes(file, LARGEST_XML).lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UnreadableError(f"it is not well-formed XML in UTF-8 or UTF-16 ({error})") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def _without_bulk(entry: dict[str, Any]) -> dict[str, Any]:
    """Drops what is most of a file, and is not needed: photos, and outlines that have a box."""
    entry.pop("imageData", None)
    if entry.get("bbox"):
        entry["segmentation"] = bool(entry.get("segmentation"))
    return entry
