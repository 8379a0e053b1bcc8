"""Which of the tables in a folder give the labels and the splits."""

import json
import logging

import numpy as np
import pytest

from nin_keras.data import load_dataset
from nin_keras.errors import InputError
from tests.nin_keras.data.layouts.classes.sheets import KINDS, save


@pytest.fixture
def flat(tmp_path, write_photos):
    return write_photos(tmp_path, *(f"{s}/{n}.png" for s in ("train", "test") for n in range(6)))


def labelled(split):
    return {f"{split}/{n}.png": KINDS[n % 3] for n in range(6)}


ROWS = [(n, KINDS[n % 3]) for n in range(6)]


@pytest.mark.parametrize("given", ["", "labels.csv"])
def test_kaggles_test_photos_have_no_labels(flat, contents, given):
    save(flat / "labels.csv", [("id", "species"), *ROWS])
    save(flat / "sample_submission.csv", [("id", "species"), *((n, "birch") for n in range(6))])
    save(flat / "test.csv", [("id", "camera"), *((n, "Leica") for n in range(6))])

    dataset = load_dataset(flat / given)

    train, validation = contents(dataset, flat)
    assert (train | validation, len(validation)) == (labelled("train"), 3)


def test_splits_that_unpacking_nested(tmp_path, write_photos, contents):
    write_photos(tmp_path, *labelled("train/train"), *labelled("test/test"))
    save(tmp_path / "train.csv", [("id", "species"), *ROWS])
    train, validation = contents(load_dataset(tmp_path), tmp_path)
    assert train | validation == labelled("train/train")


def test_predictions_are_labels_only_on_request(tmp_path, write_photos, caplog):
    write_photos(tmp_path, "train/a/1.png", "train/b/1.png", "test/1.png")
    fingerprint = load_dataset(tmp_path).fingerprint
    save(tmp_path / "answers.csv", [("path", "label", "score"), ("test/1.png", "a", 0.9)])

    assert load_dataset(tmp_path).fingerprint == fingerprint
    assert "answers.csv has scores" in caplog.text
    assert load_dataset(tmp_path, label_column="label").has_own_splits


def test_a_missing_photo_is_not_taken_from_the_other_split(flat):
    save(flat / "train.csv", [("Kennung", "Art"), *ROWS])
    (flat / "train/0.png").unlink()
    with pytest.raises(InputError, match="1 of the 6 images"):
        load_dataset(flat)


def test_photos_that_no_row_names_are_reported(flat):
    save(flat / "train.csv", [("id", "species"), *ROWS[1:]])
    assert sorted(map(str, load_dataset(flat).left_out)) == [
        f"{flat}/test: none of its photos (6) has a label",
        f"{flat}/train/0.png: it has no label",
    ]


def test_a_table_for_only_the_test_split(tmp_path, write_photos, contents):
    train, test = {"Train/007/1.png": "007", "Train/012/1.png": "012"}, {"Test/0001.png": "007"}
    write_photos(tmp_path, *train, *test)
    save(tmp_path / "Test.csv", [("Bild", "Klasse"), (1, 7)])  # a spreadsheet drops the zeros
    assert contents(load_dataset(tmp_path), tmp_path) == (train, test)


def test_tables_cut_from_a_whole_one_keep_their_splits(tmp_path, write_photos, contents):
    write_photos(tmp_path, *labelled("images"))
    for name, rows in (("all", ROWS), ("train", ROWS[:3]), ("val", ROWS[3:])):
        save(tmp_path / f"{name}.csv", [("id", "label"), *rows])
    train, validation = contents(load_dataset(tmp_path), tmp_path)
    assert ([*train], [*validation]) == ([*labelled("images")][:3], [*labelled("images")][3:])


