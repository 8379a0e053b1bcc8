import json
import logging
import shutil

import numpy as np
import pytest

from nin_keras.data import load_dataset
from nin_keras.errors import InputError

KINDS = ("birch", "hazel", "rowan")


def save(path, rows, delimiter=",", encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".jsonl":
        lines = [json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:]]
    else:
        lines = [delimiter.join(map(str, row)) for row in rows]
    path.write_bytes("".join(f"{line}\r\n" for line in lines).encode(encoding))


def one_hot(kinds, kind):
    return [int(kind == other) for other in kinds]


# Each takes a split's name, its photos' classes by name and all the classes. It gives the folder
# for the photos, and a table's name, header and rows. Tables of the same name are joined.
LAYOUTS = {
    "Hugging Face": lambda split, photos, kinds: (
        split, f"{split}/metadata.csv", ["file_name", "label"], photos.items()
    ),
    "JSON lines": lambda split, photos, kinds: (
        f"pets/{split}", f"pets/{split}/metadata.jsonl", ["art", "objects", "bild"],
        [(kind, {"bbox": [[1]]}, name) for name, kind in photos.items()],
    ),
    "Roboflow": lambda split, photos, kinds: (
        split, f"{split}/_classes.csv", ["filename", *(f" {kind}" for kind in kinds), "Unlabeled"],
        [(name, *one_hot(kinds, kind), 0) for name, kind in photos.items()],
    ),
    "bare ids": lambda split, photos, kinds: (
        f"{split}_images", f"{split}.csv", ["Kennung", "Notiz", "Art", "Länge"],
        [(name[:-4], f"about {name[:-4]}", kind, 0.5 + len(kind)) for name, kind in photos.items()],
    ),
    "one table": lambda split, photos, kinds: (
        f"{split}/images", "meta/labels.tsv", ["id", "species"],
        [(f"{split}/images/{name[:-4]}", kind) for name, kind in photos.items()],
    ),
    "a column of splits": lambda split, photos, kinds: (
        f"images/{split[1]}", "all.csv", ["phase", "where", "what"],
        [(split, f"C:\\me\\{split[1]}\\{name}", kind) for name, kind in photos.items()],
    ),
    "tables beside one folder": lambda split, photos, kinds: (
        f"images/{split[1]}", f"{split}_labels.csv", ["image", "label"],
        [(f"{split[1]}/{name}", kind) for name, kind in photos.items()],
    ),
    "other names for the splits": lambda split, photos, kinds: (
        f"pets_{split}", f"pets_{split}/list.csv", ["path", "label"], photos.items()
    ),
}  # fmt: skip


def rewrite(source, root, layout, random):
    """Writes the class folders of `source` in a layout, as some spreadsheet would save it."""
    kinds, tables = sorted(p.name for p in (source / "train").iterdir()), {}
    for split in (path.name for path in source.iterdir() if path.is_dir()):
        files = sorted((source / split).glob("*/*"))
        photos = {file.name: file.parent.name for file in files}
        folder, table, header, rows = LAYOUTS[layout](split, photos, kinds)
        (root / folder).mkdir(parents=True)
        for file in files:
            shutil.copyfile(file, root / folder / file.name)
        tables.setdefault(table, [header]).extend(rows)
    for name, (header, *rows) in tables.items():
        rows = [rows[index] for index in random.permutation(len(rows))]
        saving = random.choice(list(",;\t")), random.choice(["utf-8", "utf-8-sig", "utf-16"])
        save(root / name, [header, *rows], *saving)
    return root


@pytest.mark.parametrize("splits", [["train", "val"], ["train"]], ids="+".join)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_is_the_same_data_as_class_folders(tmp_path, write_photos, layout, splits):
    random = np.random.default_rng([len(splits), *layout.encode()])
    # The splits share their file names, as Kaggle's do.
    names = [
        f"{s}/{KINDS[k % 3]}/{n}.png" for s in splits for n, k in enumerate(random.permutation(9))
    ]
    source = write_photos(tmp_path / "classes", *names)

    dataset = load_dataset(rewrite(source, tmp_path / "flat", layout, random))

    assert (dataset.fingerprint, dataset.left_out) == (load_dataset(source).fingerprint, ())


@pytest.mark.slow
def test_flowers_in_every_layout(tmp_path, reference_data):
    source, flowers = tmp_path / "classes", reference_data / "flowers"
    for photo in sorted(flowers.glob("*/*/*.jpg"))[::10]:
        (link := source / photo.relative_to(flowers)).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(photo)
    fingerprint, random = load_dataset(source).fingerprint, np.random.default_rng(0)

    for layout in LAYOUTS:
        dataset = load_dataset(rewrite(source, tmp_path / layout, layout, random))
        assert dataset.fingerprint == fingerprint, layout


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


def test_class_folders_beside_a_table_stay_class_folders(tmp_path, write_photos, caplog):
    caplog.set_level(logging.INFO)
    names = [f"{kind}/{n}.png" for kind in KINDS for n in range(2)]
    fingerprint = load_dataset(write_photos(tmp_path, *names)).fingerprint
    save(tmp_path / "labels.csv", [("path", "label"), *((name, name[-5]) for name in names)])

    assert load_dataset(tmp_path).fingerprint == fingerprint
    assert "'labels.csv' is used only with `label_column`" in caplog.text
    assert load_dataset(tmp_path, label_column="Label").labels.ids == ("0", "1")


def test_folders_that_may_be_no_classes_are_warned_of(tmp_path, write_photos, caplog):
    write_photos(tmp_path, "skin_images_part_1/1.png", "skin_images_part_2/2.png")
    save(tmp_path / "meta.csv", [("image_id", "dx"), (1, "a"), (2, "b")])
    (tmp_path / "1.txt").write_text("0 0.5 0.5 0.2 0.2")
    caplog.set_level(logging.WARNING)

    load_dataset(tmp_path)

    assert "'meta.csv' is used only with `label_column`" in caplog.text
    assert "1.txt holds boxes" in caplog.text
    assert load_dataset(tmp_path, label_column="dx").labels.ids == ("a", "b")


def test_tables_do_not_disturb_class_folders_beside_a_flat_test_split(tmp_path, write_photos):
    write_photos(tmp_path, "train/a/1.png", "train/b/1.png", "test/1.png")
    fingerprint = load_dataset(tmp_path).fingerprint
    for name in "xy":
        save(tmp_path / f"{name}.csv", [("path", "label"), ("train/a/1.png", name)])
    assert load_dataset(tmp_path).fingerprint == fingerprint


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
    assert load_dataset(flat).labels.ids == ("daisy", "daisy,outdoor")
    assert "looks multi-label" in caplog.text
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
        ({"a.csv": "id,label\n0,a", "b.csv": "id,label\n0,b"}, "'a' in .*a.csv and 'b' in .*b.csv"),
        ({"train.csv": "id,a,b\n0,1.0E+00,0\n1,#N/A,1"}, "line 3, has '#N/A' in its column 'a'"),
        ({"test.csv": "id,label\n0,a"}, "train holds images, but none in a class folder or"),
        ({"train.csv": "path,label\nx.png,a"}, "None of the listed images exists"),
        ({"train.csv": "file,class,xmin\n0.png,a,1\n0.png,b,2"}, "trainers.detector"),
    ],
    ids=range(11),
)
def test_a_table_that_cannot_be_used_is_named(flat, files, message):
    for name, text in files.items():
        (flat / name).write_text(text, "cp1252")
    with pytest.raises(InputError, match=message):
        load_dataset(flat)
