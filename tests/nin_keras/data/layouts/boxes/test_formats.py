"""Every format gives the same boxes, and other files that lie about change nothing."""

import json
import logging
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

from nin_keras.data.load_dataset import holds_boxes, load_dataset
from nin_keras.errors import InputError
from tests.nin_keras.data.layouts.boxes.patch import CAT, PATCH, YOLO_PATCH, load, names
from tests.nin_keras.data.layouts.boxes.writers import WRITERS

CLASSES = ["no", "010", "ça va", "a,b", '6" nail', "犬", "x: #y"]


def assert_holds(dataset, scenes, pixels):
    for wanted, side in (("train", dataset.train), ("valid", dataset.validation)):
        expected = {photo.name: rest for photo, split, *rest in scenes if split == wanted}
        assert sorted(names(side)) == sorted(expected)
        for name, found in zip(names(side), side.targets, strict=True):
            size, objects = expected[name]
            assert [dataset.labels.names[c] for c in found.classes] == [o[0] for o in objects]
            corners = np.reshape([o[1:] for o in objects], (-1, 4))
            np.testing.assert_allclose(found.boxes * (size * 2), corners, atol=pixels)


@pytest.fixture(scope="module", params=range(2))
def scenes(request, tmp_path_factory, write_photo):
    random, folder, scenes = np.random.default_rng(request.param), tmp_path_factory.mktemp("p"), []
    for index in range(8):
        size = tuple(random.integers(20, 90, 2).tolist())
        write_photo(photo := folder / f"img.{index} é.png", size=size)
        objects = []
        for _ in range(index % 4):
            xs, ys = (sorted(random.choice(side + 1, 2, replace=False).tolist()) for side in size)
            objects.append((str(random.choice(CLASSES)), xs[0], ys[0], xs[1], ys[1]))
        scenes.append((photo, "valid" if index % 3 == 1 else "train", size, objects))
    return scenes


@pytest.mark.parametrize("write", WRITERS)
def test_random_boxes_come_back_from_a_folder_and_its_archive(tmp_path, scenes, write):
    write(tmp_path / "data", scenes)
    dataset = load(tmp_path / "data", 0.5)
    assert_holds(dataset, scenes, pixels=1e-3)
    assert not dataset.warnings + dataset.left_out
    archive = shutil.make_archive(tmp_path / "export", "zip", tmp_path, "data")
    assert load(archive, 0.5).fingerprint == dataset.fingerprint


@pytest.mark.parametrize("write", WRITERS)
def test_stray_files_change_nothing(tmp_path, scenes, write, strew):
    write(tmp_path, scenes)
    strew(tmp_path, np.random.default_rng([len(scenes[0][0].read_bytes()), WRITERS.index(write)]))
    assert_holds(load(tmp_path, 0.5), scenes, pixels=1e-3)


@pytest.mark.parametrize("write", WRITERS)
def test_boxes_give_the_labels_of_their_objects(tmp_path, scenes, write):
    write(tmp_path, scenes)
    assert holds_boxes(tmp_path)
    dataset = load_dataset(tmp_path, multi_label=True)
    expected = {photo.name: {each[0] for each in objects} for photo, _, _, objects in scenes}
    for side in (dataset.train, dataset.validation):
        for name, row in zip(names(side), side.targets, strict=True):
            assert set(np.compress(row, dataset.labels.names)) == expected.pop(name)
    assert not expected


@pytest.mark.parametrize("write", WRITERS)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path, scenes, write):
    write(tmp_path, scenes[:4])
    files = sorted(f for f in tmp_path.rglob("*.*") if f.suffix != ".png" and f.stat().st_size)
    random, refused = np.random.default_rng(0), 0
    pieces = [b"", b"\xff", b"[", b"null", b'"', b"-", b"1e999", b"\n", b",", b"\0", b"{}"]
    for _ in range(12):
        whole = (file := files[random.integers(len(files))]).read_bytes()
        start, piece = random.integers(len(whole)), pieces[random.integers(len(pieces))]
        file.write_bytes(whole[:start] + piece + whole[start + random.integers(4) :])
        try:
            for objects in load(tmp_path, 0.5).train.targets:
                assert (objects.boxes[:, :2] < objects.boxes[:, 2:]).all()
        except InputError:
            refused += 1
        file.write_bytes(whole)
    assert refused


