"""Boxes and objects, as labelling tools write them."""

import numpy as np
import pytest

from nin_keras.errors import InputError
from tests.nin_keras.data.layouts.boxes.patch import CAT, PATCH, assert_on_patch, load


def test_voc_and_coco_give_the_same_boxes(tmp_path_factory, write_voc, write_photo, coco):
    voc = tmp_path_factory.mktemp("voc")
    write_photo(voc / "a.png", PATCH)
    write_voc(voc / "a.xml", [CAT])
    first, second = load(voc), load(coco())
    assert_on_patch(first.validation)
    assert_on_patch(second.validation)
    assert (first.labels.ids, second.labels.ids) == (("cat",), ("7",))
    assert not first.warnings + second.warnings + first.left_out + second.left_out


@pytest.mark.parametrize(
    ("box", "size", "warning"),
    [
        (("11.2", "20.9", "40.3", " 50.0 "), (80, 60), None),
        (("11,2", "20,9", "40,3", "50,0"), (80, 60), None),
        ((11, 21, 40, 50), (0, 0), None),
        ((11, 21, 40, 50), None, None),
        ((40, 50, 11, 21), (80, 60), "wrong order"),
        ((0.125, 0.333, 0.5, 0.833), (80, 60), "fractions"),
        ((41, 81, 160, 200), (320, 240), "scaled"),
        ((6, 11, 20, 25), (40, 30), "scaled"),
        ((41, 41, 160, 100), (320, 120), "scaled"),
        ((11, 21, 40, 50), (20, 15), "on the upright photo"),
    ],
)
def test_coordinates_and_sizes(tmp_path, write_photo, write_voc, box, size, warning):
    write_photo(tmp_path / "a.png", PATCH)
    write_voc(tmp_path / "a.xml", [("cat", *box)], size)
    dataset = load(tmp_path)
    assert_on_patch(dataset.validation, pixels=0.5)
    assert [warning in text for text in dataset.warnings] == ([True] if warning else [])


@pytest.mark.parametrize("size", [(320, 240), (60, 80), (500, 500)])
def test_boxes_that_fit_two_frames_need_a_flag(folder, write_voc, size):
    for index in range(11):
        write_voc(folder / f"Annotations/{index}.xml", [CAT], size)
    with pytest.raises(InputError, match=r"`box_frame=stated`.*`box_frame=upright`"):
        load(folder)
    assert_on_patch(load(folder, box_frame="upright").validation)


def test_one_such_photo_is_left_out(folder, write_voc):
    write_voc(folder / "Annotations/3.xml", [CAT], (320, 240))
    (left_out,) = load(folder).left_out
    assert "says 320×240, the photo is 80×60" in left_out.cause


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_on_the_stored_pixels(tmp_path, write_photo, write_voc, orientation):
    write_photo(tmp_path / "a.jpg", PATCH, orientation=orientation)
    write_voc(tmp_path / "a.xml", [CAT])
    assert_on_patch(load(tmp_path).validation)


@pytest.mark.parametrize(
    ("orientation", "box", "size"),
    [(6, (11, 11, 40, 40), (60, 80)), (8, (21, 41, 50, 70), (80, 60)), (3, (41, 11, 70, 40), None)],
)
def test_boxes_drawn_on_the_upright_photo(tmp_path, write_photo, write_voc, orientation, box, size):
    write_photo(tmp_path / "a.jpg", PATCH, orientation=orientation)
    write_voc(tmp_path / "a.xml", [("cat", *box)], size)
    assert_on_patch(load(tmp_path).validation)


def test_a_large_photo_keeps_its_boxes_when_it_is_shrunk(tmp_path, write_photo, write_voc):
    write_photo(tmp_path / "a.jpg", (100, 200, 400, 500), (2000, 1100), orientation=6)
    write_voc(tmp_path / "a.xml", [("cat", 101, 201, 400, 500)], (2000, 1100))
    assert_on_patch(load(tmp_path).validation, pixels=1)


