import shutil
from dataclasses import replace

import keras
import numpy as np
import pytest
from PIL import Image

import nin_keras
from nin_keras.data import load_dataset
from nin_keras.data.targets import Classes
from nin_keras.evaluation import KerasPredictor, evaluate
from nin_keras.labels import Labels
from tflite.converter import convert
from tflite.runtime import TFLitePredictor


@pytest.mark.parametrize("crops", [1, 10, 144])
@pytest.mark.parametrize("files", [["ours.keras"], ["ours.tflite"], ["ours.tflite", "ours.keras"]])
def test_a_folder_with_some_of_the_classes_is_scored_whole(command, models, photos, files, crops):
    chosen = [f"--model={models / file}" for file in files]
    scores = command("evaluate", *chosen, f"--data={photos}", f"--crops={crops}", "--json").json
    keys = ("images", "top1", "top5", "crops", "left_out", "warnings")
    assert [scores[key] for key in keys] == [10, 0.9, 1, crops, [], []]
    rows = [[row[key] for key in ("id", "label", "images", "top1")] for row in scores["per_class"]]
    assert rows == [["red", "red", 5, 0.8], ["green", "green", 5, 1]]


def test_a_model_from_elsewhere_is_scored_and_its_weak_class_named(command, foreign, photos):
    first, _, *weak = command("evaluate", *foreign, f"--data={photos}").stdout.splitlines()
    assert first == "Top-1 90.0% (59.6–98.2%) on 10 images."
    assert weak == ["Weakest classes:", "   80.0% (37.6–96.4%)  red (5 images)"]


def test_two_models_are_compared_photo_by_photo(command, models, photos, tmp_path, read_table):
    images = keras.Input((8, 8, 3))
    green = keras.layers.Dense(2, "softmax", kernel_initializer="zeros")
    outputs = green(keras.layers.Flatten()(images))
    nin_keras.Classifier(images, outputs, labels=["green", "red"]).save(tmp_path / "green.keras")
    flags = [f"--model={models / 'ours.tflite'}", f"--compare={tmp_path / 'green.keras'}"]
    table = tmp_path / "rows.csv"

    scores = command("evaluate", *flags, f"--data={photos}", f"--output={table}", "--json").json

    test = scores["comparison"]
    assert (test["only_first"], test["only_second"], test["significant"]) == (4, 0, False)
    assert (test["p_value"], test["difference"]) == pytest.approx((2 / 2**4, 0.4))
    assert (scores["top1"], test["second"]["top1"]) == (0.9, 0.5)
    rows = {row.pop("path"): row for row in read_table(table)}
    assert set(rows) == set(map(str, photos.rglob("*.png")))
    wrong = rows[str(photos / "Red" / "4.png")]
    assert float(wrong.pop("score")) == pytest.approx(0.927, abs=0.01)
    assert list(wrong.values()) == ["синий/blue", "Red", "0", "green", "0.5", "0"]

    shutil.copytree(photos / "Red", tmp_path / "more" / "red")
    shutil.copytree(photos / "Red", tmp_path / "more" / "red" / "again")
    text = command("evaluate", *flags, f"--data={tmp_path / 'more'}", f"--output={table}").stdout
    assert "The first is better, by more than noise: 80.0 points, p = 0.0078." in text


def test_a_keras_model_from_elsewhere_is_compared_with_a_phone_file(
    command, foreign, models, photos
):
    flags = [f"--compare={models / 'ours.tflite'}", f"--data={photos}"]
    assert "could be noise: 0.0 points, p = 1." in command("evaluate", *foreign, *flags).stdout


def test_photos_of_other_things_should_be_called_unknown(command, models, photos, tmp_path):
    shutil.copytree(photos, tmp_path, dirs_exist_ok=True)
    for folder, source in (("sky", "Red/4.png"), ("unknown", "green/0.png")):
        (tmp_path / folder).mkdir()
        shutil.copy(photos / source, tmp_path / folder)
    flags = [f"--model={models / 'unknown.tflite'}", f"--data={tmp_path}"]

    text = command("evaluate", *flags).stdout

    assert "own classes' images (10), it calls 10.0% (1.8–40.4%) unknown." in text
    assert "other classes' images (2), it calls 50.0% (9.5–90.5%) unknown." in text
    assert "Those classes are 'sky', 'unknown'." in text
    test = command("evaluate", *flags, f"--compare={models / 'ours.tflite'}", "--json").json
    assert (test["images"], test["comparison"]["images"]) == (12, 10)