@pytest.mark.slow
def test_bccd_gives_the_same_boxes_in_every_format(reference_data, tmp_path):
    root, scenes = reference_data / "bccd", []
    for split, listed in (("train", "train"), ("valid", "val")):
        for stem in (root / f"ImageSets/Main/{listed}.txt").read_text().split():
            objects = []
            for each in ElementTree.parse(root / f"Annotations/{stem}.xml").iter("object"):
                tags = ("xmin", "ymin", "xmax", "ymax")
                x, y, r, b = (int(each.findtext(f"bndbox/{tag}")) for tag in tags)
                objects += [(each.findtext("name"), x - 1, y - 1, r, b)] * (x < r and y < b)
            scenes.append((root / f"JPEGImages/{stem}.jpg", split, (640, 480), objects))
    assert_holds(load(root, 0.2), scenes, pixels=1e-3)
    for write in WRITERS:
        write(tmp_path / write.__name__, scenes)
        assert_holds(load(tmp_path / write.__name__, 0.2), scenes, pixels=1e-3)


STRAYS = {
    "notes.json": "",
    "train_log.json": '{"loss": 1}\n{"loss": 2}\n',
    "deep.json": "[" * 100_000,
    "pom.xml": "<project/>",
    "Annotations/empty.xml": "",
    "legacy.csv": b"caf\xe9,1",
    "JPEGImages/0.json": '{"shapes": []}',
    **{f"labels/{index}.txt": f"0 {YOLO_PATCH}" for index in range(12)},
}


def test_other_files_leave_a_voc_folder_as_it_was(folder, tree, caplog):
    caplog.set_level(logging.INFO)
    clean = load(folder, 0.2).fingerprint
    dataset = load(tree(STRAYS), 0.2)
    assert dataset.fingerprint == clean
    named = ("notes.json", "train_log.json", "pom.xml", "legacy.csv", "labels/*.txt (12)")
    assert [name for name in named if name not in caplog.text] == []


@pytest.mark.parametrize(
    ("name", "repeated", "count"),
    [
        ("deep.json", "[", 2_000_000),
        ("reviews.json", '{"annotation_id": 1},', 500_000),
        ("counts.jsonl", '{"objects": 1},', 1_000_000),
        ("spaced.yaml", "\n", 1_900_000),
    ],
)
def test_large_stray_file_is_passed_over(folder, tree, name, repeated, count):
    # A search that started again at each repeat would take hours.
    clean = load(folder, 0.2).fingerprint
    assert load(tree({name: "[" + repeated * count}), 0.2).fingerprint == clean


@pytest.mark.parametrize("name", ["val.json", "valid/_annotations.coco.json"])
def test_an_empty_file_that_should_hold_a_split_stops_the_run(folder, tree, name):
    with pytest.raises(InputError, match="is not valid JSON"):
        load(tree({name: ""}))


def test_two_formats_for_different_photos_are_chosen_or_joined(tree, write_voc):
    root = tree({f"{index}.png": None for index in range(5)} | {"classes.txt": "dog"})
    write_voc(root / "0.xml", [CAT])
    tree({f"{index}.txt": f"0 {YOLO_PATCH}" for index in range(1, 5)})
    with pytest.raises(InputError, match=r"`format=yolo,voc`.*`format=yolo` or `format=voc`"):
        load(root)
    counts = [len(load(root, format=name).validation) for name in ("yolo", "voc", "yolo,voc")]
    assert counts == [4, 1, 5]


def test_half_an_emoji_in_a_name_can_be_written(coco):
    file = coco(image={"file_name": "\ud83d/a.png", "width": 7}) / "labels.json"
    file.write_text(file.read_text().replace('"cat"', r'"cat\ud83d"'))
    dataset = load(file)
    assert dataset.labels.names == (r"cat\ud83d",)
    assert rb"\ud83d/a.png" in dataset.warnings[0].encode()


