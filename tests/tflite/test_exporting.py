import json
import tracemalloc
from dataclasses import replace

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from nin_keras import Classifier
from nin_keras.data import Split, load_dataset
from nin_keras.data.targets import Classes
from nin_keras.errors import InputError
from nin_keras.evaluation import Evaluation, KerasPredictor, evaluate, rank
from nin_keras.labels import Labels
from nin_keras.resizing import ResizeRule
from tests.converting import convert_function
from tflite import exporting
from tflite.classification.exporting import ClassifierExport, probabilities_of
from tflite.converter import convert
from tflite.exporting import export, export_task
from tflite.runtime import TFLitePredictor
from tflite.verification import verify


def test_a_sound_export_is_written_and_scored(colour_model, colour_data, tmp_path):
    # The data's classes are sorted, and the model's are not.
    result = export(colour_model(), tmp_path / "new" / "m.tflite", colour_data, min_agreement=1)
    facts = json.loads(json.dumps(result.to_json()))
    scores = ["agreement", "top1", "top5", "keras_top1", "keras_top5", "phone_resize_top1"]
    assert [facts[name] for name in scores] == [1] * 6
    assert (facts["images"], facts["passed"], facts["warnings"]) == (24, True, [])
    assert facts["size_bytes"] == result.path.stat().st_size
    assert facts["latency_ms"] > 0
    assert facts["top1_interval"] == pytest.approx([24 / (24 + 1.96**2), 1], abs=1e-4)


@pytest.mark.parametrize("least", [None, 0, 0.95])
def test_a_model_that_int8_ruins_falls_back_and_says_so(
    colour_model, colour_data, tmp_path, caplog, least
):
    model = colour_model(outlier=1e5)
    result = export(model, tmp_path / "m.tflite", colour_data, min_agreement=least)
    assert (result.quantization, result.passed, result.verification.top1) == ("dynamic", True, 1)
    file = TFLitePredictor(result.path)
    assert evaluate(file, colour_data.validation, colour_data.labels).top1 == 1
    assert Interpreter(str(result.path)).get_input_details()[0]["dtype"] == np.float32
    assert result.worst_layers[0].layer == "fragile"
    for part in ("int8 worsened top-1 from 100.0%", "most error: fragile", "input is now float32"):
        assert part in result.warnings[-1]
        assert part in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantization": "int8"}, "Try `quantization=dynamic`. No file was written"),
        ({"quantization": "int8", "min_agreement": 0.95}, "below `min_agreement=0.95`"),
        ({"max_size_mb": 1e-4}, "none is over `max_size_mb`"),
        ({"max_latency_ms": 1e-9}, "dynamic is over `max_latency_ms`"),
    ],
)
def test_a_broken_file_with_no_way_out_leaves_an_earlier_one_alone(
    colour_model, colour_data, tmp_path, options, message
):
    output = tmp_path / "m.tflite"
    output.write_bytes(b"earlier")
    result = export_task(
        ClassifierExport(colour_model(outlier=1e5)), output, colour_data, **options
    )
    assert (result.quantization, result.passed) == ("int8", False)
    assert output.read_bytes() == b"earlier"
    assert message in result.warnings[-1]


def test_the_users_threshold_can_allow_a_broken_file(colour_model, colour_data, tmp_path):
    model, output = colour_model(outlier=1e5), tmp_path / "m.tflite"
    result = export(model, output, colour_data, quantization="int8", min_agreement=0)
    assert result.verification.agreement < 0.5
    assert result.passed
    assert output.exists()


def test_near_ties_and_a_few_photos_keep_int8(colour_model, colour_data, tmp_path):
    tied = colour_model(outlier=1e5)
    last = tied.get_layer("last")
    last.set_weights([values / 1000 for values in last.get_weights()])
    few = replace(colour_data, validation=colour_data.validation.take([0, 8, 16]))
    for model, data in ((tied, colour_data), (colour_model(outlier=1e5), few)):
        result = export(model, tmp_path / "m.tflite", data)
        assert result.verification.agreement < 0.5
        assert (result.quantization, result.passed) == ("int8", True)


