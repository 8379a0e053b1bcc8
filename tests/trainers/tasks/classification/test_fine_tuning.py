"""Fine-tuning and budgets, from a narrow GoogLeNet with random weights."""

import keras
import numpy as np
import pytest

import nin_keras
from trainers.options.run import RunOptions
from trainers.tasks.classification.planning import resolve_recipe
from trainers.tasks.classification.probe import needs_probe

SHAPE = {"width": 0.125, "input_shape": (64, 64, 3)}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    keras.utils.set_random_seed(0)
    path = tmp_path_factory.mktemp("weights") / "start.weights.h5"
    nin_keras.GoogLeNet(classes=7, last_module="4a", **SHAPE).save_weights(path)
    return path


@pytest.fixture
def fine_tune(command, colours, weights, tmp_path):
    flags = [f"--data={colours}", f"--weights={weights}", f"--output_dir={tmp_path}", "--json"]
    flags += ["--width=0.125", "--image_size=64", "--last_module=3b", "--precision=float32"]
    return lambda *more: command("train", *flags, "--max_steps=3", *more)


def test_a_budgeted_run_learns_in_a_few_steps_and_keeps_its_choice(fine_tune, weights, tmp_path):
    metrics = fine_tune("--max_size_mb=0.2").json
    [chosen] = metrics["budget"]["candidates"]
    assert chosen["chosen"]
    assert chosen["size_mb"] * 1e6 == pytest.approx(metrics["tflite"]["size_bytes"], rel=0.01)
    assert metrics["tflite"]["top1"] > 0.9
    assert "Budget" in (tmp_path / "report.html").read_text()
    assert fine_tune("--max_size_mb=0.2").json == metrics

    before = nin_keras.GoogLeNet(weights=weights, last_module="3b", classes=3, **SHAPE)
    after = keras.models.load_model(tmp_path / "model.keras")
    for name, frozen in [("conv1", True), ("inception_3b", False)]:
        old, new = (model.get_layer(name).get_weights()[0] for model in (before, after))
        assert np.array_equal(old, new) == frozen


def test_an_impossible_budget_is_refused_with_the_nearest(fine_tune, tmp_path):
    outcome = fine_tune("--max_size_mb=0.001")
    assert outcome.status == 2
    assert "The nearest possible budget is --max_size_mb=0.0" in outcome.stderr
    assert not list(tmp_path.glob("[!.]*"))


@pytest.mark.parametrize(("classes", "is_kept"), [(3, True), (7, False)])
def test_only_a_new_top_is_replaced_by_a_probe(tmp_path, classes, is_kept):
    path = tmp_path / "start.weights.h5"
    nin_keras.GoogLeNet(classes=classes, last_module="3a", **SHAPE).save_weights(path)
    model = nin_keras.GoogLeNet(weights=path, classes=3, last_module="3a", **SHAPE)
    assert needs_probe(model) != is_kept


def test_naive_modules_fine_tune_with_a_chosen_stage_frozen(command, colours, tmp_path):
    start = nin_keras.GoogLeNet(classes=3, last_module="3b", naive=True, batch_norm=True, **SHAPE)
    start.save(tmp_path / "naive.keras")
    flags = [f"--data={colours}", f"--weights={tmp_path}/naive.keras", "--frozen_stage=3a"]
    flags += [f"--output_dir={tmp_path}/run", "--max_steps=2", "--export=false"]
    assert command("train", *flags, "--precision=float32").status == 0
    after = keras.models.load_model(tmp_path / "run/model.keras")
    assert after.builder_arguments["naive"]
    for name, frozen in [("conv1", True), ("inception_3a", True), ("inception_3b", False)]:
        pairs = zip(*(model.get_layer(name).weights for model in (start, after)), strict=True)
        changed = {old.name for old, new in pairs if not np.array_equal(old, new)}
        assert changed == (set() if frozen else {"kernel"})


def test_no_auxiliary_head_is_frozen():
    options = RunOptions.of("train", {"data": "photos", "weights": "imagenet", "aux_heads": True})
    recipe = resolve_recipe(options, images=1000, native_size=None, replicas=1)
    assert (recipe.frozen_stage, recipe.cached_views) == (None, 0)
