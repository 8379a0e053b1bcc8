"""Pascal VOC: an XML file for each photo."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from nin_keras.data.dataset import LeftOut
from nin_keras.data.sources.image_files import has_picture_suffix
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
from nin_keras.detection.data.image_sets import listed_roles
from nin_keras.progress import progress

LARGEST_FILE = 20_000_000
CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(files: Sequence[Path], texts: Sequence[Path], findings: Findings) -> list[Annotation]:
    """`texts` are the .txt files that lie about, among which may be lists of the splits."""
    annotations = []
    for file in progress(files, "Reading annotations", unit=" files"):
        try:
            annotations.append(_read(file))
        except AnnotationError as error:
            findings.unusable.append(LeftOut(str(file), str(error)))
    roles = listed_roles(files, texts, findings)
    for annotation in annotations:
        annotation.role = roles.get(str(annotation.file))
    return annotations


def _read(file: Path) -> Annotation:
    root = _parse(file)
    if root.tag != "annotation":
        raise AnnotationError(
            f"it is not Pascal VOC: it starts with <{root.tag}>, not <annotation>"
        )
    stated = (root.findtext("filename") or root.findtext("path") or "").strip()
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    # Files get renamed together far more often than the name within is kept up.
    own = str(file.with_suffix(""))
    if not has_picture_suffix(own):
        own += PureWindowsPath(stated).suffix if has_picture_suffix(stated) else ".jpg"
    boxes = list(map(_box, root.iter("object")))
    return Annotation(file, str(file), (own, stated) if stated else (own,), size, boxes, 1)


def _parse(file: Path) -> ElementTree.Element:
    try:
        if not file.is_file() or file.stat().st_size > LARGEST_FILE:
            raise AnnotationError(f"it is not a file of at most {LARGEST_FILE / 1e6:.0f} MB")
        root = ElementTree.fromstring(file.read_bytes().lstrip())
    except OSError as error:
        raise AnnotationError(f"it cannot be opened ({error.strerror})") from error
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise AnnotationError(f"it is not well-formed XML in UTF-8 or UTF-16 ({error})") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def _box(element: ElementTree.Element) -> Box:
    # Direct children only: a person's <part> has a name and a box of its own.
    corners = tuple(number(element.findtext(f"bndbox/{tag}"), f"<{tag}>") for tag in CORNERS)
    difficult, crowd = (flag(element.findtext(t), f"<{t}>") for t in ("difficult", "iscrowd"))
    turn = element.findtext("attributes/attribute[name='rotation']/value") or 0
    name = class_name(element.findtext("name"))
    return Box(name, corners, difficult, crowd, rotation=number(turn, "rotation"))
