import csv
import shutil
from pathlib import Path

import pytest

from nin_keras import InputError
from nin_keras.data import load_dataset
from nin_keras.logs import collecting_warnings
from tests.trainers.auditing.test_audit import COLOURS, HOSTILE, contents, save, weights  # noqa: F401
from trainers import api
from trainers.labelling import looking


@pytest.fixture
def root(tmp_path):
    """A heap with twelve photos of each colour, whose names start with the colour's number."""
    for number, colour in enumerate(COLOURS.values()):
        for index in range(12):
            save(tmp_path / f"heap/{number}-{index}.png", colour, 100 * number + index)
    return tmp_path


@pytest.fixture
def suggest(root, weights):  # noqa: F811
    return lambda **options: api.suggest(
        root / "heap", weights=weights, **{"output_dir": root / "out"} | options
    )


def label_of(photo):
    return list(COLOURS)[int(Path(photo["path"]).name[0])]


def answer(path, photos, *answers):
    """Saves a table that has `answers` for the first photos, and the others' true labels."""
    rows = [(each["path"], "", "", kind) for each, kind in zip(photos, answers, strict=False)]
    rows += [(x["path"], label_of(x), x["split"], "confirmed") for x in photos[len(answers) :]]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "split", "nin_keras_answer"), *rows])
    return path


def test_rounds_ask_about_each_photo_once_and_keep_hard_ones_out_of_validation(root, suggest):
    before = contents(root / "heap")
    first = suggest(count=9)["photos"]
    assert {label_of(each) for each in first} == set(COLOURS)
    assert {(each["guess"], each["split"]) for each in first} == {(None, None)}
    data = answer(root / "1.csv", first)

    second = suggest(count=10, data=data)["photos"]
    assert [each["guess"] for each in second] == [[label_of(each)] for each in second]
    assert [each["split"] for each in second] == ["train"] * 8 + ["validation"] * 2
    more = answer(root / "2.csv", second, "skipped", "none of these")

    third = suggest(count=100, data=data, more_labels=more)
    assert "Only 17 different photos" in third["warnings"][-1]
    paths = [each["path"] for each in (*first, *second, *third["photos"])]
    assert sorted(paths) == sorted(map(str, before))
    then, now = (load_dataset(data, more_labels=each).validation for each in ([], [more]))
    names = [set(map(split.name, range(len(split)))) for split in (then, now)]
    assert names[1] == names[0] | {each["path"] for each in second[8:]}
    assert contents(root / "heap") == before
    assert HOSTILE not in Path(third["page"]).read_text("utf-8")


def test_no_copy_of_a_labelled_photo_is_suggested_and_only_one_of_another(root, suggest):
    red, green, _ = COLOURS.values()
    for name in ("train/red/0-0", "train/green/1-0", "val/red/0-1"):
        (root / "data" / name).parent.mkdir(parents=True)
        shutil.copy(root / f"heap/{Path(name).name}.png", root / f"data/{name}.png")
    save(root / "data/val/green/x.rf.1.png", green, 700)
    save(root / "heap/x.rf.2.png", green, 701)
    save(root / "heap/smaller/0-1.jpg", red, 1, 48)
    save(root / "heap/smaller/0-2.jpg", red, 2, 48)
    picks = suggest(count=100, data=root / "data")["photos"]
    expected = {f"{n}-{index}" for n in range(3) for index in range(12)} - {"0-0", "0-1", "1-0"}
    assert sorted(Path(each["path"]).stem for each in picks) == sorted(expected)


def test_train_and_evaluate_read_the_tables_and_the_config_repeats_them(root, command):
    photos = [{"path": str(path), "split": None} for path in sorted(root.glob("heap/*"))]
    data = f"--data={answer(root / '1.csv', photos[::2])}"
    more = f"--more_labels={answer(root / 'labels (1).csv', photos[1::2])}"
    tiny = ["--arch=nin_small", "--width=0.1", "--max_steps=1", "--batch_size=4", "--export=false"]
    run = command("train", data, more, *tiny, f"--output_dir={root / 'run'}", "--json").json
    assert (run["data"]["train_images"], run["data"]["validation_images"]) == (33, 3)
    assert command("train", f"--config={root / 'run/config.yaml'}", "--json").json == run
    scores = command("evaluate", data, more, f"--model={root / 'run'}", "--json").json
    assert (scores["images"], scores["skipped_images"]) == (3, 33)


def test_mistakes_are_refused_and_no_file_is_replaced(root, suggest):
    with pytest.raises(InputError, match="`more_labels` needs `data`"):
        suggest(more_labels=root / "1.csv")
    with pytest.raises(InputError, match="into the data"):
        suggest(data=root)
    photos = [{"path": str(path), "split": None} for path in root.glob("heap/*")]
    with pytest.raises(InputError, match="Every photo"):
        suggest(data=answer(root / "1.csv", photos))
    (root / "suggest.html").write_text("mine")
    with pytest.raises(InputError, match="so it is kept"):
        suggest(output_dir=root)


def test_the_default_networks_are_those_that_can_be_had_and_suit_the_count(monkeypatch):
    missing = set()

    def pretrained(arch):
        if arch in missing:
            raise InputError("Could not download it.")
        return arch

    monkeypatch.setattr(looking.Extractor, "pretrained", pretrained)
    assert looking.Network().extractors(10_000) == ["dinov2", "mobilenet_v4"]
    assert looking.Network().extractors(10_001) == ["mobilenet_v4"]
    missing.add("dinov2")
    with collecting_warnings() as warnings:
        assert looking.Network().extractors(10) == ["mobilenet_v4"]
    assert warnings.messages == ["Going on without dinov2. Could not download it."]
    missing.add("mobilenet_v4")
    with pytest.raises(InputError, match="Or give `weights`"):
        looking.Network().extractors(10)
