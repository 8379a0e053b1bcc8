import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nin_keras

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
        ("{photo} --model={m}/ours.tflite --input_range=0,1", "are for .keras files"),
        ("{photo} --model={m}/ours.tflite --image_size=8", "takes 16×16"),
        ("{photo} --model={m}/ours.tflite --labels={m}/absent.txt", "absent.txt is not a file"),
        ("{photo} --model={m}/ours.tflite --maps={out}", "Export it with --class_maps"),
        ("{photo} --model={m}/maps.tflite --maps={photo}/maps", "not a writable folder"),
        ("{photo} --model={m}/maps.tflite --model={m}/maps.tflite --maps={out}", "one --model"),
        ("{photo} --model={m}/ours.tflite --crops=5", "--crops"),
        ("{photo} {m}/absent.jpg --model={m}/ours.tflite", "absent.jpg does not exist"),
        ("{m} --model={m}/ours.tflite", "Name the images in it"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(
    command, models, photos, tmp_path, line, message
):
    names = {"photo": photos / "Red" / "0.png", "m": models, "out": tmp_path / "out"}
    outcome = command("predict", *(word.format(**names) for word in line.split()))
    assert (outcome.status, outcome.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert message in outcome.stderr
