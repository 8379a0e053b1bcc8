import csv
import hashlib
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nin_keras import NIN, InputError
from trainers import api
from trainers.auditing import labels
from trainers.auditing.folder import AuditFolder

HOSTILE = "=1+1 <img src=x onerror=alert(1)>"
COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), HOSTILE: (40, 40, 200)}


def save(path, colour, seed, side=64):
    coarse = np.random.default_rng(seed).integers(-40, 40, (6, 6, 1)) + colour
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(coarse.clip(0, 255).astype(np.uint8)).resize((side, side)).save(path)
    return str(path)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """Random features tell colours apart."""
    path = tmp_path_factory.mktemp("weights") / "small.weights.h5"
    model = NIN(variant="small", input_shape=(16, 16, 3), classes=4, batch_norm=False)
    random = np.random.default_rng(0)
    model.set_weights([random.normal(0, 0.1, w.shape) * (w.ndim > 1) for w in model.get_weights()])
    model.save_weights(path)
    return path


@pytest.fixture(scope="module")
def planted(tmp_path_factory, weights):
    root = tmp_path_factory.mktemp("audit") / "photos"
    for number, (name, colour) in enumerate(COLOURS.items()):
        for index in range(16):
            split = "train" if index < 12 else "val"
            save(root / split / name / f"{index}.png", colour, 100 * number + index)
    red, green, blue = COLOURS.values()
    paths = {
        "wrong": save(root / "val/green/wrong.png", blue, 900),
        "repeated": [save(root / f"train/red/wrong{n}.png", green, 901, 40 + n) for n in range(20)],
        "conflict": [str(root / "train/red/0.png"), save(root / "val/green/0.jpg", red, 0, 48)],
        "leak": [str(root / "train/green/1.png"), save(root / "val/green/1.jpg", green, 101, 96)],
        "tiny": save(root / "train/rare/0.png", red, 902),
    }
    (root / "train/red/broken.jpg").write_bytes(b"no photo")
    before = contents(root)
    audit = api.audit(root, weights=weights, output_dir=root.parent / "out")
    assert contents(root) == before
    return audit, paths


def test_wrong_labels_of_both_splits_are_suspects_and_copies_do_not_vouch_for_them(planted):
    audit, paths = planted
    expected = {paths["wrong"]: ("green", HOSTILE), paths["conflict"][1]: ("green", "red")}
    expected |= dict.fromkeys(paths["repeated"], ("red", "green"))
    assert {s["path"]: (s["label"], s["suggested"]) for s in audit["suspects"]} == expected
    scores = [suspect["score"] for suspect in audit["suspects"]]
    assert scores == sorted(scores, reverse=True)
    assert (audit["images"], audit["estimated_wrong_labels"]) == (72, 3)


def test_copies_are_grouped_and_told_apart(planted):
    audit, paths = planted
    assert (audit["conflicts"], audit["leaks"]) == ([paths["conflict"]], [paths["leak"]])
    expected = [paths[kind] for kind in ("repeated", "conflict", "leak")]
    assert sorted(map(sorted, audit["duplicates"])) == sorted(map(sorted, expected))


def test_what_was_not_judged_is_said(planted):
    audit, _ = planted
    assert any("only for copies: 'rare'" in warning for warning in audit["warnings"])
    assert ["broken.jpg" in line for line in audit["left_out"]] == [True]


def test_the_table_has_every_finding_and_no_formula(planted):
    audit, paths = planted
    with Path(audit["table"]).open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    for kind in ("suspect", "outlier"):
        listed = [row["path"] for row in rows if row["finding"] == kind]
        assert listed == [each["path"] for each in audit[f"{kind}s"]] != []
    leak = [(row["path"], row["split"]) for row in rows if row["finding"] == "leak"]
    assert leak == list(zip(paths["leak"], ["train", "validation"], strict=True))
    assert sum(bool(row["group"]) for row in rows) == 24
    assert f"'{HOSTILE}" in [row["suggested"] for row in rows]


def test_the_page_shows_names_as_text_and_only_its_own_pictures(planted):
    audit, paths = planted
    parser, texts, sources = HTMLParser(), [], []
    parser.handle_data = texts.append
    parser.handle_starttag = lambda _, attrs: sources.extend(v for k, v in attrs if k == "src")
    parser.feed(Path(audit["page"]).read_text(encoding="utf-8"))
    assert {HOSTILE, paths["wrong"], *paths["conflict"], *paths["leak"]} <= set(texts)
    assert {source[:11] for source in sources} == {"data:image/"}
    assert any("broken.jpg" in text for text in texts)
    # Or a run of blank frames would crowd out every other suspect.
    assert "with 19 copies" in texts
    page = Path(audit["page"]).read_text(encoding="utf-8")
    assert page.count('class="zoom"') == len(sources)
    conflict = page.split('id="conflicts"')[1].split("</section>")[0].split("<figure")[1:]
    assert ["looks like" in figure for figure in conflict] == [False, True]
    findings = page[page.index('id="suspects"') :]
    assert sum(path in findings for path in paths["repeated"]) == 4


