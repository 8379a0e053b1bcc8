"""Pascal VOC: an XML file for each photo."""

from collections.abc import Container, Sequence
from pathlib import Path
from xml.etree import ElementTree

from nin_keras.data.dataset import LeftOut
from nin_keras.detection.data.annotations import (
    Annotation,
    AnnotationError,
    Box,
    Findings,
    class_name,
    flag,
    number,
    stated_size,
)
from nin_keras.detection.data.files import read_bytes
from nin_keras.detection.data.image_sets import listed_roles
from nin_keras.detection.data.paths import photo_names, stem_of
from nin_keras.progress import progress

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(
    files: Sequence[Path], texts: Sequence[Path], stems: Container[str], findings: Findings
) -> list[Annotation]:
    """`texts` may hold lists of the splits. `stems` are the photos' names, by `stem_of`."""
    annotations = []
    for file in progress(files, "Reading annotations", unit=" files"):
        root = None
        try:
            root = _parse(file)
            annotations.append(_read(file, root))
        except AnnotationError as error:
            is_stray = root is None and stem_of(file.stem) not in stems
            (findings.unused if is_stray else findings.unusable).append(
                LeftOut(str(file), str(error))
            )
    roles = listed_roles(files, texts, "XML file", findings) if annotations else {}
    for annotation in annotations:
        annotation.role = roles.get(str(annotation.file))
    return annotations


def _read(file: Path, root: ElementTree.Element) -> Annotation:
    stated = (root.findtext("filename") or root.findtext("path") or "").strip()
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    boxes = list(map(_box, root.iter("object")))
    return Annotation(file, str(file), photo_names(file, stated), size, boxes, 1, has_own_file=True)


def _parse(file: Path) -> ElementTree.Element:
    try:
        root = ElementTree.fromstring(read_bytes(file).lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise AnnotationError(f"it is not well-formed XML in UTF-8 or UTF-16 ({error})") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise AnnotationError(
            f"it is not Pascal VOC: it starts with <{root.tag}>, not <annotation>"
        )
    return root


def _box(element: ElementTree.Element) -> Box:
    # Direct children only: a person's <part> has a name and a box of its own.
    corners = tuple(number(element.findtext(f"bndbox/{tag}"), f"<{tag}>") for tag in CORNERS)
    difficult, crowd = (flag(element.findtext(t), f"<{t}>") for t in ("difficult", "iscrowd"))
    turn = element.findtext("attributes/attribute[name='rotation']/value") or 0
    name = class_name(element.findtext("name"))
    return Box(name, corners, difficult, crowd, rotation=number(turn, "rotation"))
