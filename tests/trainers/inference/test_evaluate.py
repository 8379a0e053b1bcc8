import shutil

import keras
import numpy as np
import pytest

import nin_keras
from nin_keras.data import load_dataset
from nin_keras.evaluation import KerasPredictor, evaluate
from nin_keras.labels import Labels
from tflite.converter import convert
from tflite.runtime import TFLitePredictor


@pytest.mark.parametrize("crops", [1, 10, 144])
@pytest.mark.parametrize("files", [["ours.keras"], ["ours.tflite"], ["ours.tflite", "ours.keras"]])
def test_a_folder_with_some_of_the_classes_is_scored_whole(command, models, photos, files, crops):
    chosen = [f"--model={models / file}" for file in files]
    scores = command("evaluate", *chosen, f"--data={photos}", f"--crops={crops}", "--json").json
    assert scores == {
        "images": 10,
        "top1": 0.9,
        "top5": 1,
        "crops": crops,
        "per_class": [
            {"id": "red", "label": "red", "images": 5, "top1": 0.8},
            {"id": "green", "label": "green", "images": 5, "top1": 1},
        ],
        "left_out": [],
        "warnings": [],
    }


def test_a_model_from_elsewhere_is_scored_and_its_weak_class_named(command, foreign, photos):
    assert command("evaluate", *foreign, f"--data={photos}").stdout.splitlines() == [
        "Top-1 90.0%, top-5 100.0% on 10 images.",
        "Weakest classes:",
        "   80.0%  red (5 images)",
    ]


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


def test_a_run_scored_on_its_own_training_images_is_told_so(command, photos, tmp_path, caplog):
    data, run = tmp_path / "data", tmp_path / "run"
    shutil.copytree(photos, data / "train")
    split = ["--validation_fraction=0.4", "--seed=3"]
    quick = ["--arch=nin_small", "--max_steps=1", "--batch_size=2", "--quantization=none"]
    trained = command("train", f"--data={data}", f"--output_dir={run}", *split, *quick, "--json")

    def score(folder, *flags):
        model = f"--model={run / 'model.tflite'}"
        return command("evaluate", model, f"--data={folder}", *flags, "--json").json

    [warning] = score(data)["warnings"]
    assert "Training images are among those scored" in warning
    assert " ".join(split) in warning
    assert "Training images are among those scored" in caplog.text
    assert score(data, "--validation_fraction=0.4")["warnings"]
    assert score(data / "train")["warnings"]
    assert score(photos)["warnings"], "a copy holds the same images"
    held_out = score(data, *split)
    assert (held_out["images"], held_out["warnings"]) == (4, [])
    assert held_out["top1"] == trained.json["tflite"]["top1"]
    shutil.copytree(photos / "green", tmp_path / "other" / "green")
    assert score(tmp_path / "other")["warnings"] == []


@pytest.mark.parametrize("int8", [False, True])
def test_random_labels_score_chance_over_1000_classes(int8):
    keras.utils.set_random_seed(0)
    images = keras.Input((4, 4, 3))
    # So sure of itself that nearly every class gets a probability of zero.
    sure = keras.initializers.RandomNormal(stddev=1)
    top = keras.layers.Dense(1000, activation="softmax", kernel_initializer=sure)
    model = nin_keras.Classifier(images, top(keras.layers.Flatten()(images)))
    split = load_dataset("sample").train
    split.targets = np.random.default_rng(0).integers(1000, size=len(split))
    calibration = map(split.image, range(20))
    predictor = (
        TFLitePredictor(convert(model, "int8", calibration)) if int8 else KerasPredictor(model)
    )

    result = evaluate(predictor, split, Labels.from_names(map(str, range(1000))))

    assert (result.scores[:, 4] == 0).mean() > 0.2
    assert result.images == 5000
    assert result.top5 == pytest.approx(0.005, abs=0.003)
