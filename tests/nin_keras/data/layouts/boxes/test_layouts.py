"""Finding the photo of each annotation, and the splits."""

import logging

import numpy as np
import pytest

from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.errors import InputError
from tests.nin_keras.data.layouts.boxes.patch import CAT, PATCH, assert_on_patch, load, names


@pytest.mark.parametrize(
    ("photo", "stated"),
    [
        ("images/a.JPG", "IMG_0001.jpg"),
        ("images/A.png", "a"),
        ("photo 1.png", r"C:\Users\me\photo 1.png"),
        ("photo 1.png", "http://localhost/photo%201.png"),
    ],
)
def test_file_names_that_disagree(tmp_path, write_photo, write_voc, photo, stated):
    write_photo(tmp_path / photo, PATCH)
    write_voc(tmp_path / "xml/a.xml", [CAT], filename=stated)
    assert_on_patch(load(tmp_path).validation)


def test_a_stale_name_takes_no_other_annotations_photo(folder, write_voc):
    write_voc(folder / "Annotations/3.xml", [CAT], filename="4.png")
    write_voc(folder / "Annotations/lost.xml", [("dog", 1, 1, 9, 9)], filename="5.png")
    dataset = load(folder)
    assert (len(dataset.validation), dataset.labels.names) == (11, ("cat",))
    assert "5.xml also describes" in dataset.left_out[0].cause


def test_image_sets(folder, write_photo, caplog):
    caplog.set_level(logging.INFO)
    lists = folder / "ImageSets/Main"
    lists.mkdir(parents=True)
    for name, text in {
        "trainval": "0\n1\n2\n3\n4\n",
        "train": "\ufeff0\r\n\r\n1 \r\n2\r\n3\r\nlost\r\n",
        "val": "JPEGImages/3.png\n4",
        "test": "5\n6",
        "cat_train": "7 -1",
    }.items():
        (lists / f"{name}.txt").write_text(text, encoding="utf-8")
    write_photo(folder / "SegmentationClass/0.png")
    dataset = load(folder, 0.2)
    assert names(dataset.train) == ["0.png", "1.png", "2.png"]
    assert names(dataset.validation) == ["3.png", "4.png"]
    assert_on_patch(dataset.train)
    causes = " ".join(file.cause for file in dataset.left_out)
    assert (causes.count("none of the splits"), causes.count("no XML")) == (4, 1)
    assert "test split (2 photos)" in caplog.text
    assert "two splits" in dataset.warnings[0]


def test_splits_by_folder_with_the_same_file_names(tmp_path, write_photo, write_voc):
    for split, left in (("train", 10), ("valid", 30)):
        write_photo(tmp_path / f"images/{split}/1.png", (left, 20, 40, 50))
        write_voc(tmp_path / f"labels/{split}/1.xml", [("cat", left + 1, 21, 40, 50)])
    dataset = load(tmp_path, 0.2)
    assert_on_patch(dataset.train)
    assert_on_patch(dataset.validation)


def test_a_rare_class_reaches_both_sides_and_the_split_is_in_the_fingerprint(folder, write_voc):
    for index in (0, 1):
        write_voc(folder / f"Annotations/{index}.xml", [CAT, ("dog", 1, 1, 9, 9)])
    datasets = [load_detection_dataset(str(folder), 0.2, seed) for seed in (0, 0, 1, 2)]
    for dataset in datasets:
        for side in (dataset.train, dataset.validation):
            assert sum(1 in each.classes for each in side.targets) == 1
    assert datasets[0].fingerprint == datasets[1].fingerprint != datasets[2].fingerprint


def test_cocos_own_layout(coco):
    coco("annotations/instances_train2017.json", "train2017/a.png", iscrowd=1)
    coco("annotations/person_keypoints_val2017.json", "val2017/a.png", bbox=[1, 1, 2, 2])
    root = coco("annotations/instances_val2017.json", "val2017/a.png")
    dataset = load(root, 0.2)
    assert "train2017" in dataset.train.name(0)
    assert [side.targets[0].crowd[0] for side in (dataset.train, dataset.validation)] == [1, 0]
    assert_on_patch(load(root / "annotations/instances_val2017.json").validation)


def test_paths_that_hold_no_data_set(folder):
    (folder / "JPEGImages/cut.json").write_text('{"images": [')
    for path, message in {
        "absent": "does not exist",
        "Annotations": "no photos",
        "Annotations/0.xml": "file for one photo",
        "JPEGImages": "cut.json is not valid JSON",
    }.items():
        with pytest.raises(InputError, match=message):
            load(folder / path)


def test_an_annotation_without_its_photo_takes_no_namesake(tmp_path, write_photo, write_voc):
    for index in range(11):
        write_photo(tmp_path / f"day{1 if index else 2}/{index}.png", PATCH)
        write_voc(tmp_path / f"day1/{index}.xml", [CAT])
    dataset = load(tmp_path)
    assert len(dataset.validation) == 10
    assert "no photo called '0.png'" in dataset.left_out[0].cause


def test_lists_tell_namesakes_in_subfolders_apart(tmp_path, write_photo, write_voc):
    (tmp_path / "splits").mkdir()
    for video, split in (("a", "Train"), ("b", "Validation")):
        write_photo(tmp_path / f"JPEGImages/{video}/0.png", PATCH)
        write_voc(tmp_path / f"Annotations/{video}/0.xml", [CAT])
        (tmp_path / f"splits/{split}.txt").write_text(f"{video}/0")
    dataset = load(tmp_path, 0.2)
    assert dataset.train.name(0).endswith("a/0.png")
    assert (len(dataset.validation), dataset.warnings) == (1, ())


def test_trains_among_buses_and_augmented_copies(tmp_path, write_photo, write_voc):
    for name in ("bus", "train"):
        for stem in (f"{photo}_jpg.rf.{copy}" for photo in "ab" for copy in range(3)):
            write_photo(tmp_path / name / f"{stem}.png", PATCH)
            write_voc(tmp_path / name / f"{stem}.xml", [(name, *CAT[1:])])
    dataset = load(tmp_path, 0.2)
    assert (dataset.labels.names, len(dataset.validation)) == (("bus", "train"), 6)


def test_splits_outrank_the_file_that_they_were_cut_from(coco):
    for split, photo in (("train", "a.png"), ("val", "b.png")):
        coco(f"{split}.json", f"images/{photo}", {"file_name": photo})
        root = coco(f"result-{photo}.json", f"images/{photo}", {"file_name": photo})
    dataset = load(root, 0.2)
    assert (names(dataset.train), names(dataset.validation)) == (["a.png"], ["b.png"])


def test_the_same_labels_in_both_layouts_and_a_split_without_photos(coco, write_voc):
    coco("other.json", image={"file_name": "absent.png"})
    write_voc((root := coco()) / "a.xml", [CAT])
    dataset = load(root)
    assert (len(dataset.validation), len(dataset.left_out)) == (1, 0)


def test_bccd(reference_data):
    dataset = load(reference_data / "bccd", 0.2)
    counts = np.bincount(np.concatenate([each.classes for each in dataset.train.targets]))
    assert (len(dataset.train), len(dataset.validation)) == (205, 87)
    assert dict(zip(dataset.labels.names, counts, strict=True))["WBC"] == 214