def test_odd_objects(tmp_path, write_photo, write_voc):
    write_photo(tmp_path / "a.png", PATCH)
    write_photo(tmp_path / "empty.png")
    head = "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
    objects = [
        (*CAT, head),
        ("cat", -30, 31, 95, 60, "<difficult>True</difficult>"),
        ("Cat ", 1, 1, 8, 6),
        ("cat", 5, 5, 5, 9),
        ("cat", 90, 5, 99, 9),
    ]
    write_voc(tmp_path / "a.xml", objects)
    write_voc(tmp_path / "empty.xml", [])
    dataset = load(tmp_path)
    full, empty = dataset.validation.targets
    np.testing.assert_allclose(full.boxes[1:], [[0, 0.5, 1, 1], [0, 0, 0.1, 0.1]])
    assert full.difficult.tolist() == [False, True, False]
    assert (len(empty.boxes), dataset.labels.names, len(dataset.warnings)) == (0, ("cat",), 4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<annotation><object>", "not well-formed"),
        ("<annotations/>", "not Pascal VOC"),
        ("<annotation><object><name>cat</name></object></annotation>", "<xmin> is missing"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "0.xml">]><annotation>&e;</annotation>', "entity"),
    ],
)
def test_a_faulty_annotation_is_named(folder, text, cause, caplog):
    (folder / "Annotations/3.xml").write_text(text)
    assert len(load(folder).validation) == 10
    assert cause in caplog.text
    (folder / "Annotations/4.xml").write_text(text)
    with pytest.raises(InputError, match="2 of the 11 images"):
        load(folder)


@pytest.mark.parametrize(
    "changes",
    [
        {"bbox": ["10", "20", 30.0, 30.0], "category_id": "7", "image_id": "0"},
        {"bbox": [40, 50, -30, -30]},
        {"bbox": [], "segmentation": [[10, 20, 40, 30], [15, 50, 20, 40]]},
        {"image": {"file_name": "..\\upload\\1\\a.jpg", "width": None}},
    ],
)
def test_coco_as_tools_write_it(coco, changes):
    assert_on_patch(load(coco(**changes)).validation)


def test_a_box_is_ignored_if_either_of_cocos_marks_says_so(coco):
    assert load(coco(difficult="0", ignore="1")).validation.targets[0].difficult.tolist() == [True]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"category_id": 9}, "category_id 9"),
        ({"image_id": 5}, "no image does"),
        ({"bbox": [1, 2, 3]}, r"not \[x, y, width, height\]"),
        ({"bbox": [1, 2, 3, float("nan")]}, "bbox is nan"),
        ({"iscrowd": 2}, "iscrowd is 2"),
        ({"image": {"file_name": "b.png"}}, "no photo called 'b.png'"),
    ],
)
def test_coco_faults(coco, changes, message):
    with pytest.raises(InputError, match=message):
        load(coco(**changes))


@pytest.mark.parametrize("stated", [(86, 65), (102, 77), (120, 90)])
@pytest.mark.parametrize("spread", [0.1, 0.9])
def test_photos_that_were_shrunk_a_little_after_labelling(folder, write_voc, stated, spread):
    corners = 0.45 + spread * np.random.default_rng(0).uniform(-0.5, 0.5, (11, 5, 2))
    boxes = np.concatenate([corners, corners + 0.1], -1)
    for index, own in enumerate(boxes * (stated * 2) + (1, 1, 0, 0)):
        write_voc(folder / f"Annotations/{index}.xml", [("cat", *box) for box in own], stated)
    # Boxes in the middle also fit the photo as it is.
    dataset = load(folder, box_frame="stated" if spread < 0.5 else None)
    np.testing.assert_allclose(dataset.validation.targets[0].boxes, boxes[0], atol=1e-5)


def test_a_rotated_box_gives_its_bounds(coco, tmp_path_factory, write_voc, write_photo):
    voc = tmp_path_factory.mktemp("voc")
    write_photo(voc / "a.png", PATCH)
    side = 30 / 2**0.5
    turn = "<attributes><attribute><name>rotation</name><value>45</value></attribute></attributes>"
    write_voc(
        voc / "a.xml",
        [("cat", 25.5 - side / 2, 35.5 - side / 2, 24.5 + side / 2, 34.5 + side / 2, turn)],
    )
    turned = coco(bbox=[25 - side / 2, 35 - side / 2, side, side], attributes={"rotation": 45})
    assert_on_patch(load(turned).validation)
    assert_on_patch(load(voc).validation, pixels=1)
