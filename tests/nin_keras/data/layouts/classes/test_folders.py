import logging
import os
import unicodedata

import pytest

from nin_keras.data import load_dataset
from nin_keras.errors import InputError


def two_classes(folder):
    return {f"{folder}/{kind}/{n}.jpg": kind for kind in ("cat", "dog") for n in range(2)}


@pytest.mark.parametrize(
    ("train", "scored", "unused"),
    [
        ("train", "val", None),
        ("Train", "TEST", None),
        ("training_set", "Validation Images", None),
        ("train", "valid", "test"),
        ("train", "val", "spare"),
        ("pets_train", "pets_test", None),
        ("pets_train", "pets_val", "pets_pred"),
        ("download/Train v2", "download/myTestPhotos", None),
        ("train", "val_old", None),
        ("seg_train/seg_train", "seg_test/seg_test", None),
        ("archive/pets/train", "archive/pets/val", None),
    ],
)
def test_splits_are_recognised(tmp_path, write_photos, contents, train, scored, unused):
    expected = two_classes(train), two_classes(scored)
    write_photos(tmp_path, *expected[0], *expected[1], *(two_classes(unused) if unused else ()))
    assert contents(load_dataset(tmp_path), tmp_path) == expected


def test_one_split_alone(tmp_path, write_photos):
    scored = load_dataset(write_photos(tmp_path / "1", *two_classes("val")))
    trained = load_dataset(write_photos(tmp_path / "2", *two_classes("train"), "test/1.jpg"))
    assert (len(scored.train), len(scored.validation)) == (0, 4)
    assert (len(trained.train), len(trained.validation)) == (2, 2)


def test_a_train_among_vehicles_is_a_class(tmp_path, write_photos):
    write_photos(tmp_path, "bus/1.jpg", "train/1.jpg", "toy_train/1.jpg", "test_tube/1.jpg")
    assert load_dataset(tmp_path).labels.ids == ("bus", "test_tube", "toy_train", "train")


def test_clutter_is_neither_image_nor_class(tmp_path, write_photos, contents, caplog):
    caplog.set_level(logging.INFO)
    expected = {"cat/1.JPG": "cat", "cat/2024/May/1.png": "cat", "dog/1.jpg": "dog"}
    hidden = ["__MACOSX/cat/1.jpg", ".ipynb_checkpoints/1.jpg", "cat/@eaDir/1.jpg"]
    write_photos(tmp_path, *expected, *hidden)
    for name in (".DS_Store", "cat/._1.JPG", "cat/Thumbs.db", "cat/1.MOV", "LICENSE.txt"):
        (tmp_path / name).write_bytes(b"\0\5\26\7")

    dataset = load_dataset(tmp_path, validation_fraction=None)

    assert contents(dataset, tmp_path) == ({}, expected)
    assert dataset.left_out == ()
    assert caplog.messages == [
        f"Reading {tmp_path} as class folders.",
        "Passing over files that are not images: .mov (1).",
        "Photos for training + validation: 0 + 3 (cat: 0 + 2, dog: 0 + 1).",
    ]


def test_loose_images_and_empty_folders_are_reported(tmp_path, write_photos, caplog):
    write_photos(tmp_path, "cat/1.jpg", "dog/1.jpg", "loose.jpg")
    (tmp_path / "emu").mkdir()

    dataset = load_dataset(tmp_path)

    assert dataset.labels.ids == ("cat", "dog")
    assert list(map(str, dataset.left_out)) == [f"{tmp_path}/loose.jpg: it is in no class folder"]
    assert "are not classes: 'emu'" in caplog.text


def test_links_are_followed_but_not_round_in_circles(tmp_path, write_photos, contents):
    write_photos(tmp_path, "data/cat/1.jpg", "elsewhere/1.jpg")
    (tmp_path / "data/dog").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/cat/up").symlink_to(tmp_path / "data")
    (tmp_path / "data/cat/again").symlink_to(tmp_path / "data/cat")
    dataset = load_dataset(tmp_path / "data")
    assert contents(dataset, tmp_path / "data")[0] == {"cat/1.jpg": "cat", "dog/1.jpg": "dog"}


def test_a_class_is_one_class_however_each_side_spells_it(tmp_path, write_photos):
    decomposed = unicodedata.normalize("NFD", "été")
    train, scored = ["été", "Dog", "A", "a"], [decomposed, "dog", "a"]
    write_photos(
        tmp_path, *(f"train/{c}/1.jpg" for c in train), *(f"val/{c}/1.jpg" for c in scored)
    )

    dataset = load_dataset(tmp_path)

    assert dataset.labels.ids == ("A", "Dog", "a", "été")
    assert dataset.validation.targets.tolist() == [1, 2, 3]


def test_names_that_are_not_utf8_still_train(tmp_path, write_photos, as_trained):
    dataset = load_dataset(write_photos(tmp_path, os.fsdecode(b"caf\xe9/\xff.png")))
    assert dataset.labels.ids == (r"caf\xe9",)
    assert dataset.train.name(0).endswith(r"caf\udce9/\udcff.png")
    assert (as_trained(dataset.train)[0] == dataset.train.image(0)).all()


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train/1.jpg", "val/1.jpg"], "train holds images, but none in a class folder"),
        (["train/steam/1.jpg", "bus/1.jpg"], "could be a split, or a class"),
        (["train/a/1.jpg", "val/a/1.jpg", "valid/a/1.jpg"], "several folders for the same split"),
        (["train/a/1.jpg", "val/images/1.jpg"], "val holds images, but none in a class folder"),
        (["train/a/1.jpg", "val/b/1.jpg"], "no class in common"),
        (["images/1.jpg", "masks/1.png"], "none in a class folder"),
    ],
)
def test_an_unclear_layout_is_refused(tmp_path, write_photos, names, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write_photos(tmp_path, *names))


