"""Pascal VOC: an XML file for each photo."""

from pathlib import Path
from xml.etree import ElementTree

from nin_keras.data.layouts.annotations import Annotation, Labelling
from nin_keras.data.layouts.documents import parse_xml, with_progress
from nin_keras.data.layouts.photo_finder import PhotoFinder, own_photo_names
from nin_keras.data.layouts.source import Source, marked, with_suffix
from nin_keras.data.layouts.split_lists import listed_roles, split_lists
from nin_keras.data.layouts.values import Box, number
from nin_keras.errors import InputError
from nin_keras.files import UnreadableError

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def recognise(source: Source, files: list[Path]) -> list[Path]:
    files = with_suffix(files, ".xml")
    is_voc = any(marked([file], r"(?i)<(\w+:)?annotation[\s>/]", ".xml") for file in files)
    return files if is_voc else []


def read(files: list[Path], found: Labelling) -> None:
    source = found.source
    if source.named:
        raise InputError(f"{source.named} is Pascal VOC's file for one photo. Give its data set.")
    for file in with_progress(files):
        # A file that is not VOC at all is a fault only if it is named for a photo.
        with found.reading(file, faulty=source.has_photo(file)):
            if (root := parse_xml(file)).tag != "annotation":
                raise UnreadableError(f"it is not Pascal VOC: it has <{root.tag}> for <annotation>")
            with found.reading(file):
                found.annotations.append(_annotation(file, root))
    finder = PhotoFinder(source.root, lambda: map(str, files), source.tree.role)
    roles = listed_roles(split_lists(source.files), finder, "XML file", found)
    for annotation in found.annotations:
        annotation.role = roles.get(str(annotation.file))


def _annotation(file: Path, root: ElementTree.Element) -> Annotation:
    stated = (root.findtext("filename") or root.findtext("path") or "").strip()
    size = root.findtext("size/width"), root.findtext("size/height")
    names, boxes = own_photo_names(file, stated), list(map(_box, root.iter("object")))
    return Annotation(file, names, size, boxes, first_pixel=1, has_own_file=True)


def _box(element: ElementTree.Element) -> Box:
    # Direct children only: a person's <part> has a name and a box of its own.
    corners = tuple(number(element.findtext(f"bndbox/{tag}"), f"<{tag}>") for tag in CORNERS)
    name, difficult, crowd = map(element.findtext, ("name", "difficult", "iscrowd"))
    turn = element.findtext("attributes/attribute[name='rotation']/value")
    return Box.parse(name, corners, difficult, crowd, turn)
