import re
from dataclasses import replace

import keras
import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

from nin_keras import Classifier, InputError, Labels, PlainCNN
from nin_keras.data import load_dataset
from nin_keras.evaluation.objectives.one_class import inverse_temperature
from trainers.tasks.classification import defaults
from trainers.tasks.classification.calibration import (
    calibrated,
    hold_out,
    least_kept,
    set_aside,
    with_calibration,
)
from trainers.tasks.classification.feeds import LiveFeed
from trainers.tasks.classification.probe import out_of_fold_logits
from trainers.tasks.classification.task import Classification


def names(split):
    return set(map(split.name, range(len(split))))


@pytest.mark.parametrize("flattening", [0.4, 1, 3])
def test_the_true_temperature_is_found(flattening):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (5000, 4))
    targets = (softmax(logits, 1).cumsum(1) < random.random((5000, 1))).sum(1)
    assert inverse_temperature(logits / flattening, targets) == pytest.approx(flattening, rel=0.06)


def test_a_few_right_answers_do_not_make_a_model_certain():
    logits, targets = np.tile([2.0, 0.0], (18, 1)), np.zeros(18, int)
    assert softmax(logits[0] * inverse_temperature(logits, targets))[0] == pytest.approx(
        19 / 20, abs=1e-3
    )


@pytest.mark.parametrize(("count", "keep"), [(200, 0.95), (30, 0.8), (10, 0.95)])
def test_the_threshold_keeps_the_stated_fraction_of_new_images(count, keep):
    random = np.random.default_rng(0)
    thresholds = [least_kept(random.normal(size=count), keep) for _ in range(1000)]
    assert np.mean(random.normal(size=(100, 1000)) > thresholds) == pytest.approx(keep, abs=0.01)


def test_out_of_fold_logits_cannot_learn_their_own_labels():
    random = np.random.default_rng(0)
    inputs, targets = random.normal(size=(120, 400)), np.arange(120) % 2
    logits = out_of_fold_logits(inputs, targets, 2, seed=0, groups=np.arange(100))
    assert (logits.argmax(1) == targets[:100]).mean() < 0.65
    copies = np.arange(360) % 120
    logits = out_of_fold_logits(inputs[copies], targets[copies], 2, seed=0, groups=copies)
    assert (logits.argmax(1) == targets[copies]).mean() < 0.65


def test_copies_are_set_aside_together_and_do_not_make_the_scores_sure(tmp_path):
    """The labels are random, so only a photo's own copy could tell its class."""
    random = np.random.default_rng(0)
    for photo in range(80):
        (folder := tmp_path / "ab"[photo % 2]).mkdir(exist_ok=True)
        pixels = random.integers(0, 250, (8, 8, 3), np.uint8)
        for name, shift in (("_png.rf.a", 0), ("_png.rf.b", 1), (" again", 1)):
            Image.fromarray(pixels + shift).save(folder / f"{photo}{name}.png")
    dataset = load_dataset(tmp_path, validation_fraction=0)
    recipe = with_calibration(defaults.fine_tuning(240, 1.0, "googlenet"), dataset)
    image = keras.Input((8, 8, 3))
    flat = keras.layers.Flatten()(keras.layers.Rescaling(1 / 255)(image))
    model = Classifier(image, keras.layers.Dense(2, "softmax")(flat), labels=dataset.labels)
    model.has_new_top = True
    rest, held = set_aside(dataset, recipe, model)
    photos = [{re.search(r"(\d+)[^/]*$", n)[1] for n in names(s)} for s in (rest.train, held)]
    assert (recipe.calibration_images, len(held), len(photos[1])) == (40, 120, 40)
    assert photos[0].isdisjoint(photos[1])
    _, record = calibrated(model, Classification(LiveFeed(model, rest, recipe, None, 3)), held)
    assert record["temperature"] > 1


def test_the_images_set_aside_go_by_their_pixels_and_leave_half_of_each_class(colours):
    dataset = load_dataset(colours)
    rest, held = hold_out(dataset, 12)
    assert np.bincount(held.targets).tolist() == [4, 4, 4]
    assert names(held) == names(dataset.train) - names(rest.train)
    reordered = replace(dataset, train=dataset.train.sample(len(dataset.train), seed=1))
    assert names(hold_out(reordered, 12)[1]) == names(held)
    lopsided = replace(dataset, train=dataset.train.take(range(25)))
    assert np.bincount(hold_out(lopsided, 1000)[0].train.targets).tolist() == [12, 1]


def test_a_class_called_unknown_is_refused_only_with_that_option(colours):
    dataset = replace(load_dataset(colours), labels=Labels.from_names(["a", "b", "Unknown"]))
    recipe = defaults.fine_tuning(72, 1.0, "googlenet")
    assert with_calibration(recipe, dataset).calibration_images == 36
    with pytest.raises(InputError, match="one called 'Unknown'"):
        with_calibration(replace(recipe, unknown=True), dataset)


@pytest.mark.parametrize(
    ("has_new_top", "keep_best", "count"), [(True, False, 36), (False, False, 0), (True, True, 10)]
)
def test_many_images_are_set_aside_only_if_the_top_learns_them_later(
    colours, has_new_top, keep_best, count
):
    dataset = load_dataset(colours)
    recipe = replace(defaults.fine_tuning(72, 1.0, "googlenet"), keep_best=keep_best)
    recipe = with_calibration(recipe, dataset)
    model = PlainCNN(classes=3, width=0.05, head="dense", input_shape=(8, 8, 3))
    model.has_new_top = has_new_top
    assert len(set_aside(dataset, recipe, model)[1]) == count


def test_the_fraction_to_keep_needs_the_added_class(colours):
    with pytest.raises(InputError, match="`unknown=True`"):
        with_calibration(replace(defaults.photos(72), unknown_keep=0.9), load_dataset(colours))
