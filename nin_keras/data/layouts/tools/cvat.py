"""CVAT for images 1.1: one XML file, with the shapes and the tags of each image."""

from pathlib import Path
from xml.etree.ElementTree import Element

from nin_keras.data.layouts.annotations import NO_AREA, Annotation, Labelling
from nin_keras.data.layouts.documents import documents
from nin_keras.data.layouts.naming import role_in
from nin_keras.data.layouts.source import Source, marked
from nin_keras.data.layouts.values import Box, class_name, numbers, outline, to_corners
from nin_keras.errors import InputError


def recognise(source: Source, files: list[Path]) -> list[Path]:
    return marked(
        files, r"(?s)\A[^<]*(<[?!][^>]*>\s*)*<annotations[\s>].*?<(image|track)\s", ".xml"
    )


def read(files: list[Path], found: Labelling) -> None:
    for file, root in documents(files, found):
        if root.find("track") is not None:
            raise InputError(
                f'{file} is "CVAT for video", which is not read. In CVAT, export it as "CVAT for '
                'images 1.1", with the images.'
            )
        # A task states its subset once, and a project with each image.
        usual = root.findtext("meta/task/subset") or root.findtext("meta/job/subset") or ""
        for image in root.findall("image"):
            name, subset = image.get("name", ""), image.get("subset", "")
            with found.reading(f"{file}#{name}"):
                boxes = [box for shape in image if (box := _box(shape, f"{file}#{name}", found))]
                tags = tuple(class_name(tag.get("label")) for tag in image.findall("tag"))
                size = image.get("width"), image.get("height")
                role = role_in(subset or usual) or role_in(file.name)
                photo = f"{subset}/{name}" if subset else name
                found.annotations.append(Annotation(file, (photo,), size, boxes, role, tags))


def _box(shape: Element, place: str, found: Labelling) -> Box | None:
    if shape.tag == "tag" or shape.get("outside") == "1":
        return None
    match shape.tag:
        case "box":
            corners = to_corners("xyxy", numbers(shape, "xtl ytl xbr ybr"))
        case "mask":
            corners = to_corners("xywh", numbers(shape, "left top width height"))
        case "ellipse":
            x, y, across, down = numbers(shape, "cx cy rx ry")
            corners = x - across, y - down, x + across, y + down
        case "polygon":
            corners = outline([point.split(",") for point in shape.get("points", "").split(";")])
        case _:
            found.repaired[NO_AREA].append(f"{place}: {shape.get('label')}")
            return None
    difficult = shape.findtext("attribute[@name='difficult']")
    return Box.parse(shape.get("label"), corners, difficult, rotation=shape.get("rotation"))