@pytest.mark.parametrize("inner", [("2023", "2024"), ("day_1", "day_2")])
def test_dates_and_batches_in_every_class_are_no_classes(tmp_path, write_photos, inner):
    write_photos(tmp_path, *(f"{kind}/{name}/1.jpg" for kind in ("cat", "dog") for name in inner))
    assert load_dataset(tmp_path).labels.ids == ("cat", "dog")


@pytest.mark.parametrize(("train", "scored"), [("train/", "val/"), ("", "Test/May/")])
def test_splits_inside_the_classes(tmp_path, write_photos, contents, caplog, train, scored):
    expected = tuple({f"{k}/{split}1.jpg": k for k in ("cat", "dog")} for split in (train, scored))
    write_photos(tmp_path, *expected[0], *expected[1])
    assert contents(load_dataset(tmp_path), tmp_path) == expected
    assert not [each for each in caplog.records if each.levelno > logging.INFO]


def test_numbered_experiments_are_no_splits(tmp_path, write_photos):
    write_photos(tmp_path, *(f"{kind}/test{n}/1.jpg" for kind in "ab" for n in range(2)))
    assert not load_dataset(tmp_path).has_own_splits


def test_a_folder_called_sample_is_not_passed_over_silently(tmp_path, monkeypatch, caplog):
    (tmp_path / "sample").mkdir()
    monkeypatch.chdir(tmp_path)
    load_dataset("sample")
    assert "./sample" in caplog.text


def test_masks_are_no_photos(tmp_path, write_photos, contents):
    photos = {"a/images/1.png": "a", "b/2024/Images/1.jpg": "b", "masks/1.jpg": "masks"}
    photos |= {"people/mask/1.jpg": "people", "people/hat/1.jpg": "people"}
    write_photos(tmp_path, *photos, "a/masks/1.png", "b/2024/lung masks/x/1.png")

    dataset = load_dataset(tmp_path, validation_fraction=None)

    assert contents(dataset, tmp_path) == ({}, photos)
    assert list(map(str, dataset.left_out)) == [
        f"{tmp_path}/{folder}: its images (1) are masks"
        for folder in ("a/masks", "b/2024/lung masks")
    ]


@pytest.mark.parametrize("mask", ["a/1_mask.png", "a/masks/1.png", "a/mask_1.png", "a/1-GT.bmp"])
def test_another_photos_mask_is_left_out(tmp_path, write_photos, mask):
    write_photos(tmp_path, "a/1.jpg", mask, "b/1.jpg", "b/2_mask.jpg")
    dataset = load_dataset(tmp_path, validation_fraction=None)
    assert [each.path for each in dataset.left_out] == [f"{tmp_path}/{mask}"]
    assert len(dataset.validation) == 3


YOLO = "\ufeff0 0.5 0.5 0.25 0.25\r\n"
VOC = """<annotation><object><name>cat</name><bndbox>
<xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object></annotation>"""
COCO = """{"images": [{"id": 1, "file_name": "1.jpg"}], "categories": [{"id": 1, "name": "cat"}],
"annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9]}]}"""


@pytest.mark.parametrize(
    ("photos", "file", "text"),
    [
        (["images/1.jpg"], "labels/1.txt", YOLO),
        (["images/train/1.jpg", "images/val/2.jpg"], "labels/val/2.txt", YOLO),
        (["train/images/1.jpg", "valid/images/2.jpg"], "train/labels/1.txt", YOLO),
        (["obj_Train_data/1.jpg", "obj_Test_data/2.jpg"], "obj_Train_data/1.txt", YOLO),
        (["1.jpg"], "1.txt", "3 0.5 0.5 1 1"),
        (["JPEGImages/1.jpg", "SegmentationClass/1.png"], "Annotations/1.xml", VOC),
        (["train/1.jpg"], "train/_annotations.coco.json", COCO),
    ],
)
def test_boxes_are_sent_to_the_detector(tmp_path, write_photos, photos, file, text):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(text, "utf-8")
    (tmp_path / "train.txt").write_text(photos[0])
    with pytest.raises(InputError, match=r"trainers\.detector"):
        load_dataset(write_photos(tmp_path, *photos))


def test_class_folders_with_boxes_are_still_classes(tmp_path, write_photos):
    write_photos(tmp_path, "cat/1.jpg", "dog/1.jpg")
    (tmp_path / "cat/1.txt").write_text(YOLO, "utf-8")
    assert load_dataset(tmp_path).labels.ids == ("cat", "dog")


@pytest.mark.parametrize("link", ["val", "train/emu", "train/cat/2024"])
def test_a_folder_that_is_a_dangling_link_is_reported(tmp_path, write_photos, link):
    write_photos(tmp_path, *two_classes("train"))
    (tmp_path / link).symlink_to("not-mounted")
    [lost] = load_dataset(tmp_path).left_out
    assert str(lost) == f"{tmp_path}/{link}: it is a link to not-mounted, which is missing"


def test_a_class_that_starts_with_a_dot_is_reported(tmp_path, write_photos):
    [lost] = load_dataset(write_photos(tmp_path, ".308/1.jpg", "9mm/1.jpg")).left_out
    assert str(lost) == f"{tmp_path}/.308: it is hidden: remove the dot to use it"