@pytest.mark.parametrize(
    ("name", "header", "cell"),
    [
        ("labels.csv", "label", lambda name: name[:-6].upper()),
        ("labels.csv", "label", lambda name: KINDS.index(name[:-6])),
        ("birch/more/notes.csv", "camera", lambda name: name[-5]),
    ],
)
def test_class_folders_beside_a_table_stay_class_folders(
    tmp_path, write_photos, caplog, name, header, cell
):
    caplog.set_level(logging.INFO)
    names = [f"{kind}/{n}.png" for kind in KINDS for n in range(2)]
    fingerprint = load_dataset(write_photos(tmp_path, *names)).fingerprint
    save(tmp_path / name, [("path", header), *((name, cell(name)) for name in names)])

    assert load_dataset(tmp_path).fingerprint == fingerprint
    assert name in caplog.text


@pytest.mark.parametrize(("header", "values"), [("Art", KINDS), ("camera", "xyz")])
def test_several_columns_that_repeat_or_describe_class_folders(tree, header, values):
    root = tree({f"{KINDS[n % 3]}/{n}.png": None for n in range(9)})
    other = "Ort" if values is KINDS else "author"
    rows = [(f"{n}.png", values[n % 3], "pq"[n % 2]) for n in range(9)]
    save(root / "meta.csv", [("file", header, other), *rows])
    assert load_dataset(root).labels.ids == KINDS


def test_logs_and_lists_of_classes_are_no_labels_of_numbered_photos(tmp_path, write_photos):
    write_photos(tmp_path, *(f"{KINDS[n // 3]}/{n}.png" for n in range(9)))
    fingerprint = load_dataset(tmp_path).fingerprint
    save(tmp_path / "labels.csv", [("id", "label"), *enumerate(KINDS)])
    save(tmp_path / "eval_log.csv", [("epoch", "loss"), *((n, 0.5) for n in range(20))])
    dataset = load_dataset(tmp_path)
    assert (dataset.fingerprint, dataset.left_out) == (fingerprint, ())


@pytest.mark.parametrize("cell", ["", " 7"])
def test_lists_beside_class_folders_give_the_splits(tmp_path, write_photos, contents, cell):
    splits = [{f"{kind}/{n}.png": kind for kind in KINDS} for n in range(2)]
    write_photos(tmp_path, *splits[0], *splits[1])
    for name, photos in zip(("train.txt", "val.txt"), splits, strict=True):
        rows = (f"{photo}{cell and cell + str(KINDS.index(photos[photo]))}" for photo in photos)
        (tmp_path / name).write_text("\n".join(rows))
    assert list(contents(load_dataset(tmp_path), tmp_path)) == splits


@pytest.mark.parametrize("has_labels_table", [False, True])
def test_a_table_of_only_the_splits(tmp_path, write_photos, contents, has_labels_table):
    mark = "-" if has_labels_table else "/"
    splits = [{f"{kind}{mark}{n}.png": kind for kind in KINDS} for n in range(2)]
    write_photos(tmp_path, *splits[0], *splits[1])
    rows = [(photo, ("train", "val")[n]) for n in range(2) for photo in splits[n]]
    save(tmp_path / "splits.csv", [("file", "split"), *rows])
    if has_labels_table:
        save(tmp_path / "labels.csv", [("file", "label"), *(splits[0] | splits[1]).items()])
    dataset = load_dataset(tmp_path)
    assert (list(contents(dataset, tmp_path)), dataset.has_own_splits) == (splits, True)


def test_bare_tables_beside_class_folders_give_the_splits(tmp_path, write_photos, contents):
    splits = [{f"{kind}/{n}.png": kind for kind in KINDS} for n in range(2)]
    write_photos(tmp_path, *splits[0], *splits[1])
    for name, photos in zip(("train.csv", "val.csv"), splits, strict=True):
        (tmp_path / name).write_text("\n".join(photos))
    dataset = load_dataset(tmp_path)
    assert (list(contents(dataset, tmp_path)), dataset.has_own_splits) == (splits, True)


