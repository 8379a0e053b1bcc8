"""Writes the same boxes in each format. A scene is (photo, split, (width, height), objects)."""

import csv
import json
import shutil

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


WRITERS = [write_coco, write_yolo, write_csv, write_labelme]
