import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nin_keras
from nin_keras.data import read_image
from trainers import api

# The networks' logits for Red/0.png, whose pixels are (200, 50, 50), are (4, 1, 1).
RED = np.exp(4) / (np.exp(4) + 2 * np.e)


def labels(answer):
    return [guess["label"] for guess in answer["predictions"]]


@pytest.mark.parametrize("file", ["ours.keras", "ours.tflite", "maps.tflite", "foreign"])
def test_each_file_gets_its_classes_best_first(command, models, foreign, photos, file):
    model = foreign if file == "foreign" else [f"--model={models / file}"]
    paths = [photos / "Red" / "0.png", photos / "green" / "0.png", photos / "Red" / "4.png"]

    answers = command("predict", paths[0], *model, *paths[1:], "--json").json

    assert [answer["path"] for answer in answers] == list(map(str, paths))
    assert [labels(answer)[0] for answer in answers] == ["red", "green", "синий/blue"]
    assert answers[0]["predictions"][0] == {"label": "red", "score": pytest.approx(RED, abs=0.01)}
    assert sum(guess["score"] for guess in answers[0]["predictions"]) == pytest.approx(1)


def test_as_a_user_runs_it_stdout_is_the_answer_and_stderr_is_empty(process, models, photos):
    photo = photos / "Red" / "0.png"
    outcome = process("predict", f"--model={models / 'ours.keras'}", "--top=1", photo)
    assert (outcome.status, outcome.stderr) == (0, "")
    assert outcome.stdout == f"{photo}\n   {RED:.1%}  red\n"


@pytest.mark.parametrize("file", ["ours.keras", "maps.tflite"])
def test_maps_box_the_colour_in_the_photo_as_it_is_seen_upright(command, models, tmp_path, file):
    pixels = np.full((160, 320, 3), (0, 20, 10), np.uint8)
    pixels[20:80, 160:220] = (255, 0, 0)
    exif = Image.Exif()
    exif[274] = 6  # turn right to view
    Image.fromarray(np.rot90(pixels)).save(tmp_path / "my photo.png", exif=exif)
    flags = [f"--model={models / file}", f"--maps={tmp_path / 'maps'}", "--json"]

    [answer] = command("predict", *flags, tmp_path / "my photo.png").json

    assert answer["predictions"][0]["box"] == pytest.approx([160, 20, 220, 80], abs=4)
    pictures = [Path(guess["picture"]) for guess in answer["predictions"]]
    assert pictures == sorted((tmp_path / "maps").iterdir())
    assert pictures[2].name == "my_photo-3-синий_blue.png"
    with Image.open(pictures[0]) as picture:
        assert picture.size == (320, 160)


def test_photos_with_one_name_keep_their_own_maps(command, models, photos, tmp_path):
    flags = [f"--model={models / 'maps.tflite'}", f"--maps={tmp_path}"]
    command("predict", *flags, photos / "Red" / "0.png", photos / "green" / "0.png")
    assert len(list(tmp_path.iterdir())) == 6


def test_an_unreadable_file_fails_the_command_but_costs_no_other_answers(
    command, models, photos, tmp_path, caplog
):
    (broken := tmp_path / "broken.jpg").write_text("not a photo")
    model = f"--model={models / 'ours.tflite'}"

    outcome = command("predict", model, broken, photos / "green" / "0.png", "--json")

    bad, good = json.loads(outcome.stdout)
    assert (outcome.status, labels(bad), labels(good)[0]) == (2, [], "green")
    assert str(broken) in bad["error"]
    assert bad["error"] in caplog.text
    alone = command("predict", model, broken, "--json")
    assert (alone.status, alone.stdout, alone.stderr) == (2, "", f"error: {bad['error']}\n")