def test_the_command_audits_one_class_again_in_its_default_folder(
    command, weights, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for index in range(6):
        save(tmp_path / f"photos/red/{index}.png", COLOURS["red"], index)
    audit = command("audit", "--data=photos", f"--weights={weights}", "--json").json
    assert (audit["suspects"], audit["page"]) == ([], "runs/photos-audit/audit.html")
    assert "without a second class" in audit["warnings"][0]
    for index in range(1, 6):
        shutil.copy("photos/red/0.png", f"photos/red/{index}.png")
    assert (
        "Groups of copies:      1"
        in command("audit", "--data=photos", f"--weights={weights}").stdout
    )
    assert Path(audit["table"]).read_text().count('"duplicate"') == 6


def test_too_many_photos_and_a_network_without_weights_are_refused(weights, tmp_path, monkeypatch):
    monkeypatch.setattr("trainers.auditing.audit.MOST_PHOTOS", 100)
    with pytest.raises(InputError, match="up to 100 photos"):
        api.audit("sample", weights=weights, output_dir=tmp_path)
    with pytest.raises(InputError, match="no ImageNet weights"):
        api.audit("sample", arch="nin", output_dir=tmp_path)


@pytest.mark.parametrize(
    "output", ["photos", "photos/new/deep", "to_photos/new", "photos/away/new"]
)
def test_the_folder_is_never_inside_the_data(tmp_path, output):
    for name in ("photos", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "to_photos").symlink_to(tmp_path / "photos")
    (tmp_path / "photos/away").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="into the data"):
        api.audit(tmp_path / "photos", output_dir=tmp_path / output)
    AuditFolder(tmp_path / "photos/../beside", str(tmp_path / "photos"))


@pytest.mark.parametrize(
    ("kept", "changed"),
    [([], "audit.csv"), ([], "audit.html"), (["page", "table"], "audit.csv")],
    ids=["own table", "own page", "notes in the table"],
)
def test_no_file_of_the_users_is_replaced(planted, tmp_path, kept, changed):
    for key in kept:
        shutil.copy(planted[0][key], tmp_path)
    begun = AuditFolder(tmp_path, "sample")
    with (tmp_path / changed).open("a") as file:
        file.write("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{changed} was edited"):
        api.audit("sample", output_dir=tmp_path)
    with pytest.raises(InputError, match=f"{changed} was edited"):
        begun.write(["path"], [], str.encode)
    assert contents(tmp_path) == before


def test_an_audits_table_is_not_replaced_when_it_is_the_data(planted):
    table = Path(planted[0]["table"])
    with pytest.raises(InputError, match="into the data"):
        api.audit(table, output_dir=table.parent)


def test_roboflows_copies_and_those_that_training_leaves_out_are_found(weights, tmp_path):
    red, green, _ = COLOURS.values()
    for index in range(24):
        name = ("red", "green")[index % 2]
        save(
            tmp_path / f"photos/{'train' if index < 20 else 'val'}/{name}/{index}.png",
            COLOURS[name],
            index,
        )
    # Only their names say that these are one photo.
    wrong = [save(tmp_path / f"photos/train/red/x.rf.{n:02}.png", green, 50 + n) for n in range(20)]
    leak = [save(tmp_path / f"photos/{split}/red/twin.png", red, 99) for split in ("train", "val")]
    audit = api.audit(tmp_path / "photos", weights=weights, output_dir=tmp_path / "out")
    assert [each["path"] for each in audit["suspects"]] == wrong
    assert (audit["duplicates"], audit["leaks"], audit["left_out"]) == ([wrong, leak], [leak], [])


def test_of_a_photo_under_two_labels_only_the_wrong_one_is_a_suspect():
    random, targets = np.random.default_rng(0), np.arange(40) % 2
    features = random.normal(size=(40, 100)) + np.outer(targets, np.ones(100))
    # Each of the first ten is there again, under the other label.
    groups = np.arange(50) % 40
    found = labels.suspects(features[groups], np.r_[targets, 1 - targets[:10]], groups, seed=0)
    assert [each.subject for each in found.suspects] == list(range(40, 50))


@pytest.mark.parametrize("wrong", [0, 15, 60])
@pytest.mark.parametrize("classes", [3, 6])
def test_the_estimate_counts_wrong_labels_and_not_hard_photos(classes, wrong):
    random, truth = np.random.default_rng(wrong), np.arange(600) % classes
    features = random.normal(size=(600, 12)) + 2.8 * np.eye(12)[truth]
    targets = truth.copy()
    targets[:wrong] = (truth[:wrong] + random.integers(1, classes, wrong)) % classes
    verdict = labels.suspects(features, targets, np.arange(600), seed=0)
    assert len(verdict.suspects) > wrong + 12
    assert verdict.wrong == pytest.approx(wrong, abs=7, rel=0.2)


def test_a_table_corrects_the_data_and_what_a_person_checked_is_not_suspected_again(
    planted, weights, tmp_path
):
    _, paths = planted
    rows = [
        (paths["wrong"], "green", "", "confirmed"),
        (paths["conflict"][1], "red", "", "confirmed"),
    ]
    with (table := tmp_path / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "split", "nin_keras_answer"), *rows])
    root = Path(paths["wrong"]).parents[2]
    audit = api.audit(root, more_labels=table, weights=weights, output_dir=tmp_path / "out")
    assert {each["path"] for each in audit["suspects"]} == set(paths["repeated"])
    assert (audit["conflicts"], audit["estimated_wrong_labels"]) == ([], 1)


