"""Writes the same boxes in each format. A scene is (photo, split, (width, height), objects)."""

import csv
import json
import shutil
from urllib.parse import quote
from xml.etree.ElementTree import Element, ElementTree, SubElement

import pyarrow
import pyarrow.parquet
import yaml


def _place(photo, folder):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(photo, folder)
    return folder / photo.name


def _names(scenes):
    return sorted({name for *_, objects in scenes for name, *_ in objects})


def write_coco(root, scenes):
    names = _names(scenes)
    for wanted in ("train", "valid"):
        images, annotations = [], []
        for key, (photo, split, (width, height), objects) in enumerate(scenes):
            if split == wanted:
                _place(photo, root / split)
                images.append(
                    {"id": key, "file_name": photo.name, "width": width, "height": height}
                )
                annotations += [
                    {
                        "image_id": key,
                        "category_id": names.index(name),
                        "bbox": [x, y, r - x, b - y],
                    }
                    for name, x, y, r, b in objects
                ]
        categories = [{"id": key, "name": name} for key, name in enumerate(names)]
        document = {"images": images, "annotations": annotations, "categories": categories}
        (root / wanted / "_annotations.coco.json").write_text(json.dumps(document))


def write_yolo(root, scenes):
    names = _names(scenes)
    for photo, split, (w, h), objects in scenes:
        _place(photo, root / split / "images")
        (root / split / "labels").mkdir(exist_ok=True)
        rows = [
            (names.index(name), (x + r) / 2 / w, (y + b) / 2 / h, (r - x) / w, (b - y) / h)
            for name, x, y, r, b in objects
        ]
        text = "\n".join("{} {:.6f} {:.6f} {:.6f} {:.6f}".format(*row) for row in rows)
        (root / split / "labels" / f"{photo.stem}.txt").write_text(text)
    config = {"train": "../train/images", "val": "../valid/images", "test": "../test/images"}
    (root / "data.yaml").write_text(yaml.safe_dump(config | {"nc": len(names), "names": names}))


