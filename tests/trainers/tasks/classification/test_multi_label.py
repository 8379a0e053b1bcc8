"""Any number of labels for an image, through every command."""

import csv
import json
from itertools import permutations

import keras
import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score

import nin_keras
from nin_keras import InputError
from nin_keras.data.arrays import from_arrays
from nin_keras.evaluation import Ensemble, KerasPredictor
from tflite.runtime import load
from trainers import api
from trainers.options.run import RunOptions
from trainers.tasks.classification.planning import resolve_recipe
from trainers.tasks.classification.report.multi_label import guessed_ap
from trainers.tasks.classification.summary import run_lines

NAMES = ["red", "green", "blue"]
TINY = {"width": 0.5, "batch_size": 12, "precision": "float32", "mirror": True}


def spots(count, seed=0):
    """Dark noise with a spot of each colour that the image has. Blue is rare."""
    random = np.random.default_rng(seed)
    truth = random.random((count, 3)) < [0.5, 0.4, 0.08]
    images = random.integers(0, 80, (count, 16, 16, 3), np.uint8)
    for image, channel in np.argwhere(truth):
        top, left = random.integers(0, 9, 2)
        images[image, top : top + 8, left : left + 8, channel] += 170
    return images, [[NAMES[at] for at in np.flatnonzero(row)] for row in truth]


def painted(*channels):
    image = np.random.default_rng(0).integers(0, 80, (16, 16, 3), np.uint8)
    image[4:12, 4:12, list(channels)] += 170
    return image


def detector_of_colours(activation="sigmoid", order=(0, 1, 2)):
    """A plain Keras model that is always right, with `NAMES` in `order`."""
    images = keras.Input((16, 16, 3))
    kernel, bias = np.eye(3)[:, list(order)] * 0.3, np.full(len(order), -18.0)
    top = keras.layers.Dense(len(order), activation)
    model = keras.Model(images, top(keras.layers.GlobalAveragePooling2D()(images)))
    top.set_weights([kernel, bias])
    return model


def named(order, names=NAMES, activation="sigmoid"):
    """Its outputs have `names`, and see the colours in `order`."""
    plain = detector_of_colours(activation, order)
    ids = tuple(names)
    labels = nin_keras.Labels(ids, ids, multi_label=activation == "sigmoid")
    return nin_keras.Classifier(plain.input, plain.output, labels=labels)


@pytest.fixture(scope="module")
def data():
    return from_arrays(*spots(250), 0.2, 0)


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    return api.train(data, output_dir=tmp_path_factory.mktemp("run"), epochs=20, **TINY)


def test_a_run_learns_every_label_and_reports_scikit_learns_scores(run, data):
    images, truth = np.stack(list(data.validation.photos())), data.validation.targets
    answers = {"keras": np.asarray(run.model(images))}
    answers["tflite"] = load(run.folder / "model.tflite")(images)
    for name, scores in answers.items():
        f1 = f1_score(truth, scores >= 0.5, average=None)
        assert run.metrics[name]["map"] == pytest.approx(average_precision_score(truth, scores))
        assert run.metrics[name]["f1"] == pytest.approx(f1.mean())
        assert f1.min() > 0.8
    same = ((answers["keras"] >= 0.5) == (answers["tflite"] >= 0.5)).all(1)
    assert run.metrics["tflite"]["agreement"] == same.mean()
    assert len(run.metrics["calibration"]["thresholds"]) == 3
    assert run.metrics["warnings"] == []
    assert run_lines(run.metrics)[2].strip() == f"mean F1 {run.metrics['tflite']['f1']:.3f}"
    page = (run.folder / "report.html").read_text()
    assert "Keep every label that scores 0.5 or more" in page
    assert "top-1" not in page.lower()


