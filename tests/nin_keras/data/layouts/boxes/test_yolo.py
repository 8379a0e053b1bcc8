"""YOLO's format, as each tool writes it."""

import json

import numpy as np
import pytest

from nin_keras.errors import InputError
from tests.nin_keras.data.layouts.boxes.patch import PATCH, YOLO_PATCH, assert_on_patch, load, names

LINE = f"1 {YOLO_PATCH}\n"
NAMES = "names: [dog, cat]\n"


def pair(photos, labels, stem):
    return {f"{photos}/{stem}.png": None, f"{labels}/{stem}.txt": LINE}


def mirrored(pattern, first="train", second="val"):
    folders = [[pattern.format(kind, s) for kind in ("images", "labels")] for s in (first, second)]
    return pair(*folders[0], "a") | pair(*folders[1], "b")


ULTRALYTICS, ROBOFLOW = mirrored("{}/{}"), mirrored("{1}/{0}", second="valid")
TOOLS = {
    "ultralytics": ULTRALYTICS
    | {
        "data.yaml": "path: ../datasets/pets\ntrain: images/train\nval: images/val\ntest:\n"
        "names:\n  0: dog\n  1: cat\ndownload: |\n  open('downloaded', 'w')\n",
        "runs/args.yaml": "val: true\nsplit: val\n",
        "labels/train/classes.txt": "old\nnames",
    },
    "another machine": mirrored("{}/{}", "day1", "day2")
    | {
        "data.yaml": "\ufefftrain: [C:\\me\\images\\day1]\r\nval: /content/images/day2/\r\n" + NAMES
    },
    "utf-16": ULTRALYTICS | {"data.yaml": NAMES.encode("utf-16")},
    "roboflow": ROBOFLOW
    | {
        "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n" + NAMES,
        "README.roboflow.txt": "2 images, exported on a day",
    },
    "roboflow's darknet": pair("train", "train", "a")
    | pair("valid", "valid", "b")
    | {f"{split}/_darknet.labels": "dog\ncat" for split in ("train", "valid")},
    "cvat": mirrored("{}/{}", "Train", "Validation")
    | {
        "data.yaml": "path: .\nTrain: Train.txt\nValidation: Validation.txt\n" + NAMES,
        "Train.txt": "data/images/Train/a.png\n",
        "Validation.txt": "data/images/Validation/b.png\n",
    },
    "darknet": pair("obj", "obj", "a")
    | pair("obj", "obj", "b")
    | {
        "obj.data": "classes= 2\ntrain  = data/one.txt\nvalid = data/two.txt\n#test = x\n"
        "names = data/obj.names\nbackup = backup/\neval=coco",
        "obj.names": "dog\r\ncat\r\n\r\n",
        "one.txt": "data/obj/a.png",
        "two.txt": "data/obj/b.png",
    },
    "lists alone": mirrored("{}{}", "", "")
    | {"classes.txt": "\ufeffdog\ncat", "train.txt": "./images/a.png", "val.txt": "./images/b.png"},
    "label studio": ULTRALYTICS
    | {"classes.txt": "cat", "notes.json": json.dumps({"categories": [{"id": 1, "name": "cat"}]})},
    "names apart": ULTRALYTICS
    | {"data.yaml": "train: images/train\nval: images/val\nnc: 2", "classes.txt": "dog\ncat"},
}


@pytest.mark.parametrize("tool", TOOLS)
def test_exports(tree, tool):
    root = tree(TOOLS[tool])
    named = [] if tool == "names apart" else [*root.glob("data.yaml"), *root.glob("obj.data")]
    for path in (root, *named):
        dataset = load(path, 0.2)
        assert (names(dataset.train), names(dataset.validation)) == (["a.png"], ["b.png"])
        assert (dataset.labels.names, dataset.warnings + dataset.left_out) == (("cat",), ())
        assert_on_patch(dataset.train)


@pytest.mark.parametrize(
    "text",
    [
        "path: ../sets/pets\ntrain: images/train\nval: images/val\n",
        "train: {0}/sets/pets/images/train\nval: ../sets/pets/images/val\n",
        "train: train.txt\nval: ../sets/pets/images/val\n",
    ],
)
def test_a_named_file_may_lie_elsewhere(tree, text):
    root = tree(mirrored("sets/pets/{}/{}") | {"cfg/train.txt": "../sets/pets/images/train/a.png"})
    dataset = load(tree({"cfg/pets.yml": text.format(root) + NAMES}) / "cfg/pets.yml", 0.2)
    assert (names(dataset.train), names(dataset.validation)) == (["a.png"], ["b.png"])


def test_roboflows_paths_take_no_neighbours_photos(tree):
    files = {f"export/{name}": text for name, text in TOOLS["roboflow"].items()}
    root = tree(files | pair("train/images", "train/labels", "other"))
    assert names(load(root / "export/data.yaml", 0.2).train) == ["a.png"]


@pytest.mark.parametrize(
    ("config", "files"),
    [
        ("pets.yaml", mirrored("sets/pets/{}/{}")),
        ("images/mine/pets.yaml", mirrored("images/mine/sets/pets/{}/{}")),
        ("images/mine/pets.yaml", mirrored("images/mine/sets/pets/{1}")),
    ],
)
def test_a_named_file_reads_no_other_data_set(tree, config, files):
    inner = "images/" * any("pets/images" in name for name in files)
    text = f"path: sets/pets\ntrain: {inner}train\nval: {inner}val\n{NAMES}"
    other = {"sets/cars/images/c.png": None, "sets/cars/labels/c.txt": f"7 {YOLO_PATCH}"}
    dataset = load(tree(files | other | {config: text}) / config, 0.2)
    assert (names(dataset.train), names(dataset.validation)) == (["a.png"], ["b.png"])
    assert not dataset.left_out