@pytest.mark.parametrize("seed", range(2))
def test_augmented_copies_stay_in_one_split(tmp_path, write_photo, seed):
    random, tmp_path = np.random.default_rng(seed), tmp_path / "pets.rf.v2"
    for photo in [*range(6)] * 3:
        stem = f"{photo}_jpg.rf.{random.bytes(16).hex()}"
        write_photo(tmp_path / f"{stem}.png", PATCH)
        (tmp_path / f"{stem}.txt").write_text(f"{random.integers(2)} {YOLO_PATCH}")
    dataset = load(tmp_path, 0.4)
    trained, scored = ({name[0] for name in names(s)} for s in (dataset.train, dataset.validation))
    assert scored
    assert trained == set("012345") - scored


def test_identical_photos_stay_in_one_split(tmp_path, write_photo):
    for photo in range(10):
        write_photo(tmp_path / f"{photo}a.png", PATCH)
        (tmp_path / f"{photo}b.png").write_bytes((tmp_path / f"{photo}a.png").read_bytes())
        for copy in "ab":
            (tmp_path / f"{photo}{copy}.txt").write_text(f"0 {YOLO_PATCH}")
    scored = names(load(tmp_path, 0.4).validation)
    assert (len(scored), len({name[0] for name in scored})) == (8, 4)


def test_copies_that_the_data_itself_parts_are_not_trained_on(tree, caplog):
    for number, stem in enumerate(("train/a", "train/c", "valid/a", "valid/b")):
        stem = f"{stem}_jpg.rf.{number}"
        root = tree({f"{stem}.png": None, f"{stem}.txt": f"0 {YOLO_PATCH}"})
    dataset = load(root, 0.2)
    assert (names(dataset.train), len(dataset.validation)) == (["c_jpg.rf.1.png"], 2)
    assert "a_jpg.rf.0.png: it is a copy of" in caplog.text


def labelme(*shapes, **changes):
    shapes = [{"label": "cat", "group_id": None, "flags": {}} | shape for shape in shapes]
    return json.dumps({"shapes": shapes, "imagePath": "a.png"} | changes)


@pytest.mark.parametrize(
    "shapes",
    [
        [{"shape_type": "rectangle", "points": [[40, 20], [10, 50]]}],
        [{"shape_type": "rectangle", "points": [[10, 20], [40, 20], [40, 50], [10, 50]]}],
        [{"shape_type": "mask", "points": [[10, 20], [40, 50]], "mask": "iVBOR"}],
        [{"shape_type": "circle", "points": [[25, 35], [34, 47]]}],
        [{"points": [[10, 30], [20, 20], [40, 50]]}],
        [
            {"points": [[10, 20], [15, 20], [15, 25]], "group_id": 0},
            {"points": [[40, 50], [35, 50], [35, 45]], "group_id": 0},
        ],
    ],
)
def test_labelmes_shapes(tree, shapes):
    dataset = load(tree({"a.png": None, "a.json": labelme(*shapes)}))
    np.testing.assert_allclose(
        dataset.validation.targets[0].boxes * (80, 60, 80, 60), [PATCH], 1e-6
    )
    assert not dataset.warnings


def test_labelme_finds_its_photo_and_leaves_points_out(tree):
    box = {"shape_type": "rectangle", "points": [[10, 20], [40, 50]], "flags": {"difficult": True}}
    text = labelme(box, {"shape_type": "point", "points": [[5, 5]]}, imagePath="..\\raw\\a.png")
    root = tree({"raw/a.png": None, "drawn/a.png": None, "json/a.json": "\ufeff" + text})
    dataset = load(root)
    assert dataset.validation.name(0).endswith("raw/a.png")
    assert dataset.validation.targets[0].difficult.tolist() == [True]
    assert "Points, lines" in dataset.warnings[0]
    with pytest.raises(InputError, match="Give its folder"):
        load(root / "json/a.json")
    with pytest.raises(InputError, match=r"not two or more \[x, y\]"):
        load(tree({"json/a.json": labelme({"points": [1, 2, 3, 4]})}))