def write_csv(root, scenes):
    for wanted in ("train", "valid"):
        rows = [("filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax")]
        for photo, split, size, objects in scenes:
            if split == wanted:
                _place(photo, root / split)
                rows += [(photo.name, *size, *each) for each in objects or [()]]
        with (root / wanted / "_annotations.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)


def write_labelme(root, scenes):
    for photo, split, (width, height), objects in scenes:
        shapes = [
            {"label": name, "points": [[x, y], [r, b]], "shape_type": "rectangle"}
            for name, x, y, r, b in objects
        ]
        document = {"shapes": shapes, "imagePath": photo.name, "imageData": None}
        document |= {"imageWidth": width, "imageHeight": height}
        _place(photo, root / split).with_suffix(".json").write_text(json.dumps(document))


def _by_split(scenes):
    return {split: [each for each in scenes if each[1] == split] for split in ("train", "valid")}


def write_voc(root, scenes):
    for folder in ("Annotations", "ImageSets/Main"):
        (root / folder).mkdir(parents=True)
    for split, own in _by_split(scenes).items():
        stems = "\n".join(photo.stem for photo, *_ in own)
        (root / f"ImageSets/Main/{split}.txt").write_text(stems, "utf-8")
    for photo, _, _, objects in scenes:
        annotation = Element("annotation")
        SubElement(annotation, "filename").text = _place(photo, root / "JPEGImages").name
        for name, x, y, r, b in objects:
            SubElement(each := SubElement(annotation, "object"), "name").text = name
            box = SubElement(each, "bndbox")
            # Just under 1 is added, since a box whose sides are equal counts as empty.
            for tag, value in {
                "xmin": x + 0.9999,
                "ymin": y + 0.9999,
                "xmax": r,
                "ymax": b,
            }.items():
                SubElement(box, tag).text = str(value)
        ElementTree(annotation).write(root / f"Annotations/{photo.stem}.xml")


def write_cvat(root, scenes):
    """As a project is exported. An object of only a name is a tag."""
    document = Element("annotations")
    SubElement(SubElement(document, "meta"), "project")
    for photo, split, (width, height), objects in scenes:
        subset = {"train": "Train", "valid": "Validation"}[split]
        _place(photo, root / "images" / subset)
        size = {"width": str(width), "height": str(height)}
        image = SubElement(document, "image", name=photo.name, subset=subset, **size)
        for name, *corners in objects:
            sides = dict(zip(("xtl", "ytl", "xbr", "ybr"), map(str, corners), strict=False))
            SubElement(image, "box" if corners else "tag", label=name, source="manual", **sides)
    ElementTree(document).write(root / "annotations.xml", "utf-8", xml_declaration=True)


def write_label_studio(root, scenes):
    for split, own in _by_split(scenes).items():
        tasks = []
        for photo, _, (w, h), objects in own:
            _place(photo, root / "photos")
            result = [
                {"from_name": "choice", "value": {"choices": [each[0]]}}
                for each in objects
                if len(each) == 1
            ]
            for name, x, y, r, b in (each for each in objects if len(each) > 1):
                sides = {"x": x / w, "y": y / h, "width": (r - x) / w, "height": (b - y) / h}
                value = {key: 100 * sides[key] for key in sides} | {"rectanglelabels": [name]}
                result.append({"original_width": w, "original_height": h, "value": value})
            address = quote(f"/data/upload/3/0fa91b2c-{photo.name.replace(' ', '_')}")
            tasks.append({"annotations": [{"result": result}], "data": {"image": address}})
        (root / f"{split}.json").write_text(json.dumps(tasks))


def write_create_ml(root, scenes):
    def item(name, *box):
        if not box:
            return name
        x, y, r, b = box
        centre = {"x": (x + r) / 2, "y": (y + b) / 2, "width": r - x, "height": b - y}
        return {"label": name, "coordinates": centre}

    for split, own in _by_split(scenes).items():
        entries = [
            {"image": _place(photo, root / split).name, "annotations": [item(*o) for o in objects]}
            for photo, _, _, objects in own
        ]
        (root / split / "_annotations.createml.json").write_text(json.dumps(entries))


def write_edge_impulse(root, scenes):
    """It lists each photo twice: in its own folder, and above."""
    everything = []
    for split, own in zip(("training", "testing"), _by_split(scenes).values(), strict=True):
        files = []
        for photo, _, _, objects in own:
            entry = {"path": _place(photo, root / split).name, "category": split}
            if objects and len(objects[0]) == 1:
                entry["label"] = {"type": "label", "label": objects[0][0]}
            else:
                entry["label"] = {"type": "unlabeled"}
                entry["boundingBoxes"] = [
                    {"label": name, "x": x, "y": y, "width": r - x, "height": b - y}
                    for name, x, y, r, b in objects
                ]
            files.append(entry)
            everything.append(entry | {"path": f"{split}/{photo.name}"})
        (root / split / "info.labels").write_text(json.dumps({"version": 1, "files": files}))
    (root / "info.labels").write_text(json.dumps({"version": 1, "files": everything}))


def write_parquet(root, scenes):
    names = _names(scenes)[::-1]
    named = {"names": names, "_type": "ClassLabel"}
    has_boxes = any(len(each) > 1 for *_, objects in scenes for each in objects)
    features = {"objects": {"feature": {"category": named}, "_type": "Sequence"}, "label": named}
    (root / "data").mkdir(parents=True)
    for split, own in _by_split(scenes).items():
        rows = []
        for photo, _, _, objects in own:
            row = {"image": {"bytes": photo.read_bytes(), "path": photo.name}, "rank": len(rows)}
            numbers = [names.index(name) for name, *_ in objects]
            if has_boxes:
                boxes = [[x, y, r - x, b - y] for _, x, y, r, b in objects]
                areas = [width * height for _, _, width, height in boxes]
                row["objects"] = {"bbox": boxes, "area": areas, "category": numbers}
            else:
                row["label"] = numbers[0]
            rows.append(row)
        own_features = {key: features[key] for key in features if key in rows[0]}
        metadata = {"huggingface": json.dumps({"info": {"features": own_features}})}
        table = pyarrow.Table.from_pylist(rows, metadata=metadata)
        pyarrow.parquet.write_table(table, root / f"data/{split}-00000-of-00001.parquet")


TOOLS = [write_cvat, write_label_studio, write_create_ml, write_edge_impulse, write_parquet]
WRITERS = [write_voc, write_coco, write_yolo, write_csv, write_labelme, *TOOLS]