def test_label_studios_csv_beside_the_photos_as_they_were_uploaded(tree):
    cells = ["a", "b", '"{""choices"": [""a"", ""b""]}"']
    rows = [f"{n},{cells[n]},/data/upload/3/0a1b2c3{n}-IMG_{n}.png,1.5" for n in range(3)]
    text = "\n".join(["annotation_id,choice,image,lead_time", *rows])
    root = tree({f"IMG ({n}).png": None for n in range(3)} | {"project-3.csv": text})
    targets = load_dataset(root, validation_fraction=None).validation.targets
    assert targets.tolist() == [[1, 0], [0, 1], [1, 1]]


def test_folders_that_only_divide_the_photos_yield_to_a_table(tmp_path, write_photos):
    write_photos(tmp_path, "skin_images_part_1/1.png", "skin_images_part_2/2.png")
    save(tmp_path / "meta.csv", [("image_id", "diagnosis"), (1, "a"), (2, "b")])
    assert load_dataset(tmp_path).labels.ids == ("a", "b")


def test_tables_that_contradict_class_folders_are_passed_over_on_request(tmp_path, write_photos):
    write_photos(tmp_path, "train/a/1.png", "train/b/1.png", "test/1.png")
    fingerprint = load_dataset(tmp_path).fingerprint
    for name in "xy":
        save(tmp_path / f"{name}.csv", [("path", "label"), ("train/a/1.png", name)])
    with pytest.raises(InputError, match="`format=folders`"):
        load_dataset(tmp_path)
    assert load_dataset(tmp_path, format="folders").fingerprint == fingerprint


