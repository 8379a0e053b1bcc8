import csv
import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from nin_keras import InputError
from nin_keras.data import load_dataset
from nin_keras.data.layouts.classes.answers import path_cell
from nin_keras.data.unlabelled import new_photos, open_unlabelled
from nin_keras.logs import collecting_warnings

HEADER = "path,label,split,nin_keras_answer"


def table(path, *rows, header=HEADER):
    """A row is a photo, its label, and perhaps its split and its answer."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        whole = ([*row, *["", "confirmed"][len(row) - 2 :]] for row in rows)
        csv.writer(file).writerows([header.split(","), *whole])
    return path


@pytest.fixture
def root(tmp_path, write_photos):
    names = [f"photos/{name}/{index}.png" for name in ("cat", "dog") for index in range(5)]
    return write_photos(tmp_path, *names, *(f"heap/{index}.png" for index in range(12)))


@pytest.mark.parametrize("seed", range(4))
def test_rounds_add_correct_and_remove_and_no_photo_changes_its_split(root, contents, seed):
    random, tables = np.random.default_rng(seed), []
    before = load_dataset(root / "photos", seed=seed)
    expected, splits = {}, {}
    for split, side in enumerate(contents(before, root)):
        expected |= side
        splits |= dict.fromkeys(side, split)
    fingerprints = {before.fingerprint}
    for number in range(3):
        rows = [(f"heap/{4 * number + n}.png", "cat", ("train", "val")[n % 2]) for n in range(4)]
        splits |= {name: split == "val" for name, _, split in rows}
        corrected, removed = random.choice(sorted(expected), 2, replace=False)
        rows.append((corrected, "dog" if expected[corrected] == "cat" else "cat", "train"))
        expected |= {name: label for name, label, _ in rows}
        del expected[removed]
        rows.append((removed, "", "", "none of these"))
        file = root / f"Downloads/labels ({number}).csv"
        tables.append(table(file, *((root / name, *rest) for name, *rest in rows)))

        dataset = load_dataset(root / "photos", seed=seed, more_labels=tables)

        assert contents(dataset, root) == tuple(
            {name: label for name, label in expected.items() if splits[name] == split}
            for split in (0, 1)
        )
        fingerprints.add(dataset.fingerprint)
    assert len(fingerprints) == 4
    assert load_dataset(root / "photos", seed=seed).fingerprint == before.fingerprint


def test_the_first_table_is_the_data_and_the_next_leaves_its_validation_alone(root, contents):
    rows = [(root / f"heap/{n}.png", "ab"[n % 2]) for n in range(10)]
    first = table(root / "away/1.csv", *rows, (root / "heap/10.png", "", "", "skipped"))
    second = table(root / "away/2.csv", (root / "heap/11.png", "b", "train"))
    train, validation = contents(load_dataset(first), root)
    assert (len(train), sorted(validation.values())) == (8, ["a", "b"])
    both = load_dataset(first, more_labels=second)
    assert contents(both, root) == (train | {"heap/11.png": "b"}, validation)
    assert list(both.answers.values()) == ["skipped"]
    with collecting_warnings() as warnings:
        load_dataset(second)
    assert any("picked for being hard" in each for each in warnings.messages)


def test_tables_in_the_datas_folder_need_no_option_and_count_once(root):
    tables = [
        table(root / f"labels-{n}.csv", (root / "heap/0.png", name, "train"))
        for n, name in enumerate(["cat", "dog"])
    ]
    given = load_dataset(root / "photos", more_labels=tables)
    moved = [shutil.move(each, root / "photos") for each in tables]
    for options in ({}, {"more_labels": moved}):
        assert load_dataset(root / "photos", **options).fingerprint == given.fingerprint
    shutil.move(moved[0], root / "heap")
    assert load_dataset(root / "heap").labels.ids == ("cat",)


def test_names_and_paths_are_read_back_exactly(root, write_photos):
    names = ["=1+1", "'=1+1", "a, b", "a;b", " edge ", "1.0", "007", "#N/A", '["x"]', "é\n<b>"]
    files = [f"odd/{name}.png" for name in ("a\nb", "%41", "q\\r", '"', os.fsdecode(b"\xe9"))]
    files += [f"heap/{n}.png" for n in range(5)]
    write_photos(root, *files[:5])
    rows = [(path_cell(str(root / f)), json.dumps([n])) for f, n in zip(files, names, strict=True)]
    file = table(root / "away/labels.csv", *rows)
    alone = load_dataset(file, validation_fraction=0)
    assert (sorted(alone.labels.ids), alone.left_out) == (sorted(names), ())
    added = load_dataset(root / "photos", more_labels=[file])
    assert added.labels.ids == ("cat", "dog", *sorted(names))
    assert [added.labels.ids[each] for each in added.train.targets[8:]] == [
        name for _, name in sorted(zip(files, names, strict=True))
    ]


def test_a_photo_may_have_several_labels_or_none(root):
    header = HEADER.replace("label", "labels")
    rows = [(root / f"heap/{n}.png", cell) for n, cell in enumerate(['["a"]', "[]", '["b"]'])]
    first = table(root / "1.csv", *rows, header=header)
    second = table(root / "2.csv", (root / "heap/2.png", '["a","c"]'), header=header)
    dataset = load_dataset(first, validation_fraction=0, more_labels=[second])
    assert (dataset.labels.ids, dataset.labels.multi_label) == (("a", "c"), True)
    assert dataset.train.targets.tolist() == [[1, 0], [0, 0], [1, 1]]
    with pytest.raises(InputError, match=r"2.csv, line 2, has 2 labels.*multi_label=true"):
        load_dataset(root / "photos", more_labels=[second])


def test_a_copy_of_a_validation_photo_corrects_it_and_is_not_trained_on(root, contents):
    train, validation = contents(before := load_dataset(root / "photos"), root)
    shutil.copy(before.validation.name(0), root / "heap/copy.png")
    file = table(root / "1.csv", (root / "heap/copy.png", "dog", "train"))
    after = load_dataset(root / "photos", more_labels=[file])
    assert contents(after, root) == (train, dict.fromkeys(validation, "dog"))


def test_a_teacher_is_not_given_the_photos_that_a_person_turned_away(root):
    rows = [(root / f"heap/{n}.png", "", "", x) for n, x in enumerate(["none of these", "skipped"])]
    dataset = load_dataset(root / "photos", more_labels=[table(root / "1.csv", *rows)])
    left, _ = new_photos(open_unlabelled(root / "heap"), dataset)
    assert set(map(left.name, range(len(left)))) == {f"{root}/heap/{n}.png" for n in range(1, 12)}


def test_a_new_class_is_trained_on_before_it_is_scored(root, contents):
    file = table(root / "1.csv", *((root / f"heap/{n}.png", "emu", "val") for n in range(2)))
    train, validation = contents(load_dataset(root / "photos", more_labels=[file]), root)
    assert (train["heap/0.png"], validation["heap/1.png"]) == ("emu", "emu")


def test_any_list_adds_photos_and_photos_that_moved_with_their_table_are_found(root, contents):
    (root / "mine.csv").write_text("file;class\nheap/0.png;Cat\nheap/gone.png;cat\n")
    moved = table(root / "moved.csv", ("/home/me/heap/1.png", "dog"))
    dataset = load_dataset(root / "photos", more_labels=[root / "mine.csv", moved])
    assert contents(dataset, root)[0].items() >= {"heap/0.png": "cat", "heap/1.png": "dog"}.items()
    assert ["gone.png" in str(each) for each in dataset.left_out] == [True]


def test_images_that_are_no_files_are_corrected_by_name_and_joined_by_files(root):
    before = load_dataset("sample")
    file = table(root / "1.csv", (before.validation.name(0), "Bag"), (root / "heap/0.png", "Bag"))
    after = load_dataset("sample", more_labels=[file])
    assert after.labels.names[after.validation.targets[0]] == "Bag"
    assert (after.validation.targets != before.validation.targets).sum() == 1
    assert after.train.name(5000) == str(root / "heap/0.png")
    np.testing.assert_array_equal(after.train.image(17), before.train.image(17))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("heap/0.png", "cat", "", "maybe"), "line 2, has 'maybe'"),
        (("heap/0.png", "cat", "", "skipped"), "remove the row's label"),
        (("heap/0.png", "cat", "test"), "Write train or val"),
        (("heap/0.png", "[cat"), "Write its labels as"),
        (("heap/0.png", "#NAME?"), "Write the photo's label"),
        (("heap/0.png", ""), "has 0 labels"),
        (("heap/gone.png", "cat"), "None of the photos"),
    ],
)
def test_a_faulty_table_is_refused(root, row, message):
    with pytest.raises(InputError, match=message):
        load_dataset(root / "photos", more_labels=[table(root / "1.csv", row)])


@pytest.mark.parametrize(
    ("options", "is_said"),
    [({}, True), ({"label_column": "label"}, True), ({"label_column": "checked"}, False)],
)
def test_a_models_guesses_measure_agreement(root, options, is_said):
    rows = "".join(f"heap/{n}.png,{'ab'[n % 2]},0.9,{'ab'[n % 2]}\n" for n in range(10))
    (root / "guesses.csv").write_text(f"path,label,score,checked\n{rows}")
    said = load_dataset(root / "guesses.csv", **options).warnings
    assert any("agreement with that model, not accuracy" in each for each in said) == is_said


def test_no_copy_of_a_scored_or_rejected_photo_is_new(tmp_path, write_photos):
    names = [f"data/{split}/{name}/0.png" for split in ("train", "test") for name in ("cat", "dog")]
    names += ["data/val/cat/0.png", "data/val/dog/a_png.rf.1.png", "heap/a_png.rf.2.png"]
    root = write_photos(tmp_path, *names, "heap/new.png")
    shutil.copy(root / "data/test/cat/0.png", root / "heap/tested.png")
    gradient = Image.radial_gradient("L").crop((0, 0, 200, 150)).convert("RGB")
    gradient.save(root / "heap/large.png")
    gradient.reduce(2).save(root / "heap/small.png")
    answers = table(root / "1.csv", (root / "heap/small.png", "", "", "none of these"))
    dataset = load_dataset(root / "data", more_labels=answers)

    new, counts = new_photos(open_unlabelled(root / "heap"), dataset)

    assert [new.name(row) for row in range(len(new))] == [str(root / "heap/new.png")]
    assert counts == {"validation_copies": 2, "other_copies": 1}


def test_a_table_adds_no_photo_to_the_test_split(tmp_path, write_photos, contents):
    names = [f"data/{a}/{b}/0.png" for a in ("train", "val", "test") for b in ("cat", "dog")]
    root = write_photos(tmp_path, *names, "heap/0.png")
    rows = [(root / "heap/0.png", "cat", "val"), (root / "data/test/dog/0.png", "cat")]
    dataset = load_dataset(
        root / "data", more_labels=table(root / "1.csv", *rows), _test_split=True
    )
    assert contents(dataset, root)[1] == dict.fromkeys(names[4:], "cat")


def test_no_table_brings_a_test_photo_into_training(tmp_path, write_photos, contents):
    names = [f"data/{a}/{b}/0.png" for a in ("train", "val", "test") for b in ("cat", "dog")]
    root = write_photos(tmp_path, *names, "more/0.png", "more/1.png", "heap/new.png")
    shutil.copy(root / "data/test/cat/0.png", root / "heap/of the data.png")
    shutil.copy(root / "more/1.png", root / "heap/of the list.png")
    tested = ["data/test/dog/0.png", "heap/of the data.png", "heap/of the list.png"]
    answers = table(root / "1.csv", *((root / name, "cat") for name in tested))
    listed = root / "more/list.csv"
    listed.write_text("path,label,split\n0.png,dog,train\n1.png,cat,test\n")

    dataset = load_dataset(root / "data", more_labels=[answers, listed])

    assert set(contents(dataset, root)[0]) == {*names[:2], "more/0.png"}
    assert {each.path for each in dataset.left_out} >= {str(root / name) for name in tested}
    new, counts = new_photos(open_unlabelled(root / "heap"), dataset)
    assert (len(new), new.name(0)) == (1, str(root / "heap/new.png"))
    assert counts == {"validation_copies": 2, "other_copies": 0}


def test_a_cameras_folders_do_not_become_classes_beside_a_table(tmp_path, write_photos):
    names = [f"10{number % 2}APPLE/{number}.png" for number in range(8)]
    root = write_photos(tmp_path, *names)
    answers = table(root / "1.csv", *((root / x, "ab"[n // 2]) for n, x in enumerate(names[:4])))
    with pytest.raises(InputError, match="give the table as `data`"):
        load_dataset(root)
    assert load_dataset(answers).labels.ids == ("a", "b")
    assert len(load_dataset(root, format="folders").labels) == 4