def test_every_way_to_predict_gives_several_labels_or_none(run, tmp_path):
    photos, wanted = [painted(0, 1), painted()], [["green", "red"], []]
    file = run.folder / "model.tflite"
    assert [sorted(x.label for x in load(file).predict(photo)) for photo in photos] == wanted
    assert len(load(file).predict(photos[1], min_score=0)) == 3
    for options in ({"model": [file, run.model]}, {"model": run.model, "maps": tmp_path}):
        answers = api.predict(photos, **options)
        assert [sorted(x["label"] for x in each["predictions"]) for each in answers] == wanted
    assert len(list(tmp_path.glob("*.png"))) == 2


def test_mediapipe_gives_several_labels_or_none(run, mediapipe):
    [found] = mediapipe(((run.folder / "model.tflite").read_bytes(), [painted(0, 1), painted()]))
    assert [sorted(dict(best)) for best in found["answers"]] == [["green", "red"], []]


def test_a_sigmoid_model_from_elsewhere_is_scored_compared_and_exported(run, data, tmp_path):
    foreign = {"model": detector_of_colours(), "labels": NAMES, "input_range": "0,255"}
    found = api.evaluate(data, output=tmp_path / "rows.csv", **foreign)
    assert (found["map"], found["f1"], found["exact"], found["warnings"]) == (1, 1, 1, [])
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text("utf-8-sig").splitlines()))
    assert {"", "red;green"} <= {row["label"] for row in rows}
    assert all(row["label"] == row["true_label"] and row["correct"] == "1" for row in rows)

    turned = detector_of_colours(order=(1, 2, 0))
    test = api.evaluate(data, compare=turned, **foreign)["comparison"]
    assert test["significant"]
    assert test["difference"] == pytest.approx(1 - test["second"]["map"])

    exported = api.export(tmp_path / "m.tflite", data=data, **foreign)
    assert exported.to_json()["map"] == 1
    assert load(exported.path).min_score == 0.5
    logits = foreign | {"model": detector_of_colours(None), "from_logits": True}
    assert api.evaluate(data, **logits) == found
    softmax = api.evaluate(data, **foreign | {"model": detector_of_colours("softmax")})
    assert "sum to 1" in softmax["warnings"][0]


def test_models_with_different_labels_are_compared_on_those_that_they_share(data):
    older, newer = named((1, 0), ["green", "red"]), named((0, 1, 0))  # wrong about blue
    found = api.evaluate(data, model=newer, compare=older)
    test = found["comparison"]
    assert found["map"] < test["second"]["map"] == 1
    assert (test["difference"], test["significant"]) == (0, False)
    assert [row["label"] for row in test["second"]["per_class"]] == ["green", "red"]
    with pytest.raises(InputError, match="does not know 1 of the classes in the data: 'blue'"):
        api.evaluate(data, model=older, compare=older)


@pytest.mark.parametrize("odd", ["a;b", "=1+1"])
def test_a_table_keeps_odd_names_apart_and_inert(odd, tmp_path):
    names = ["<b>é, è</b>", odd]
    data, table = ([painted(0, 1), painted()], [names, []]), tmp_path / "rows.csv"
    api.evaluate(data, model=named((0, 1), names), validation_fraction=1, output=table)
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    for column in ("label", "true_label"):
        assert [json.loads(row[column]) for row in rows] == [names, []]


def test_an_ensemble_goes_by_its_members_kind_and_not_by_their_scores():
    one, two = (KerasPredictor(named(order)) for order in [(0, 1, 2), (0, 0, 2)])
    ensemble = Ensemble([one, two])
    # The first member's scores happen to sum to 1.
    assert ensemble(np.full((16, 16, 3), [200, 0, 0], np.uint8)) == pytest.approx(
        [1, 0.5, 0], abs=1e-3
    )
    assert ensemble.warnings == []
    with pytest.raises(InputError, match="Only some of the ensemble's models are multi-label"):
        Ensemble([KerasPredictor(named((0, 1, 2), activation="softmax")), one])