@pytest.mark.parametrize(
    ("header", "choice", "classes"),
    [
        (True, "Art", KINDS),
        (True, "ort", ("Bern", "Linz")),
        (True, "day,night", ("day", "night")),
        (True, "day", ("0", "1")),
        (False, "3", ("Bern", "Linz")),
    ],
)
def test_a_flag_chooses_between_columns(flat, header, choice, classes):
    rows = [(f"{n}.png", kind, ("Bern", "Linz")[n // 3], n % 2, 1 - n % 2) for n, kind in ROWS]
    save(flat / "train/list.csv", [("Bild", "Art", "Ort", "day", "night")] * header + rows)
    choices = "'Art', 'Ort', 'day,night'.*`label_column=Art`" if header else "'2', '3'"

    with pytest.raises(InputError, match=choices):
        load_dataset(flat)
    with pytest.raises(InputError, match="no single column called 'colour'"):
        load_dataset(flat, label_column="colour")
    assert load_dataset(flat, label_column=choice).labels.ids == classes


def test_a_sorted_table_is_judged_by_all_its_rows(flat, monkeypatch):
    monkeypatch.setattr("nin_keras.data.layouts.spreadsheets.OPENING_ROWS", 4)
    rows = [(n, KINDS[n // 3], "ab"[n % 2]) for n in range(6)]
    save(flat / "train.csv", [("id", "species", "camera"), *rows])
    with pytest.raises(InputError, match="'species', 'camera'"):
        load_dataset(flat)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("train.csv", [("id", "daisy", "outdoor"), (0, 1, 1), (1, 1, 0), (2, 0, 0)]),
        ("train.jsonl", [("id", "tags"), (0, ["daisy", "outdoor"]), (1, ["daisy"]), (2, None)]),
    ],
)
def test_several_labels_and_none(flat, caplog, name, rows):
    save(flat / name, rows)
    several = load_dataset(flat, validation_fraction=None)
    assert several.validation.targets.tolist() == [[1, 1], [1, 0], [0, 0]]
    assert load_dataset(flat, multi_label=False).labels.ids == ("daisy", "daisy,outdoor")
    assert "'2' has no label" in caplog.text


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train.jsonl": '{"id": 0, "label": "a"}\n{"id": 1'}, "line 2, is not a JSON object"),
        ({"train.jsonl": "[" * 100_000}, "nested too deeply"),
        ({"train.jsonl": " " * 1_000_001}, "limit of 1,000,000 characters"),
        ({"train.jsonl": json.dumps(dict.fromkeys(range(1001)))}, "limit of 1,000 keys"),
        ({"train.csv": "id,label\n0,Käse"}, "CSV UTF-8"),
        ({"train.csv": "id,label\n0,a", "val.csv": 'id,label\n1,"a'}, "val.csv, line 2"),
        (
            {"a.csv": "id,label\n0,a", "b.csv": "id,label\n0,b"},
            "'a' in .*a.csv.* and 'b' in .*b.csv",
        ),
        ({"train.csv": "id,a,b\n0,1.0E+00,0\n1,#N/A,1"}, "line 3, has '#N/A' in its column 'a'"),
        ({"test.csv": "id,label\n0,a"}, "train holds images, but none in a class folder or"),
        ({"train.csv": "path,label\nx.png,a"}, "None of the listed images exists"),
        ({"train.csv": "0.png,a,1,1,5,5\n0.png,b,2,2,6,6"}, "trainers.detector"),
    ],
    ids=range(11),
)
def test_a_table_that_cannot_be_used_is_named(flat, files, message):
    for name, text in files.items():
        (flat / name).write_text(text, "cp1252")
    with pytest.raises(InputError, match=message):
        load_dataset(flat)


SPARE_COLUMNS = {
    "id": lambda random: random.integers(10**9),
    "width": lambda random: 32,
    "weight": lambda random: random.random(),
    "camera": lambda random: random.choice(["Leica", "Canon"]),
    "is_blurred": lambda random: random.integers(2),
    "fold": lambda random: random.integers(3),
}
SPLIT_COLUMNS = {
    "split": ("train", "val"),
    "stage": ("Training", "Validation"),
    "is_valid": (False, True),
    "is_train": (1, 0),
    "isTest": ("no", "yes"),
}


def test_random_tables_give_the_truth_or_a_refusal(tmp_path, write_photos, contents, strew):
    random, read = np.random.default_rng(0), 0
    write_photos(tmp_path, *(f"images/{n}.png" for n in range(12)))
    strew(tmp_path, random)
    for _ in range(30):
        label = str(random.choice(["label", "Class", "species", "Art"]))
        split = str(random.choice(list(SPLIT_COLUMNS)))
        path = str(random.choice(["{}", "{}.png", "images/{}.png", "C:\\me\\images\\{}.PNG"]))
        kinds = [KINDS[k % 3] for _ in "tv" for k in random.permutation(6)]
        table = {"file": [path.format(n) for n in range(12)], label: kinds}
        table[split] = [SPLIT_COLUMNS[split][n // 6] for n in range(12)]
        for name in random.choice(list(SPARE_COLUMNS), random.integers(4)):
            table[name] = [SPARE_COLUMNS[name](random) for _ in range(12)]
        header = random.permutation(list(table))
        save(tmp_path / "all.csv", [header, *zip(*map(table.get, header), strict=True)])
        try:
            dataset = load_dataset(tmp_path)
            read += 1
        except InputError as error:
            assert "`label_column=" in str(error)  # noqa: PT017
            dataset = load_dataset(tmp_path, label_column=label)
        truth = [{f"images/{n}.png": kinds[n] for n in range(at, at + 6)} for at in (0, 6)]
        assert list(contents(dataset, tmp_path)) == truth
    assert read > 15


@pytest.mark.parametrize("has_folders", [False, True])
def test_a_feature_of_the_test_photos_is_no_label(tmp_path, write_photos, contents, has_folders):
    train = {f"train/{f'{n % 2}/' * has_folders}{n}.png": str(n % 2) for n in range(6)}
    write_photos(tmp_path, *train, "test/a.png", "test/b.png")
    save(tmp_path / "test.csv", [("id", "camera"), ("a", 0), ("b", 1)])
    if not has_folders:
        rows = [(n, n // 3, n % 2) for n in range(6)]
        save(tmp_path / "train.csv", [("id", "camera", "label"), *rows])
    trained, scored = contents(load_dataset(tmp_path), tmp_path)
    assert trained | scored == train
