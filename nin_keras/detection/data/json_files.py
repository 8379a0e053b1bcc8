"""Parses each JSON file once, and hands it to COCO's reader or to labelme's."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nin_keras.data.dataset import LeftOut
from nin_keras.detection.data.annotations import Annotation, AnnotationError, Findings
from nin_keras.detection.data.coco import read_coco, without_other_tasks
from nin_keras.detection.data.files import may_hold_a_split, read_bytes
from nin_keras.detection.data.labelme import is_labelme, read_labelme
from nin_keras.errors import InputError
from nin_keras.progress import progress

LARGEST_FILE = 2_000_000_000
COCO_LIST = re.compile(rb'"(images|annotations)"\s*:\s*\[')


def read_json(
    files: Sequence[Path], of_coco: Findings, of_labelme: Findings, named: bool = False
) -> tuple[list[Annotation], list[Annotation]]:
    """COCO's annotations and labelme's, each with its own findings."""
    coco, labelme = [], []
    for file in progress(without_other_tasks(files), "Reading annotations", unit=" files"):
        content = b""
        try:
            document = _parse(content := read_bytes(file, LARGEST_FILE))
        except AnnotationError as error:
            if named or may_hold_a_split(file) or COCO_LIST.search(content):
                fault = str(error).removeprefix("it ")
                raise InputError(f"{file} {fault}. Repair it or move it away.") from error
            left_out = LeftOut(str(file), str(error))
            of_coco.unused.append(left_out)
            (of_labelme.unusable if b'"shapes"' in content else of_labelme.unused).append(left_out)
            continue
        if is_labelme(document):
            labelme += read_labelme(file, document, of_labelme)
        else:
            coco += read_coco(file, document, of_coco, named)
    return coco, labelme


def _parse(content: bytes) -> Any:
    try:
        return json.loads(content, object_hook=_without_outline)
    except (ValueError, RecursionError) as error:
        raise AnnotationError(f"it is not valid JSON ({error})") from error


def _without_outline(entry: dict[str, Any]) -> dict[str, Any]:
    """Outlines are most of a COCO file, and are needed only where the box is missing."""
    if entry.get("bbox"):
        entry.pop("segmentation", None)
    return entry
