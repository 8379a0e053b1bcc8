"""Boxes in a CSV file."""

import pytest

from nin_keras.errors import InputError
from tests.nin_keras.data.layouts.boxes.patch import assert_on_patch, load, names

HEADER, ROW = "filename,class,xmin,ymin,xmax,ymax\n", "a.png,cat,10,20,40,50\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffBoxes;\r\n\r\nFile Name;Class;X Min;Y Min;X Max;Y Max\r\nA.PNG; cat ;10,0;20;40;50",
        (HEADER + ROW).replace(",", "\t").encode("utf-16"),
        HEADER + HEADER + ROW + ",,,\n",
        ",image_id,Bild,xmin,xmax,ymin,ymax,label\n0,77,C:\\me\\a.png,10,40,20,50,cat",
        "image_id,name,left,top,width,height\na,cat,10,20,30,30",
        "image,class,x_center,y_center,w,h\na.png,cat,25,35,30,30",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
        "cat,10,20,30,30,a.png,80,60",
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,320,240,cat,40,80,160,200",
        HEADER + "a.png,cat,10.000,20.000,40.000,50.000\na.png,cat,1.400,2,9,9",
        "filename,class,x1,y1,x2,y2,x3,y3,x4,y4\na.png,cat,12,20,40,22,38,50,10,48",
        "filename,width,height,class,cx,cy,bw,bh\na.png,80,60,cat,25,35,30,30",
        "filename,w,h,class,left,top,width,height\na.png,80,60,cat,10,20,30,30",
        "filename,width,height,class,x0,y0,x1,y1\na.png,80,60,cat,10,20,40,50",
        "ImageID,LabelName,Confidence,XMin,XMax,YMin,YMax\na,cat,,0.125,0.5,0.33333,0.83333",
        "a.png,10,20,40,50,cat\n",
        ROW,
    ],
)
def test_tables_as_tools_and_spreadsheets_save_them(tree, text):
    root = tree({"images/a.png": None, "labels/boxes.csv": text})
    for path in (root, root / "labels/boxes.csv"):
        assert_on_patch((dataset := load(path)).validation)
        assert dataset.labels.names == ("cat",)


def test_splits_empty_photos_and_a_single_class(tree):
    rows = "a.png,10,20,40,50,Train\nb.png,,,,,train\nc.png,1,1,9,9,val\na.png,1,1,9,9,train"
    files = {"boxes.csv": f"image,x1,y1,x2,y2,split\n{rows}", "legacy.csv": b"caf\xe9"}
    dataset = load(tree(files | dict.fromkeys(("a.png", "b.png", "c.png"))), 0.2)
    assert (names(dataset.validation), dataset.labels.names) == (["c.png"], ("object",))
    assert [len(objects.boxes) for objects in dataset.train.targets] == [2, 0]


def test_photos_under_the_heading_name_are_no_classes(tree):
    root = tree({"a.png": None, "boxes.csv": "name,xmin,ymin,xmax,ymax\na.png,10,20,40,50"})
    assert load(root).labels.names == ("object",)


def test_predictions_are_labels_only_if_their_file_is_named(tree):
    root = tree({"a.png": None, "a.csv": f"{HEADER.strip()},score\n{ROW.strip()},0.9"})
    with pytest.raises(InputError, match="give it as `data`"):
        load(root)
    assert_on_patch(load(root / "a.csv").validation)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("filename,class,x,y,w,h\n" + ROW, "box_format=xywh"),
        ("filename,animal,xmin,ymin,xmax,ymax\n" + ROW, "label_column=animal"),
        ("filename,class,class,xmin,ymin,xmax,ymax\n", "two columns called 'class'"),
        ("a.png,cat,40,20,30,30", "box_format=xywh"),
        ("a.png,cat,40,20", "If it lists boxes"),
        (HEADER + ROW + ",dog,1,1,9,9", "line 3, names no photo"),
        (HEADER + ROW + "a.png,cat,10,5,20,40,50", "line 3, has 7 cells"),
        (HEADER + ROW + "a.png,cat,10,,40,50", "line 3: its box is missing"),
        (HEADER + "a.png,#N/A,10,20,40,50", "spreadsheet's error"),
        (HEADER + 'a.png,cat,10.5,20,"1,400",50', "'1,400', which may be thousands"),
        (HEADER + "a.png,cat,10,20,1.400,50", "'1.400', which may be thousands"),
        (HEADER + "a.png,,10,20,40,50", "no class name"),
        (f"{HEADER.strip()},set\n{ROW.strip()},fold1", "'fold1' in its column 'set'"),
        (HEADER + ROW * 5001, "limit of 5,000 objects"),
    ],
    ids=lambda value: value[-20:],
)
def test_faults(tree, text, message):
    with pytest.raises(InputError, match=message):
        load(tree({"a.png": None, "boxes.csv": text}))