@pytest.mark.parametrize("seed", range(3))
def test_a_stray_is_the_furthest_outlier_and_alike_photos_have_none(seed):
    random, targets = np.random.default_rng(seed), np.arange(90) % 3
    centres = random.random((4, 50)) ** 4
    assert labels.outliers(centres[targets], targets) == []
    features = centres[targets] + 0.2 * random.random((90, 50))
    features[7] = centres[3]
    assert max(labels.outliers(features, targets), key=lambda each: each.score).subject == 7


def table_of(audit, finding):
    with Path(audit["table"]).open(newline="", encoding="utf-8-sig") as file:
        return [row for row in csv.DictReader(file) if row["finding"] == finding]


def save_patches(path, colours, seed):
    """Each colour is a patch in a row of three, on a grey that differs from photo to photo."""
    save(path, (128, 128, 128), seed, side=96)
    with Image.open(path) as photo:
        pixels = np.array(photo)
    for place, colour in enumerate(colours):
        if colour:
            pixels[8:88, 32 * place : 32 * place + 32] += np.subtract(colour, 128).astype(np.uint8)
    Image.fromarray(pixels).save(path)
    return str(path)


def test_boxes_need_no_flag_and_their_wrong_classes_and_leaks_are_found(weights, tmp_path):
    root, names, colours = tmp_path / "photos", list(COLOURS), list(COLOURS.values())
    for index in range(20):
        split = "train" if index < 16 else "val"
        classes = [] if index == 0 else [(index + place) % 3 for place in range(3)]
        save_patches(root / f"images/{split}/{index}.png", [colours[c] for c in classes], index)
        if index == 7:
            classes[1] = 0
        (root / "labels" / split).mkdir(parents=True, exist_ok=True)
        rows = (f"{c} {(place + 0.5) / 3} 0.5 {1 / 3} {5 / 6}\n" for place, c in enumerate(classes))
        (root / f"labels/{split}/{index}.txt").write_text("".join(rows))
    for name in ("images/train/3.png", "labels/train/3.txt"):
        shutil.copy(root / name, root / name.replace("train/3", "val/copy"))
    (root / "data.yaml").write_text(f"train: images/train\nval: images/val\nnames: {names}\n")

    audit = api.audit(root, weights=weights, output_dir=tmp_path / "out")

    [suspect] = audit["suspects"]
    assert (suspect["path"], suspect["label"]) == (str(root / "images/train/7.png"), "red")
    assert suspect["suggested"] == HOSTILE
    assert suspect["box"] == pytest.approx([1 / 3, 1 / 12, 2 / 3, 11 / 12], abs=1e-4)
    assert [row["box"] for row in table_of(audit, "suspect")] == ["0.3333, 0.0833, 0.6667, 0.9167"]
    assert audit["leaks"] == [[str(root / f"images/{x}.png") for x in ("train/3", "val/copy")]]
    assert (audit["images"], audit["objects"]) == (21, 60)
    photos, objects = {"train_images": 15, "validation_images": 5}, {"train_objects": 16}
    assert audit["classes"][0] == {"label": "red", **photos, **objects, "validation_objects": 5}
    page = Path(audit["page"]).read_text(encoding="utf-8")
    sheet = page.split('id="sheet"')[1].split("</section>")[0]
    assert (sheet.count("<figure"), sheet.count("<rect")) == (12, 33)
    assert HOSTILE not in page


def test_missing_and_wrong_labels_are_named_where_photos_have_several(weights, tmp_path):
    rows = []
    for index in range(80):
        shown = [name if index >> bit & 1 else None for bit, name in enumerate(["red", "green"])]
        save_patches(
            tmp_path / f"photos/{index}.png",
            [COLOURS.get(shown[0]), None, COLOURS.get(shown[1])],
            index,
        )
        rows.append([f"{index}.png", ";".join(filter(None, shown))])
    rows[3][1], rows[4][1], rows[5][1] = "red", "green", "red;rare"
    with (tmp_path / "photos/labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["image", "labels"], *rows])

    audit = api.audit(tmp_path / "photos", weights=weights, output_dir=tmp_path / "out")

    keys = ("label", "suggested", "missing", "wrong")
    found = {Path(each["path"]).name: [each[key] for key in keys] for each in audit["suspects"]}
    assert found == {
        "3.png": ["red", "green, red", ["green"], []],
        "4.png": ["green", "", [], ["green"]],
    }
    cells = {(row["missing"], row["wrong"]) for row in table_of(audit, "suspect")}
    assert cells == {("green", ""), ("", "green")}
    assert any("only for copies: 'rare'" in warning for warning in audit["warnings"])
    page = Path(audit["page"]).read_text(encoding="utf-8")
    assert all(
        words in page for words in ("seems to be missing", "seems not to show", 'id="sheet"')
    )