def test_a_file_that_gives_nan_agrees_on_nothing(colour_model, colour_data):
    model = colour_model()
    content = convert_function(
        lambda x: model(x) * keras.ops.sqrt(-1 - x[0, 0, 0]),
        model.labels,
        model.resize_rule,
        "none",
    )
    scores = verify(content, ClassifierExport(model), colour_data.validation, colour_data.labels)
    assert (scores.agreement, scores.top1, scores.worse, scores.broken) == (0, 0, 24, True)


def test_a_stretching_model_is_scored_once_as_the_app_runs_it(colour_model, colour_data, tmp_path):
    cropping = colour_model()
    model = Classifier(cropping.input, cropping.output, labels=cropping.labels, stretch=True)
    result = export(model, tmp_path / "m.tflite", colour_data)
    assert TFLitePredictor(result.path).resize_rule == ResizeRule(16, 20, stretch=True)
    assert result.to_json()["phone_resize_top1"] == result.verification.top1 == 1
    assert "the app's" in result.summary()
    assert "MediaPipe resize" not in result.summary()
    assert "top-5" not in result.summary()


def test_a_model_that_needs_the_centre_is_flagged_for_phone_libraries(colour_model, tmp_path):
    model = colour_model()
    for index, name in enumerate(model.labels.names):
        photo = np.zeros((16, 100, 3), np.uint8)
        photo[:, :, index - 1], photo[:, 38:62] = 255, np.eye(3)[index] * 255
        (tmp_path / "val" / name).mkdir(parents=True)
        for copy in range(2):
            Image.fromarray(photo - (photo > 0) * np.uint8(copy)).save(
                tmp_path / "val" / name / f"{copy}.png"
            )
    dataset = load_dataset(tmp_path, validation_fraction=None)
    result = export(model, tmp_path / "m.tflite", dataset, quantization="none")
    assert (result.verification.top1, result.verification.phone_resize_top1) == (1, 0)
    assert "cropping snippet" in result.warnings[0]
    assert "MediaPipe resize" in result.summary()


def test_no_image_both_calibrates_and_verifies(colour_data):
    whole = replace(colour_data, train=colour_data.train.take([]))
    for dataset in (colour_data, whole):
        first, second = (
            {split.name(index) for index in range(len(split))}
            for split in exporting._divide(dataset, count=200, seed=0)
        )
        assert len(first) == 12
        assert len(second) >= 12
        assert first.isdisjoint(second)


def test_photos_of_other_classes_give_agreement_but_no_accuracy(
    colour_model, colour_data, tmp_path
):
    others = replace(colour_data, labels=Labels.from_names(["cat", "dog", "eel"]))
    scores = export(colour_model(), tmp_path / "m.tflite", others).verification
    assert (scores.agreement, scores.top1, scores.phone_resize_top1) == (1, None, None)


def test_without_photos_the_file_is_marked_unverified(colour_model, tmp_path):
    result = export(colour_model(), tmp_path / "m.tflite", quantization="float16")
    assert result.verification.agreement is None
    assert "not verified on photos" in result.warnings[0]
    assert len(TFLitePredictor(result.path).labels) == 3


def test_a_given_evaluation_stands_in_for_keras(colour_model, colour_data, tmp_path):
    model, output = colour_model(), tmp_path / "m.tflite"
    known = evaluate(KerasPredictor(model), colour_data.validation, colour_data.labels)
    known.ranked[:6] = known.ranked[:6, ::-1]
    result = export_task(
        ClassifierExport(model), output, colour_data, known=probabilities_of(known)
    )
    assert result.verification.agreement == 0.75


def test_answers_that_are_rebuilt_from_an_evaluation_rank_as_they_did():
    original = np.float32([[0.1, 0.3, 0.1, 0.05, 0.2, 0.15, 0.1], [0, 0, 0, 0, 0, 0, 1]])
    known = Evaluation(Labels.from_names("abcdefg"), np.zeros(2, int), *rank(original))
    rebuilt = np.array(probabilities_of(known))
    np.testing.assert_equal(rank(rebuilt), rank(original))
    assert (rebuilt > original - 1e-6).all()