def test_two_exports_each_keep_their_names(tree):
    for name, classes in (("one", "dog\ncat"), ("two", "cat\ndog")):
        root = tree(mirrored(name + "/{}/{}") | {f"{name}/classes.txt": classes})
    dataset = load(root, 0.2)
    assert [dataset.labels.names[o.classes[0]] for o in dataset.train.targets] == ["cat", "dog"]


def test_files_that_disagree_are_refused_until_one_is_named(tree):
    root = tree(ULTRALYTICS | {"a.yaml": NAMES, "b.yaml": "names: [cat, dog]"})
    with pytest.raises(InputError, match="give a YAML file itself"):
        load(root)
    assert load(root / "b.yaml").labels.names == ("dog",)


def test_only_a_photo_with_no_labels_at_all_is_background(tree):
    files = {"data.yaml": "train: [images/train, empty]\nval: images/val\n" + NAMES}
    for index in range(20):
        files |= pair("images/train", "labels/train", index)
    files |= {
        "labels/train/0.txt": "\r\n",
        "labels/train/1.txt": "oops",
        "images/train/2.jpg": None,
    }
    files |= {"images/train/none.png": None, "empty/sky.png": None, "images/val/lost.png": None}
    dataset = load(tree(files))
    scenes = dict(zip(names(dataset.validation), dataset.validation.targets, strict=True))
    empty = {name for name, objects in scenes.items() if not len(objects.boxes)}
    assert (empty, len(scenes)) == ({"0.png", "none.png", "sky.png"}, 21)
    assert "used as background (2)" in dataset.warnings[0]


def test_a_label_without_its_photo_takes_no_namesake(tree):
    files = {"classes.txt": "dog\ncat", "labels/day1/x.txt": LINE, "images/day2/x.png": None}
    for index in range(11):
        files |= pair("images/day1", "labels/day1", index)
    assert "x.png" not in names(load(tree(files)).validation)


def test_one_folder_for_both_splits_is_divided(tree):
    files = {"data.yaml": "train: images\nval: images\ntest: images\n" + NAMES}
    dataset = load(tree(files | mirrored("{}{}", "", "")), 0.5)
    assert (len(dataset.train), len(dataset.validation), dataset.has_own_splits) == (1, 1, False)
    assert "both training and validation" in dataset.warnings[0]


@pytest.mark.parametrize(
    ("line", "config", "warning"),
    [
        ("\ufeff1.0\t0,3125  0,583333 3.75e-1 .5 \r\n\r\n", "", None),
        (LINE.encode("utf-16"), "", None),
        ("1 0.125 0.5 0.25 0.333333 0.5 0.833333", "", None),
        (f"1 {YOLO_PATCH} 0.9 0.9 0.1 0.1", "kpt_shape: [2, 2]", None),
        (f"1 {YOLO_PATCH} 17", "", "A sixth number"),
    ],
)
def test_lines(tree, line, config, warning):
    dataset = load(tree({"a.png": None, "a.txt": line, "data.yaml": NAMES + config}))
    assert_on_patch(dataset.validation)
    assert [warning in text for text in dataset.warnings] == ([True] if warning else [])


def test_a_whole_photo_and_classes_without_names(tree):
    dataset = load(tree({"a.png": None, "a.txt": "10 0.5 0.5 1 1\n2 0.5 0.5 1 1"}))
    np.testing.assert_array_equal(dataset.validation.targets[0].boxes, [[0, 0, 1, 1]] * 2)
    assert dataset.labels.names == ("2", "10")
    assert "called by their numbers" in dataset.warnings[0]


def test_fractions_are_of_the_upright_photo(tree, write_photo):
    root = tree({"a.txt": "0 0.416667 0.3125 0.5 0.375", "classes.txt": "cat"})
    write_photo(root / "a.jpg", PATCH, orientation=6)
    assert_on_patch((dataset := load(root)).validation)
    assert "upright photo" in dataset.warnings[0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "1 25 35 30 30", "not in fractions"),
        ("a.txt", f"2 {YOLO_PATCH}", r"class 2 is not in .*data.yaml"),
        ("a.txt", f"cat {YOLO_PATCH}", "class number is 'cat'"),
        ("a.txt", "1 0.5 0.5 nan 0.5", "coordinate is 'nan'"),
        ("a.txt", f"1 {YOLO_PATCH} 0.2 0.2 1", "YOLO's keypoints"),
        ("a.txt", LINE * 5001, "limit of 5,000 objects"),
        ("data.yaml", "names: [cat", "not valid YAML"),
        ("data.yaml", "names: " + "[" * 600, "not valid YAML"),
        ("data.yaml", NAMES + "#" * 2_000_000, "at most 2 MB"),
        ("data.yaml", "names: {cat: 0}", "as a list"),
        ("data.yaml", "names: !!python/object/apply:print [[a]]", "as a list"),
        ("data.yaml", "names: absent.names", "a file's path"),
        ("classes.txt", b"caf\xe9", "save it as UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_faults(tree, name, text, message):
    with pytest.raises(InputError, match=message):
        load(tree({"a.png": None, "a.txt": LINE, "data.yaml": NAMES} | {name: text}))


def test_nothing_is_downloaded(tree):
    root = tree({})
    tree({"data.yaml": f"train: images\n{NAMES}download: open('{root}/ran', 'w')"})
    with pytest.raises(InputError, match="nothing is downloaded"):
        load(root / "data.yaml")
    assert not (root / "ran").exists()
