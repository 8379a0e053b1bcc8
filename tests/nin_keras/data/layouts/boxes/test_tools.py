"""What labelling tools write besides plain boxes, and sources that hold more than one export."""

import json
import logging

import numpy as np
import pytest

from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.errors import InputError
from tests.nin_keras.data.layouts.boxes.patch import (
    CAT,
    PATCH,
    YOLO_PATCH,
    assert_on_patch,
    load,
    names,
)


def cvat(shape):
    image = f'<image id="0" name="day/a.png" width="80" height="60">{shape}</image>'
    return {"annotations.xml": f"<annotations><version>1.1</version>{image}</annotations>"}


def label_studio(*values, image="/data/local-files/?d=pets/day/a.png"):
    result = [{"original_width": 80, "original_height": 60, "value": value} for value in values]
    annotations = [{"result": [], "was_cancelled": True}, {"result": result}]
    return {"export.json": json.dumps([{"data": {"img": image}, "annotations": annotations}])}


SQUARE = {"x": 12.5, "y": 100 / 3, "width": 37.5, "height": 50}
EDGE = {"label": "cat", "x": 10, "y": 20, "width": 30, "height": 30}
CENTRED = {"label": "cat", "coordinates": {"x": 25, "y": 35, "width": 30, "height": 30}}
EXPORTS = [
    cvat('<polygon label="cat" points="10.0,30;20,20;40,50"/><tag label="day"/>'),
    cvat('<ellipse label="cat" cx="25" cy="35" rx="15" ry="15"/>'),
    cvat('<mask label="cat" rle="0, 900" left="10" top="20" width="30" height="30"/>'),
    label_studio(SQUARE, SQUARE | {"labels": ["cat"]}),
    label_studio(SQUARE | {"x": 50, "rotation": 90, "rectanglelabels": ["cat"]}),
    label_studio({"points": [[12.5, 50], [30, 100 / 3], [50, 250 / 3]], "polygonlabels": ["cat"]}),
    label_studio(SQUARE | {"rectanglelabels": ["cat"]}, image="s3://pets/day/a.png?signed=1"),
    {"images/day/a.json": json.dumps([{"image": "old.png", "annotations": [CENTRED]}])},
    {"all.json": json.dumps([{"imagefilename": "a.png", "annotation": [CENTRED]}])},
    {"bounding_boxes.labels": json.dumps({"boundingBoxes": {"a.png": [EDGE]}})},
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("files", EXPORTS, ids=range(len(EXPORTS)))
def test_shapes_and_spellings(tree, files, encoding):
    saved = {name: f"{text}\r\n".encode(encoding) for name, text in files.items()}
    dataset = load(tree({"images/day/a.png": None} | saved))
    assert_on_patch(dataset.validation)
    assert (dataset.labels.names, len(dataset.validation.targets[0].boxes)) == (("cat",), 1)


def test_label_studios_coco_of_a_portrait_photo(tmp_path, write_photo):
    """It states the stored size, scales polygons by that, and rectangles by the upright one."""
    write_photo(tmp_path / "a.jpg", orientation=6)
    true = np.array([0.2, 0.3, 0.4, 0.25])
    shapes = [((60, 80), []), ((80, 60), [[0, 0, 1, 1, 2, 2]])]
    document = {
        "images": [{"id": 0, "file_name": "images/0fa91b2c-a.jpg", "width": 80, "height": 60}],
        "categories": [{"id": 0, "name": "cat"}],
        "annotations": [
            {"image_id": 0, "category_id": 0, "bbox": [*true * (size * 2)], "segmentation": points}
            for size, points in shapes
        ],
        "info": {"contributor": "Label Studio"},
    }
    (tmp_path / "result.json").write_text(json.dumps(document))
    boxes = load(tmp_path).validation.targets[0].boxes
    np.testing.assert_allclose(boxes, [[0.2, 0.3, 0.6, 0.55]] * 2, atol=1e-6)


@pytest.mark.parametrize("previews", ["AnnotationsVisualization", "copies"])
def test_previews_stand_in_for_no_photo(folder, write_photo, previews):
    for index in range(11):
        write_photo(folder / previews / f"{index}.png")
    (folder / "JPEGImages/3.png").unlink()
    assert_on_patch((dataset := load(folder)).validation)
    assert len(dataset.validation) == 10


def test_each_export_keeps_its_own_lists(tree):
    for part, (trained, scored) in {"one": "ab", "two": "ba"}.items():
        files = {f"obj/{stem}.png": None for stem in "ab"}
        files |= {f"obj/{stem}.txt": f"0 {YOLO_PATCH}" for stem in "ab"}
        files |= {"train.txt": f"data/obj/{trained}.png", "val.txt": f"data/obj/{scored}.png"}
        root = tree({f"{part}/{name}": text for name, text in files.items()})
    dataset = load(root, 0.2)
    assert (names(dataset.train), names(dataset.validation)) == (
        ["a.png", "b.png"],
        ["b.png", "a.png"],
    )


@pytest.fixture
def three_splits(tree):
    files = {"classes.txt": "cat", "test/images/unlabelled.png": None}
    for split, count in (("train", 4), ("valid", 2), ("test", 3)):
        files |= {f"{split}/images/{n}.png": None for n in range(count)}
        files |= {f"{split}/labels/{n}.txt": f"0 {YOLO_PATCH}" for n in range(count)}
    return tree({f"data/{name}": text for name, text in files.items()}) / "data"


def test_an_unused_test_split_is_one_line_and_can_be_scored(three_splits, caplog):
    caplog.set_level(logging.INFO)
    dataset = load(three_splits, 0.2)
    assert not dataset.left_out + dataset.warnings
    assert "The test split (4 photos) is not used" in caplog.text
    assert len(load(three_splits, _test_split=True).validation) == 4


def test_the_faults_of_a_test_folder_count_if_it_is_scored(three_splits):
    (three_splits / "data.yaml").write_text("train: train/images\nval: test/images\nnames: [cat]")
    assert "unlabelled.png" in load(three_splits, 0.2).warnings[0]


def test_only_cocos_numbers_are_kept_as_ids(three_splits):
    assert load(three_splits).labels.ids == ("cat",)
    (three_splits / "classes.txt").unlink()
    labels = load(three_splits).labels
    assert (labels.ids, labels.names) == (("class 0",), ("0",))


@pytest.mark.parametrize("place", ["empty", "data/empty"])
@pytest.mark.parametrize("has_splits", [True, False])
def test_background_photos_move_no_other_photo(tmp_path, write_photo, write_voc, has_splits, place):
    for index in range(10):
        folder = tmp_path / "data" / (("train", "val")[index % 2] if has_splits else "all")
        write_photo(folder / f"{index}.png", PATCH)
        write_voc(folder / f"{index}.xml", [CAT])
    before = load(tmp_path / "data", 0.2)
    for index in range(5):
        write_photo(tmp_path / place / f"sky{index}.png")
    (tmp_path / place / "copy.png").write_bytes((folder / "9.png").read_bytes())

    after = load_detection_dataset(tmp_path / "data", 0.2, background=tmp_path / place)

    for old, new, added in (
        (before.train, after.train, 4),
        (before.validation, after.validation, 1),
    ):
        assert names(new)[: len(old)] == names(old)
        assert [len(each.boxes) for each in new.targets] == [1] * len(old) + [0] * added
        assert new.image(len(new) - 1).max() < 128
    assert (after.fingerprint != before.fingerprint, after.left_out) == (True, ())
    with pytest.raises(InputError, match="must be a folder of photos"):
        load(tmp_path / "data", background=folder / "9.png")


DRAWN = {"x": 12.5, "y": 20, "width": 37.5, "height": 50, "rectanglelabels": ["cat"]}
CENTRED = {"label": "cat", "coordinates": {"x": 25, "y": 27, "width": 30, "height": 30}}
COLUMNS = {"bboxes": [[10, 12, 30, 30]], "classes": ["cat"], "area": [900]}


@pytest.mark.parametrize(
    ("name", "document"),
    [
        ("7.json", {"result": [{"value": DRAWN}], "task": {"data": {"image": "s3://b/1.png"}}}),
        ("a.json", [{"path": "1.png", "annotations": [CENTRED]}]),
        ("a.json", [{"imageURL": "1.png", "annotations": [CENTRED]}]),
        ("metadata.jsonl", {"file_name": "1.png", "objects": COLUMNS}),
        ("metadata.jsonl", {"file_name": "1.png"} | COLUMNS),
    ],
)
def test_other_spellings_of_the_tools_files(tree, name, document):
    root = tree({"1.png": None, name: json.dumps(document)})
    dataset = load_detection_dataset(root, None)
    assert dataset.labels.names == ("cat",)
    assert (dataset.validation.targets[0].boxes * (80, 60, 80, 60)).round().tolist() == [
        [10, 12, 40, 42]
    ]