def test_only_the_answers_that_are_used_are_rebuilt():
    ranked = np.tile([7, 1, 2, 3, 4], (50_000, 1))
    scores = np.tile(np.float32([0.5, 0.2, 0.1, 0.1, 0.05]), (50_000, 1))
    known = Evaluation(Labels.from_names(map(str, range(1000))), ranked[:, 0], ranked, scores)
    tracemalloc.start()
    best = probabilities_of(known)[49_999].argmax()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert best == 7
    assert peak < 1e6


def test_a_tilde_is_the_home_folder(colour_model, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert export(colour_model(), "~/m.tflite", quantization="none").path == tmp_path / "m.tflite"
    assert len(TFLitePredictor("~/m.tflite").labels) == 3


def test_verification_says_how_many_images_it_reached(colour_model, colour_data):
    model = colour_model()
    task = ClassifierExport(model)
    task.verification_images = 10
    scores = verify(convert(model, "none"), task, colour_data.validation, colour_data.labels)
    assert (scores.images, scores.available_images, scores.top1) == (10, 24, 1)


def test_random_labels_score_chance_in_top_5_in_int8(colour_data):
    keras.utils.set_random_seed(0)
    images, labels = keras.Input((4, 4, 3)), Labels.from_names(map(str, range(100)))
    # So confident that a quantised softmax would tie all classes but one at zero.
    x = keras.layers.Dense(100, "softmax")(keras.layers.Flatten()(images))
    model, photos = Classifier(images, x, labels=labels), colour_data.validation
    many = photos.take(np.arange(1000) % len(photos))
    many = Split(many._images, many._rows, Classes(np.random.default_rng(0).integers(0, 100, 1000)))
    content = convert(model, "int8", map(photos.image, range(len(photos))))
    assert 0.03 < verify(content, ClassifierExport(model), many, labels).top5 < 0.07


def test_a_model_that_gives_nan_does_not_pass(colour_model, colour_data, tmp_path):
    with pytest.raises(InputError, match="NaN"):
        export(colour_model(np.nan), tmp_path / "m.tflite", colour_data, quantization="none")
    assert not list(tmp_path.iterdir())


def test_an_augmentation_that_draws_a_seed_at_inference_converts(colour_model, colour_data):
    model, images = colour_model(), keras.Input((16, 20, 3))
    augmented = Classifier(images, model(keras.layers.RandomHue(0.5)(images)))
    photo = model.resize_rule.apply(colour_data.validation.image(0))[None]
    found = TFLitePredictor(convert(augmented, "none"))(photo)
    np.testing.assert_allclose(found, model(np.float32(photo)), atol=1e-5)


def test_scores_that_accuracy_cannot_judge_get_a_warning(colour_model, colour_data, tmp_path):
    model = colour_model()
    sigmoids = keras.layers.Activation("sigmoid")(model.layers[-2].output)
    tagger = Classifier(model.inputs, sigmoids, labels=model.labels)
    result = export(tagger, tmp_path / "m.tflite", colour_data, quantization="none")
    assert "do not sum to 1" in result.warnings[0]


def test_numbered_outputs_in_the_order_of_sorted_folders_get_a_warning(tmp_path):
    for number in range(12):
        (folder := tmp_path / "val" / str(number)).mkdir(parents=True)
        Image.new("RGB", (4, 4), (20 * number,) * 3).save(folder / "photo.png")
    greys = np.array([20 * int(name) for name in sorted(map(str, range(12)))]) / 10
    images, top = keras.Input((4, 4, 3)), keras.layers.Dense(12, "softmax")
    model = Classifier(images, top(keras.layers.GlobalAveragePooling2D()(images)))
    top.set_weights([np.tile(greys / 30, (3, 1)), -(greys**2) / 2])
    data = load_dataset(tmp_path, validation_fraction=None)
    result = export(model, tmp_path / "m.tflite", data, quantization="none")
    assert "it is 100.0%" in result.warnings[0]