def test_guessing_scores_the_mean_of_every_order():
    orders = set(permutations([1, 1, 0, 0, 0, 0]))
    mean = np.mean([average_precision_score(order, range(6)) for order in orders])
    assert guessed_ap(np.array([2, 6]), 6) == pytest.approx([mean, 1])


def test_a_model_is_scored_on_classes_as_on_sets_of_one(run):
    data = [painted(0), painted(1)], ["red", "green"]
    found = api.evaluate(data, model=run.model, validation_fraction=1)
    assert (found["exact"], len(found["per_class"])) == (1, 2)


def test_your_own_network_keeps_its_order_of_labels(data, tmp_path):
    plain = detector_of_colours(None)
    own = nin_keras.Classifier(plain.input, plain.output, labels=NAMES)
    loss = keras.losses.BinaryFocalCrossentropy()
    result = api.train(data, model=own, output_dir=tmp_path, max_steps=2, export=False, loss=loss)
    assert result.model.labels.multi_label
    assert result.model.labels.names == tuple(NAMES) != data.labels.names
    assert result.metrics["keras"]["f1"] == result.metrics["history"][-1]["val_f1"] == 1
    assert result.metrics["history"][-1]["loss"] < 0.1


def test_what_has_no_meaning_is_refused(run, data, tmp_path):
    with pytest.raises(InputError, match="`unknown` is for one class"):
        api.train(data, unknown=True, output_dir=tmp_path, **TINY)
    with pytest.raises(InputError, match="End it in a sigmoid"):
        api.train(data, model=detector_of_colours("softmax"), output_dir=tmp_path)
    with pytest.raises(InputError, match="Add `multi_label=True`"):
        api.train((spots(30)[0], NAMES * 10), model=run.model, output_dir=tmp_path)


def test_a_cached_fine_tune_resumes_exactly(run, data, tmp_path, last_checkpoint):
    options = {"weights": run.folder / "model.keras", "frozen_stage": "block2", "cached_views": 2}
    options |= {"epochs": 2, "export": False, "mirror": True, "photometric": 0}
    api.train(data, output_dir=tmp_path / "whole", **options)

    def crash(row):
        raise KeyError

    with pytest.raises(KeyError):
        api.train(data, output_dir=tmp_path / "parts", on_epoch=crash, **options)
    api.train(data, output_dir=tmp_path / "parts", **options)
    np.testing.assert_equal(*(last_checkpoint(tmp_path / name) for name in ("whole", "parts")))


@pytest.mark.parametrize(
    ("native", "size"), [((256, 512), "448x224"), (None, 320), ((128, 128), 224), ((32, 32), 32)]
)
def test_the_default_input_has_the_photos_shape_and_more_of_their_pixels(native, size):
    facts = {"images": 500, "native_size": native, "replicas": 1, "multi_label": True}
    assert resolve_recipe(RunOptions(), **facts).image_size == size


@pytest.mark.slow
def test_compression_keeps_the_labels(run, data, tmp_path):
    result = api.compress(data, model=run.folder, output_dir=tmp_path, max_steps=10)
    assert min(row["map"] for row in result.metrics["stages"]) > 0.9
    assert load(tmp_path / "model.tflite").labels.multi_label


@pytest.mark.slow
def test_a_budget_ranks_its_cuts_by_map(data, tmp_path):
    nin_keras.GoogLeNet(width=0.1, last_module="3b").save(start := tmp_path / "start.keras")
    options = {"weights": start, "max_size_mb": 5, "image_size": 32, "epochs": 1, "mirror": True}
    result = api.train(data, output_dir=tmp_path / "run", export=False, **options)
    cuts = result.metrics["budget"]["candidates"]
    assert max(cuts, key=lambda cut: cut["probe_map"])["probe_map"] > 0.8
    assert result.metrics["calibration"]["refitted"]
    assert "mAP of the probe" in (result.folder / "report.html").read_text()
