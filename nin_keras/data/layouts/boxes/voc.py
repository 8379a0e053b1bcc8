"""Pascal VOC: an XML file for each photo."""

from pathlib import Path
from xml.etree import ElementTree

from nin_keras.data.layouts.boxes.annotations import Annotation, Box, Labelling, number
from nin_keras.data.layouts.boxes.contents import Contents, photo_names, with_progress
from nin_keras.data.layouts.boxes.image_sets import listed_roles
from nin_keras.files import UnreadableError
from nin_keras.text_files import read_bytes

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(source: Contents, found: Labelling) -> None:
    files = source.with_suffix(".xml")
    for file in with_progress(files):
        # A file that is not VOC at all is a fault only if it is named for a photo.
        with found.reading(file, faulty=source.has_photo(file)):
            root = _parse(file)
            with found.reading(file):
                found.annotations.append(_annotation(file, root))
    if found.annotations:
        roles = listed_roles(files, source.with_suffix(".txt"), "XML file", found)
        for annotation in found.annotations:
            annotation.role = roles.get(str(annotation.file), annotation.role)


def _annotation(file: Path, root: ElementTree.Element) -> Annotation:
    names = photo_names(file, (root.findtext("filename") or root.findtext("path") or "").strip())
    size = root.findtext("size/width"), root.findtext("size/height")
    boxes = list(map(_box, root.iter("object")))
    return Annotation(file, names, size, boxes, first_pixel=1, has_own_file=True)


def _parse(file: Path) -> ElementTree.Element:
    try:
        # XML declares its own encoding, so its parser takes bytes.
        root = ElementTree.fromstring(read_bytes(file).lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UnreadableError(f"it is not well-formed XML in UTF-8 or UTF-16 ({error})") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise UnreadableError(f"it is not Pascal VOC: it has <{root.tag}> for <annotation>")
    return root


def _box(element: ElementTree.Element) -> Box:
    # Direct children only: a person's <part> has a name and a box of its own.
    corners = tuple(number(element.findtext(f"bndbox/{tag}"), f"<{tag}>") for tag in CORNERS)
    name, difficult, crowd = map(element.findtext, ("name", "difficult", "iscrowd"))
    turn = element.findtext("attributes/attribute[name='rotation']/value")
    return Box.parse(name, corners, difficult, crowd, turn)
