"""Photos with several labels."""

import csv
import json
import shutil

import numpy as np
import pytest

from nin_keras.data import load_dataset
from nin_keras.data.layouts.classes.label_lists import labels_in
from nin_keras.errors import InputError
from nin_keras.imagenet import imagenet_labels

TAGS = ("glass", "metal", "old paper")


@pytest.mark.parametrize(
    "cells",
    [
        ["sheep dog", "dog", "cat"],
        ["tench, Tinca tinca", "goldfish, Carassius auratus", "hen"],
        ["maillot", "maillot, tank suit", *(f"kind {n}x, genus {n}y" for n in range(9))],
        ["golden retriever", "labrador retriever", "toy poodle", "toy terrier", "border collie"],
        ["[unknown]", "cat"],
        imagenet_labels().names,
        ["fresh apple", "rotten pear", "fresh pear"],
        [f"{a} {b}" for a in ("fresh", "rotten") for b in ("apple", "pear", "plum")],
        [f"{a} of {b}" for a in ("ace", "two", "king") for b in ("clubs", "hearts")],
        [f"{a} {b}" for a in ("Tomato", "Potato") for b in ("Early blight", "Late blight", "ok")],
        ["Pepper,_bell_spot", "Pepper,_bell_healthy", *(f"Tomato_{n}" for n in range(12))],
        ["apple", "green apple", "pear", "rotten pear"],
    ],
    ids=range(12),
)
def test_names_stay_whole(cells):
    assert labels_in(set(cells), None, "a.csv") == {cell: [cell] for cell in cells}


@pytest.mark.parametrize("mark", [",", ", ", ";", "|", " "])
def test_a_mark_parts_labels_that_recur(mark):
    lists = [["scab"], ["rust"], ["spot"], ["scab", "rust"], ["rust", "spot"], []]
    cells = {mark.join(each): each for each in lists}
    assert labels_in(cells, None, "a.csv") == cells
    assert labels_in(cells, False, "a.csv")[f"scab{mark}rust"] == [f"scab{mark}rust"]


def test_many_combinations_of_few_words_are_lists():
    lists = [
        [sky, "forest", *np.compress(shown, ["road", "water", "farm", "mine"])]
        for sky in ("clear", "haze")
        for shown in np.ndindex(2, 2, 2, 2)
    ]
    cells = {" ".join(each): each for each in lists}
    assert labels_in(cells, None, "a.csv") == cells


def test_only_the_marks_that_part_lists_do():
    lists = labels_in(["tench, Tinca; hen", "hen", "tench, Tinca", "sheep dog;hen"], None, "a.csv")
    assert sorted(set().union(*lists.values())) == ["hen", "sheep dog", "tench, Tinca"]
    assert labels_in(["a;b", "b,c", "a", "c"], None, "a.csv")["b,c"] == ["b", "c"]


@pytest.mark.parametrize(
    "cells",
    [
        ["apple, fresh", "apple, rotten", "pear, fresh", "pear, rotten"],
        ["sheep dog", "sheep", "dog"],
        ["rust scab", "scab spot", "rust spot"],
        ["sunny field", "sunny field pond", "sunny field track", "misty field", "misty field rock"],
        ["sunny field", "sunny field pond", "sunny field track", "misty field", "misty field pond"],
    ],
)
def test_what_may_be_either_is_refused(cells):
    with pytest.raises(InputError, match="`multi_label=false`"):
        labels_in(cells, None, "a.csv")
    assert len(labels_in(cells, True, "a.csv")[cells[0]]) == 2


@pytest.mark.parametrize("seed", range(3))
def test_every_way_to_write_the_labels_gives_one_fingerprint(tmp_path, write_photos, seed):
    random = np.random.default_rng(seed)
    truth = np.vstack([np.eye(3, dtype=int), random.integers(2, size=(8, 3)), [[0, 0, 0]]])
    rows = {
        f"{n:02}.png": random.permutation(np.compress(t, TAGS)).tolist()
        for n, t in enumerate(truth)
    }
    write_photos(tmp_path, *rows, "unlisted.png")
    tables = {
        f"{n}.csv": [("image", "tags"), *((name, write(tags)) for name, tags in rows.items())]
        for n, write in enumerate((";".join, ", ".join, "|".join, json.dumps, repr))
    }
    flags = [(name, *row) for name, row in zip(rows, truth[:, ::-1], strict=True)]
    tables["flags.csv"] = [("image", *TAGS[::-1]), *flags]
    for name, (header, *body) in tables.items():
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file).writerows([header, *(body[n] for n in random.permutation(len(body)))])
    lines = (json.dumps({"file_name": name, "labels": tags}) for name, tags in rows.items())
    (tmp_path / "lines.jsonl").write_text("\n".join(lines))

    assert (
        len({load_dataset(tmp_path / name).fingerprint for name in [*tables, "lines.jsonl"]}) == 1
    )
    whole = load_dataset(tmp_path / "0.csv", validation_fraction=None)
    assert (whole.labels.names, whole.validation.targets.tolist()) == (TAGS, truth.tolist())


def test_rows_of_a_test_split_that_nobody_labelled_are_not_examples_of_none(tree):
    cells = ["a;b,train", "a,train", ",train", "b,train", ",test", ",test"]
    text = "file,labels,split\n" + "".join(f"{n}.png,{cell}\n" for n, cell in enumerate(cells))
    root = tree({f"{n}.png": None for n in range(6)} | {"labels.csv": text})
    assert len(load_dataset(root, validation_fraction=None).validation) == 4


def test_one_photo_in_several_folders(tree):
    root = tree({"glass/1.png": None, "glass/2.png": None, "metal/3.png": None})
    shutil.copy(root / "glass/1.png", root / "metal/copy.png")
    dataset = load_dataset(root, validation_fraction=None, multi_label=True)
    assert dataset.validation.targets.tolist() == [[1, 1], [1, 0], [0, 1]]


@pytest.mark.slow
def test_coffee(reference_data):
    dataset = load_dataset(reference_data / "coffee")
    counts = np.concatenate([dataset.train.targets, dataset.validation.targets]).sum(axis=1)
    assert (len(dataset.validation), (counts > 1).sum(), (counts == 0).sum()) == (421, 315, 272)