@pytest.mark.parametrize("has_unknown", [False, True])
def test_an_added_class_is_no_gain_on_the_others(
    command, models, photos, tmp_path, read_table, has_unknown
):
    data, table = shutil.copytree(photos, tmp_path / "data"), tmp_path / "rows.csv"
    (data / "blue").mkdir()
    for level in range(200, 208):
        Image.new("RGB", (8, 8), (0, 0, level)).save(data / "blue" / f"{level}.png")

    def save(name, labels, weights):
        images, top = keras.Input((8, 8, 3)), keras.layers.Dense(len(labels), "softmax")
        outputs = top(keras.layers.GlobalAveragePooling2D()(images))
        top.set_weights([weights / 50, np.zeros(len(labels))])
        nin_keras.Classifier(images, outputs, labels=labels).save(tmp_path / name)
        return tmp_path / name

    # The old model calls blue red, so it gets the blue photo in Red/ right, and the new does not.
    known = Labels.from_names(["red", "green"])
    labels = known.with_unknown() if has_unknown else known
    old = save("old.keras", labels, np.array([[1, 0, 0], [0, 1, 0], [1, 0, 0]])[:, : len(labels)])
    new = save("new.keras", ["red", "green", "blue"], np.eye(3))
    flags = [f"--model={new}", f"--compare={old}", f"--data={data}", f"--output={table}"]

    scores = command("evaluate", *flags, "--json").json

    test = scores["comparison"]
    assert (scores["images"], test["images"], test["significant"]) == (18, 10, False)
    assert (test["only_first"], test["only_second"]) == (0, 1)
    assert test["difference"] == pytest.approx(-0.1)
    assert [list(row.values()) for row in test["per_class"]] == [
        ["Red", 5, True, 0.8, 1, pytest.approx(-0.2)],
        ["blue", 8, False, 1, None, None],
        ["green", 5, True, 1, 1, 0],
    ]
    blue = {row["second_correct"] for row in read_table(table) if row["true_label"] == "blue"}
    assert blue == {"0" if has_unknown else ""}
    text = command("evaluate", f"--model={old}", f"--compare={new}", *flags[2:]).stdout
    assert [line.split() for line in text.splitlines()[-2:]] == [
        ["100.0%", "80.0%", "+20.0", "5", "Red"],
        ["–", "100.0%", "not", "shared", "8", "blue"],
    ]
    for name in ("Red", "green"):
        shutil.rmtree(data / name)
    assert command("evaluate", *flags).status == 2


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--output={}/labels.csv", "was not written by this command"),
        ("--output={}/rows.json", "ends in .csv,"),
        ("--compare={}/absent.keras", "--compare={}/absent.keras does not exist"),
    ],
)
def test_a_mistake_is_named_and_costs_no_file(command, models, photos, tmp_path, flag, message):
    (table := tmp_path / "labels.csv").write_text(mine := "path,label,score\na.png,red,1\n")
    flags = [f"--model={models / 'ours.tflite'}", f"--data={photos}", flag.format(tmp_path)]
    outcome = command("evaluate", *flags)
    assert (outcome.status, list(tmp_path.iterdir()), table.read_text()) == (2, [table], mine)
    assert message.format(tmp_path) in outcome.stderr


def test_only_the_validation_split_is_scored_and_bad_files_are_listed(
    command, models, photos, tmp_path
):
    shutil.copytree(photos, tmp_path / "train")
    shutil.copytree(photos / "green", tmp_path / "val" / "green")
    (tmp_path / "val" / "green" / "broken.jpg").write_text("not a photo")
    model = f"--model={models / 'ours.tflite'}"
    scores = command("evaluate", model, f"--data={tmp_path}", "--json").json
    assert (scores["images"], scores["top1"]) == (5, 1)
    assert ["broken.jpg" in file for file in scores["left_out"]] == [True]


def test_a_run_is_scored_on_its_held_out_images_unless_told_otherwise(
    command, photos, tmp_path, caplog
):
    data, run = tmp_path / "data", tmp_path / "run"
    shutil.copytree(photos, data / "train")
    split = ["--validation_fraction=0.4", "--seed=3"]
    quick = ["--arch=nin_small", "--max_steps=1", "--batch_size=2", "--quantization=none"]
    trained = command("train", f"--data={data}", f"--output_dir={run}", *split, *quick, "--json")

    def score(folder, *flags):
        model = f"--model={run / 'model.tflite'}"
        return command("evaluate", model, f"--data={folder}", *flags, "--json").json

    for folder, flags in ((data, []), (data, split), (data / "train", []), (photos, [])):
        held_out = score(folder, *flags)
        assert (held_out["images"], held_out["warnings"]) == (4, [])
        assert held_out["top1"] == trained.json["tflite"]["top1"]
    text = command("evaluate", f"--model={run}", f"--data={data}").stdout
    assert "--validation_fraction=1 scores the other 6 too" in text
    assert "Training images are among those scored" not in caplog.text
    everything = score(data, "--validation_fraction=1")
    assert (everything["images"], everything["skipped_images"]) == (10, 0)
    assert "trained on 6 of the 10" in everything["warnings"][0]
    assert "Training images are among those scored" in caplog.text
    assert score(data, "--validation_fraction=0.4")["warnings"]


@pytest.mark.parametrize("int8", [False, True])
def test_random_labels_score_chance_over_1000_classes(int8):
    keras.utils.set_random_seed(0)
    images = keras.Input((4, 4, 3))
    # So sure of itself that nearly every class gets a probability of zero.
    sure = keras.initializers.RandomNormal(stddev=1)
    top = keras.layers.Dense(1000, activation="softmax", kernel_initializer=sure)
    model = nin_keras.Classifier(images, top(keras.layers.Flatten()(images)))
    split = load_dataset("sample").train
    split = replace(split, truth=Classes(np.random.default_rng(0).integers(1000, size=len(split))))
    calibration = map(split.image, range(20))
    predictor = (
        TFLitePredictor(convert(model, "int8", calibration)) if int8 else KerasPredictor(model)
    )

    result = evaluate(predictor, split, Labels.from_names(map(str, range(1000))))

    assert (result.scores[:, 4] == 0).mean() > 0.2
    assert result.images == 5000
    assert result.top5 == pytest.approx(0.005, abs=0.003)