def test_a_folder_becomes_a_table_with_a_row_for_every_photo(
    command, models, photos, tmp_path, read_table, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(photos / "green", "in/deep")
    shutil.copy(photos / "Red" / "4.png", "in/=1+1.PNG")
    Image.new("RGB", (9, 9), "grey").save("in/grey.jpg")
    for name in ("broken.jpg", "._clutter.jpg", "notes.txt"):
        Path("in", name).write_text("not a photo")
    monkeypatch.chdir("in")
    flags = [f"--model={models / 'maps.tflite'}", "--min_score=0.5", "--top=2", "--maps=maps"]

    for _ in range(2):  # the second finds the pictures and the table of the first
        outcome = command("predict", ".", *flags, "--output=answers.csv")
        formula, broken, grey, *green = rows = read_table(Path("answers.csv"))

        assert list(rows[0]) == ["path", "label", "score", "label_2", "score_2", "error"]
        assert (formula["path"], formula["label"]) == ("'=1+1.PNG", "синий/blue")
        assert float(formula["score"]) == pytest.approx(0.927, abs=0.01)
        assert (outcome.status, broken["label"], "damaged" in broken["error"]) == (2, "", True)
        assert list(grey.values()) == ["grey.jpg", "", "", "", "", ""]
        assert [(Path(row["path"]), row["label"]) for row in green] == [
            (Path(f"deep/{index}.png"), "green") for index in range(5)
        ]
        assert "5  green" in outcome.stdout


def test_the_json_file_is_what_is_printed_and_never_replaces_another(
    command, models, photos, tmp_path
):
    output = tmp_path / "answers.json"
    flags = [photos, f"--model={models / 'unknown.tflite'}", f"--output={output}", "--json"]
    for more in ([], [f"--maps={tmp_path}", "--min_score=0.92"]):
        answers = command("predict", *flags, "--top=1", *more).json
        assert json.loads(output.read_text()) == answers
    assert [labels(answer) for answer in answers[4:6]] == [["unknown"], []]
    assert Path(answers[4]["predictions"][0]["picture"]).is_file()
    output.write_text("[1]")
    assert (command("predict", *flags).status, output.read_text()) == (2, "[1]")


@pytest.mark.parametrize(
    ("line", "edited"),
    [
        ("predict photos {maps} --output=a.csv", "a.csv"),
        ("predict photos {maps} --output=a.json", "a.json"),
        ("predict photos {maps} --maps=photos", "photos/0-1-green.png"),
        ("evaluate --data=. {maps} --output=a.csv", "a.csv"),
        ("detector predict . {detector} --min_score=0", "detections/detections.json"),
        ("detector predict . {detector} --min_score=0 --output=a.csv", "a.csv"),
        ("detector predict . {detector}", "detections/0-boxes.jpg"),
    ],
)
def test_only_unedited_output_is_replaced(
    command, models, photos, tmp_path, monkeypatch, line, edited
):
    if "detector" in line:
        pytest.importorskip("pycocotools")
    monkeypatch.chdir(tmp_path)
    folder = "green" if "evaluate" in line else "photos"
    shutil.copytree(photos / "green", folder)
    detector = Path(__file__).parents[2] / "contract/stored/v1-detector/model.tflite"
    names = {"maps": f"--model={models / 'maps.tflite'}", "detector": f"--model={detector}"}
    words = [word.format(**names) for word in line.split()]
    assert command(*words, "--json").json == command(*words, "--json").json

    content = bytearray(Path(edited).read_bytes())
    content[len(content) // 2] ^= 1
    Path(edited).write_bytes(content)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    outcome = command(*words)

    assert (outcome.status, f"{edited} was not written by" in outcome.stderr) == (2, True)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


@pytest.mark.parametrize(("side", "most"), [(1100, 1), (700, 2)])
def test_large_photos_are_decoded_by_few_threads(models, photos, tmp_path, monkeypatch, side, most):
    """Each thread keeps the memory of the largest photo that it has decoded."""
    threads = set()

    def read(path):
        threads.add(threading.get_ident())
        return read_image(path)

    monkeypatch.setattr("trainers.inference.photos.PIXELS_AT_ONCE", 1000 * 1000)
    monkeypatch.setattr("trainers.inference.photos.read_image", read)
    Image.new("RGB", (side, side), "red").save(large := tmp_path / "large.jpg")
    answers = api.predict([photos, *[large] * 8], model=models / "ours.tflite")
    assert (len(answers), labels(answers[-1])[0]) == (18, "red")
    assert 1 <= len(threads) <= most


def test_a_detector_takes_a_folder_and_writes_a_row_for_each_box(command, tmp_path, read_table):
    pytest.importorskip("pycocotools")
    stored = Path(__file__).parents[2] / "contract" / "stored"
    shutil.copytree(stored / "shapes" / "val", folder := tmp_path / "photos")
    Image.new("RGB", (2000, 1700)).save(folder / "4 blank.png")
    (folder / "0 broken.jpg").write_text("not a photo")
    flags = [f"--model={stored / 'v1-detector/model.tflite'}", f"--output_dir={tmp_path / 'out'}"]

    outcome = command("detector", "predict", folder, *flags, f"--output={tmp_path}/b.csv", "--json")

    coco, (broken, *rows, blank) = json.loads(outcome.stdout), read_table(tmp_path / "b.csv")
    assert [broken["error"]] == coco["errors"]
    assert list(blank.values()) == [str(folder / "4 blank.png"), *[""] * 7]
    assert (coco["images"][-1]["width"], coco["images"][-1]["height"]) == (2000, 1700)
    files = {image["id"]: image["file_name"] for image in coco["images"]}
    names = {category["id"]: category["name"] for category in coco["categories"]}
    assert len(rows) >= 4
    for row, box in zip(rows, coco["annotations"], strict=True):
        path, label, *numbers, _ = row.values()
        assert (path, label) == (files[box["image_id"]], names[box["category_id"]])
        assert list(map(float, numbers)) == [box["score"], *box["bbox"]]


def test_an_architecture_with_weights_stands_in_for_a_model(command, models, photos, tmp_path):
    model = nin_keras.NIN(variant="small", classes=3)
    model.save_weights(weights := tmp_path / "nin.weights.h5")
    flags = ["--arch=nin_small", f"--weights={weights}", f"--labels={models / 'labels.txt'}"]

    [answer] = command("predict", *flags, photos / "Red" / "0.png", "--json").json

    expected = np.asarray(model(np.full((2, 28, 28, 3), (200, 50, 50), np.float32)))[0]
    scores = {guess["label"]: guess["score"] for guess in answer["predictions"]}
    assert [scores[name] for name in ("red", "green", "синий/blue")] == pytest.approx(expected)


def test_weights_without_a_top_are_not_given_a_random_one(command, photos, tmp_path):
    weights = tmp_path / "features.weights.h5"
    nin_keras.NIN(variant="small", include_top=False).save_weights(weights)
    outcome = command("predict", "--arch=nin_small", f"--weights={weights}", photos / "Red/0.png")
    assert (outcome.status, outcome.stdout) == (2, "")
    assert "has no top that fits" in outcome.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{photo}", "Name a trained model"),
        ("{photo} --arch=googlenet", "both --arch and --weights"),
        ("{photo} --model={m}/ours.keras --arch=nin", "drop --arch"),
        ("{photo} --model={m}/absent.keras", "absent.keras does not exist"),
        ("{photo} --model={m}", "is a folder"),
        ("{photo} --model={m}/labels.txt", "labels.txt is not a whole Keras 3 model"),
        ("{photo} --model={m}/foreign.keras --image_size=8", "--input_range"),
        ("{photo} --model={m}/ours.tflite --input_range=0,1", "takes values from 0 to 255"),
        ("{photo} --model={m}/ours.tflite --image_size=8", "takes 16×16"),
        ("{photo} --model={m}/ours.tflite --labels={m}/absent.txt", "absent.txt is not a file"),
        ("{photo} --model={m}/ours.tflite --maps={out}", "Export it with --class_maps"),
        ("{photo} --model={m}/maps.tflite --maps={photo}/maps", "not a writable folder"),
        ("{photo} --model={m}/maps.tflite --model={m}/maps.tflite --maps={out}", "one --model"),
        ("{photo} --model={m}/ours.tflite --crops=5", "--crops"),
        ("{photo} {m}/absent.jpg --model={m}/ours.tflite", "absent.jpg does not exist"),
        ("{m} --model={m}/ours.tflite", "holds no images"),
        ("{photo} --model={m}/ours.tflite --output={out}.txt", "ends in .csv or .json"),
        ("{photo} --model={m}/ours.tflite --min_score=80", "from 0 to 1"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(
    command, models, photos, tmp_path, line, message
):
    names = {"photo": photos / "Red" / "0.png", "m": models, "out": tmp_path / "out"}
    outcome = command("predict", *(word.format(**names) for word in line.split()))
    assert (outcome.status, outcome.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert message in outcome.stderr


@pytest.mark.parametrize(
    "header", ["path,label,score", "path,label,score,error", "path,label,score,true_label,correct"]
)
def test_a_table_with_like_columns_is_not_replaced(command, models, photos, tmp_path, header):
    (table := tmp_path / "mine.csv").write_text(mine := f"{header}\na.png,red,1\n")
    flags = [f"--model={models / 'ours.tflite'}", str(photos), f"--output={table}"]
    assert "not written by this command" in command("predict", *flags).stderr
    assert table.read_text() == mine
