"""Data with two readings is refused, and each piece of advice in the refusal works."""

import io
import json
import re
import shutil
import zipfile

import numpy as np
import pytest

from nin_keras.data import load_dataset
from nin_keras.errors import InputError
from tests.nin_keras.data.layouts.boxes.patch import load as load_boxes


def photos(*folders):
    return {f"{folder}{n}.png": None for folder in folders or [""] for n in range(4)}


def table(header, *rows):
    return "\n".join([header, *(f"{n}.png,{rows[n % len(rows)]}" for n in range(4))])


def for_each(suffix, text):
    return {f"{n}.{suffix}": text for n in range(4)}


def voc(size=(80, 60)):
    sides = "<xmin>9</xmin><ymin>7</ymin><xmax>40</xmax><ymax>30</ymax>"
    stated = "<size><width>{}</width><height>{}</height></size>".format(*size)
    box = f"<object><name>cat</name><bndbox>{sides}</bndbox></object>"
    return for_each("xml", f"<annotation>{stated}{box}</annotation>")


def questions(n):
    answers = {"kind": "ab"[n % 2], "light": "xy"[n // 2]}
    result = [{"from_name": key, "value": {"choices": [answers[key]]}} for key in answers]
    return {"data": {"image": f"{n}.png"}, "annotations": [{"result": result}]}


def summary(dataset):
    """The classes, and the first photo's first box in pixels if it has any."""
    first = dataset.validation.targets[0]
    boxes = getattr(first, "boxes", np.zeros((0, 4)))[:1] * (80, 60, 80, 60)
    return " ".join([*dataset.labels.names, *(f"{side:.0f}" for side in boxes.ravel())])


def load_classes(path, **reading):
    return load_dataset(path, validation_fraction=None, **reading)


FOLDERS = photos("cat/", "dog/")
BY_NUMBER = "path,label\n" + "".join(f"{name},{'xy'[int(name[4]) % 2]}\n" for name in FOLDERS)
OBJECTS = {"objects": {"bbox": [[10, 10, 30, 20]], "categories": ["cat"]}}
THREE_FORMS = {
    "box_format=xywh": "cat 10 10 40 30",
    "box_format=cxcywh": "cat 0 0 25 20",
    "box_format=xyxy": "cat 10 10 30 20",
}
# The loader, the files, and what each flag in the refusal must then give.
FLAGS = {
    "folders or a table": (
        load_classes,
        FOLDERS | {"more/labels.csv": BY_NUMBER},
        {"format=folders": "cat dog", "format=csv": "x y"},
    ),
    "folders or a table with an unknown heading": (
        load_classes,
        FOLDERS | {"liste.csv": BY_NUMBER.replace("path,label", "Bild,Art")},
        {"format=folders": "cat dog", "format=csv": "x y"},
    ),
    "folders or a table with several columns": (
        load_classes,
        {f"{'mn'[n // 3]}/{n}.png": None for n in range(4)}
        | {"meta.csv": table("file,dx,site", "a,p", "b,p", "a,q", "b,q")},
        {"label_column=dx": "a b", "format=folders": "m n"},
    ),
    "classes that may be splits": (
        load_classes,
        photos("uno/cat/", "uno/dog/", "dos/cat/", "dos/dog/"),
        {"format=folders": "dos uno"},
    ),
    "a class called test": (
        load_classes,
        FOLDERS | photos("test/"),
        {"format=folders": "cat dog test"},
    ),
    "an unclear table beside one of sizes": (
        load_classes,
        photos()
        | {"meta.csv": table("file,dx,site", "a,p", "b,p", "a,q", "b,q")}
        | {"sizes.csv": table("file,weight", "0.5", "0.7")},
        {"label_column=dx": "a b"},
    ),
    "folders and a table of other photos": (
        load_classes,
        FOLDERS | photos() | {"labels.csv": table("file,label", "emu")},
        {"format=folders": "cat dog", "format=csv": "emu", "format=folders,csv": "cat dog emu"},
    ),
    "batches and an unclear table": (
        load_classes,
        {f"batch_{n // 2}/{n}.png": None for n in range(4)}
        | {"meta.csv": table("file,dx,site", "a,p", "b,p", "a,q", "b,q")},
        {"label_column=dx": "a b", "format=folders": "batch_0 batch_1"},
    ),
    "names or lists": (
        load_classes,
        photos() | {"a.csv": table("file,tags", "red car", "red bus", "blue car", "blue bus")},
        {
            "multi_label=false": "blue bus blue car red bus red car",
            "multi_label=true": "blue bus car red",
        },
    ),
    "a row for each label": (
        load_classes,
        photos() | {"a.csv": table("file,label", "a") + "\n0.png,b"},
        {"multi_label=true": "a b"},
    ),
    "boxes for a classifier": (load_classes, photos() | voc(), {"multi_label=true": "cat"}),
    "two questions": (
        load_classes,
        photos() | {"export.json": json.dumps([questions(n) for n in range(4)])},
        {"label_column=kind": "a b"},
    ),
    "two sets of boxes": (
        load_boxes,
        photos() | voc() | for_each("txt", "0 0.5 0.5 0.5 0.5") | {"classes.txt": "cat"},
        {"format=voc": "cat 8 6 40 30", "format=yolo": "cat 20 15 60 45"},
    ),
    "two names for one box": (
        load_boxes,
        photos() | voc() | {"a.csv": table("file,class,x1,y1,x2,y2", "dog,8,6,40,30")},
        {"format=voc": "cat 8 6 40 30", "format=csv": "dog 8 6 40 30"},
    ),
    "a broken second format": (
        load_boxes,
        photos() | voc() | {"coco.json": '{"images": ['},
        {"format=voc": "cat 8 6 40 30"},
    ),
    "a corner or the centre": (
        load_boxes,
        photos() | {"a.csv": table("file,class,x,y,w,h", "cat,10,10,30,20")},
        THREE_FORMS,
    ),
    "a box in one cell": (
        load_boxes,
        photos() | {"a.csv": table("file,class,bbox", 'cat,"[10, 10, 30, 20]"')},
        THREE_FORMS,
    ),
    "the hub's boxes": (
        load_boxes,
        photos() | {"metadata.jsonl": json.dumps({"file_name": "0.png"} | OBJECTS)},
        THREE_FORMS,
    ),
    "an unknown heading": (
        load_boxes,
        photos() | {"a.csv": table("file,animal,x1,y1,x2,y2", "cat,8,6,40,30")},
        {"label_column=animal": "cat 8 6 40 30"},
    ),
    "two frames": (
        load_boxes,
        photos() | voc((160, 120)),
        {"box_frame=stated": "cat 4 3 20 15", "box_frame=upright": "cat 8 6 40 30"},
    ),
    "keypoints or a polygon": (
        load_boxes,
        photos() | for_each("txt", "0 0.5 0.5 0.4 0.4 0.6 0.6 0.4 0.6"),
        {"box_format=cxcywh": "0 24 18 56 42", "box_format=polygon": "0 32 24 48 36"},
    ),
}


@pytest.mark.parametrize("case", FLAGS)
def test_each_flag_that_a_refusal_names_gives_its_reading(tree, case):
    load, files, expected = FLAGS[case]
    with pytest.raises(InputError) as refusal:
        load(root := tree(files))
    got = {}
    for name, value in re.findall(r"`(\w+)=([^`]+)`", str(refusal.value)):
        reading = {name: {"true": True, "false": False}.get(value, value)}
        got[f"{name}={value}"] = summary(load(root, **reading))
    assert got == expected


def replacing(name, old, new):
    return lambda root: (root / name).write_text((root / name).read_text().replace(old, new))


def unpack_val(root):
    with zipfile.ZipFile(root / "val.zip") as archive:
        archive.extractall(root)


SPANISH = {"entrenamiento": "train", "prueba": "val"}
# The loader, the files, words of the advice, how it is followed, and what is then read.
EDITS = {
    "a size that may be the photo's": (
        load_boxes,
        photos() | {"a.csv": table("file,width,height,class,cx,cy,sx,sy", "80,60,cat,40,30,8,8")},
        "Call the box's columns box_width and box_height",
        replacing("a.csv", "sx,sy", "box_width,box_height"),
        "cat 36 26 44 34",
    ),
    "boxes with no class": (
        load_boxes,
        photos() | {"a.csv": table("file,who,x1,y1,x2,y2", "me,8,6,40,30")},
        'add a column "class"',
        replacing("a.csv", "who", "class"),
        "me 8 6 40 30",
    ),
    "a column that may be a split": (
        load_classes,
        photos() | {"a.csv": table("file,label,valid", "a,0", "b,0", "a,1", "b,1")},
        "Call it is_validation",
        replacing("a.csv", "valid", "is_validation"),
        "a b",
    ),
    "two tables": (
        load_classes,
        photos() | {"a.csv": table("file,label", "a", "b"), "b.csv": table("file,label", "c")},
        "move the other away",
        lambda root: (root / "b.csv").unlink(),
        "a b",
    ),
    "two folders of namesakes": (
        load_classes,
        photos("images/", "images_2/") | {"labels.csv": table("file,label", "a", "b")},
        "move the others away",
        lambda root: shutil.rmtree(root / "images_2"),
        "a b",
    ),
    "a split or a class": (
        load_classes,
        photos("train/steam/", "bus/"),
        "If it is a class, rename it",
        lambda root: (root / "train").rename(root / "railway"),
        "bus railway",
    ),
    "splits in another language": (
        load_classes,
        photos("entrenamiento/cat/", "entrenamiento/dog/", "prueba/cat/", "prueba/dog/"),
        "call the outer folders train, val",
        lambda root: [(root / a).rename(root / b) for a, b in SPANISH.items()],
        "cat dog",
    ),
    "a split in few classes": (
        load_classes,
        FOLDERS | photos("emu/", "emu/test/"),
        "If it is not, rename it",
        lambda root: (root / "emu/test").rename(root / "emu/more"),
        "cat dog emu",
    ),
    "photos that nobody labelled": (
        load_classes,
        FOLDERS | photos("Unlabeled/"),
        "If it is not, move it away",
        lambda root: shutil.rmtree(root / "Unlabeled"),
        "cat dog",
    ),
    "a workbook": (
        load_classes,
        photos() | {"labels.xlsx": "PK"},
        'Save it as "CSV UTF-8"',
        lambda root: (root / "labels.csv").write_text(table("file,label", "a", "b"), "utf-8-sig"),
        "a b",
    ),
    "an unknown split": (
        load_classes,
        photos() | {"a.csv": table("file,label,set", "a,train", "b,train", "a,x", "b,x")},
        "Write train, val or test",
        replacing("a.csv", ",x", ",val"),
        "a b",
    ),
    "a delimiter in a cell": (
        load_classes,
        photos() | {"a.csv": table("file,label", "a", "b,c")},
        "put quotation marks around a cell",
        replacing("a.csv", "b,c", '"b,c"'),
        "a b,c",
    ),
    "a repeated heading": (
        load_classes,
        photos() | {"a.csv": table("file,label,Label", "a,x", "b,y")},
        "Remove or rename one",
        replacing("a.csv", "Label", "old"),
        "a b",
    ),
    "a list that is not closed": (
        load_classes,
        photos() | {"a.csv": table("file,label", "['a]", "['b']")},
        "Write them as",
        replacing("a.csv", "'a]", "'a']"),
        "a b",
    ),
    "a word among 0 and 1": (
        load_classes,
        photos() | {"a.csv": table("file,a,b", "1,0", "0,1", "#N/A,1", "1,0")},
        "Write 0 or 1",
        replacing("a.csv", "#N/A", "0"),
        "a b",
    ),
    "a thousands separator": (
        load_boxes,
        photos() | {"a.csv": table("file,x1,y1,x2,y2", "8.000,6,40,30")},
        "one or two decimals at most",
        replacing("a.csv", "8.000", "8.0"),
        "object 8 6 40 30",
    ),
    "unknown headings of boxes": (
        load_boxes,
        photos() | {"a.csv": table("filename,class,l,t,r,b", "cat,8,6,40,30")},
        "name its columns filename, class, and either xmin, ymin, xmax, ymax",
        replacing("a.csv", "l,t,r,b", "xmin,ymin,xmax,ymax"),
        "cat 8 6 40 30",
    ),
    "two lists of names": (
        load_boxes,
        photos()
        | for_each("txt", "0 0.5 0.5 0.5 0.5")
        | {"a.yaml": "names: [cat]", "b.yaml": "names: [dog]"},
        "Keep one of them",
        lambda root: (root / "b.yaml").unlink(),
        "cat 20 15 60 45",
    ),
    "YOLO in pixels": (
        load_boxes,
        photos() | {"0.txt": "0 40 30 40 30"},
        "divide by the photo's width and height",
        replacing("0.txt", "40 30 40 30", "0.5 0.5 0.5 0.5"),
        "0 20 15 60 45",
    ),
    "two folders for one split": (
        load_classes,
        photos("train/a/", "val/a/", "valid/a/"),
        "move the spare ones away",
        lambda root: shutil.rmtree(root / "valid"),
        "a",
    ),
    "an export that failed": (
        load_boxes,
        photos("train/", "valid/")
        | {"train/_annotations.csv": table("file,x1,y1,x2,y2", "8,6,40,30")}
        | {"valid/_annotations.csv": ""},
        "validation split would be lost.*move it away",
        lambda root: (root / "valid/_annotations.csv").unlink(),
        "object 8 6 40 30",
    ),
    "turned boxes": (
        load_boxes,
        photos() | {"a.csv": table("file,class,cx,cy,w,h,angle", "cat,40,30,8,8,45")},
        "may turn the boxes. Remove it",
        lambda root: (root / "a.csv").write_text(table("file,class,cx,cy,w,h", "cat,40,30,8,8")),
        "cat 36 26 44 34",
    ),
    "labels in two units": (
        load_boxes,
        photos() | {"a.csv": table("file,x1,y1,x2,y2", "8,6,40,30", "0.1,0.1,0.5,0.5")},
        "write all in one unit",
        replacing("a.csv", "0.1,0.1,0.5,0.5", "8,6,40,30"),
        "object 8 6 40 30",
    ),
}


@pytest.mark.parametrize("case", EDITS)
def test_each_edit_that_a_refusal_asks_for_is_enough(tree, case):
    load, files, advice, follow, expected = EDITS[case]
    with pytest.raises(InputError, match=advice):
        load(root := tree(files))
    follow(root)
    assert summary(load(root)) == expected


def test_an_archive_of_a_split_is_not_passed_over(tree, picture):
    root = tree(photos("train/cat/", "train/dog/"))
    picture(0).save(content := io.BytesIO(), "PNG")
    with zipfile.ZipFile(root / "val.zip", "w") as archive:
        archive.writestr("val/cat/0.png", content.getvalue())
    with pytest.raises(InputError, match=r"val\.zip .* Unpack it where it lies"):
        load_dataset(root)
    unpack_val(root)
    dataset = load_dataset(root)
    assert (len(dataset.train), len(dataset.validation), dataset.left_out) == (8, 1, ())


REGION = {"shape_attributes": {"name": "rect"}, "region_attributes": {}}


@pytest.mark.parametrize("load", [load_classes, load_boxes])
@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.json", json.dumps({"0.png9": {"regions": [REGION]}}), "VIA.*COCO"),
        ("a.csv", table("filename,region_shape_attributes", "{}"), "VIA.*COCO"),
        ("a.json", '[{"image": "0.png", "annotation_id": 1, "lead_time": 2}]', "JSON-MIN"),
        ("a.xml", '<annotations><track id="0"/></annotations>', "CVAT for images"),
        ("a.csv", table("image,label", '"[{""rectanglelabels"": []}]"'), "export it as JSON"),
        ("a.xlsx", "PK", "CSV UTF-8"),
        ("a.parquet", "version https://git-lfs", "git-lfs"),
    ],
)
def test_what_is_not_read_is_named_with_the_export_to_choose(tree, load, name, text, words):
    root = tree(photos() | {name: text})
    for path in (root, root / name):
        with pytest.raises(InputError, match=words):
            load(path)
