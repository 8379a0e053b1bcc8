import math
from dataclasses import replace
from types import SimpleNamespace

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nin_keras.data import evaluation_batches, load_dataset
from nin_keras.errors import InputError
from nin_keras.models.backbones import ARCHITECTURES
from nin_keras.models.build import build_classifier
from nin_keras.models.parts import top_features
from trainers.options.recipe import Recipe
from trainers.options.run import RunOptions
from trainers.tasks.budget import Candidate, chosen_cut, largest_that_fit
from trainers.tasks.classification import budget
from trainers.tasks.classification.budget import IMAGE_SIZES
from trainers.tasks.classification.probe import BATCH_SIZE, run_on_batches

GOOGLENET_MODULES = [stage.name for stage in ARCHITECTURES["googlenet"].stages]


def features(model, split):
    """What the last layer receives for each image, from that one network alone."""
    below_top = keras.Model(model.input, top_features(model))
    batches = evaluation_batches(split, model.resize_rule, BATCH_SIZE)
    return run_on_batches(below_top, batches, len(split))[0]


def measure(module, size):
    depth = 1 + GOOGLENET_MODULES.index(module)
    ram = 6 * depth + 11 * size**2 / 1024
    return Candidate(module, size, 0.2 + (2 + depth) * size**2 / 20_000, 0.7 * depth, ram)


def walk(latency=math.inf, size=math.inf, ram=math.inf):
    return list(largest_that_fit(GOOGLENET_MODULES, IMAGE_SIZES, measure, latency, size, ram))


@settings(derandomize=True)
@given(st.floats(0.9, 40), st.floats(0.7, 8), st.floats(50, 700))
def test_the_walk_finds_what_trying_everything_finds(latency, size, ram):
    everything = [measure(module, side) for module in GOOGLENET_MODULES for side in IMAGE_SIZES]
    within = [c for c in everything if c.latency_ms <= latency and c.size_mb <= size]
    within = [c for c in within if c.ram_kb <= ram]
    expected = {c.last_module: c.image_size for c in reversed(within)}
    measured = walk(latency, size, ram)
    assert {c.last_module: c.image_size for c in measured if c.fits} == expected
    assert len(measured) < 22


def test_an_impossible_budget_is_refused_with_one_that_works():
    with pytest.raises(InputError, match=r"is `max_latency_ms=0\.9` `max_size_mb=0\.7`\.$"):
        walk(0.1, 0.1)
    assert any(candidate.fits for candidate in walk(0.9, 0.7))
    with pytest.raises(InputError, match=r"is `max_ram_kb=50`\.$"):
        walk(ram=49)
    assert any(candidate.fits for candidate in walk(ram=50))


def test_the_size_includes_the_class_unknown(colours, monkeypatch):
    monkeypatch.setattr("trainers.tasks.budget.latency", lambda file: SimpleNamespace(median_ms=1))
    options = RunOptions(max_size_mb=9, overrides={"image_size": 32, "last_module": "3a"})
    recipe = Recipe(arch="googlenet", width=0.5, batch_size=1, learning_rate=1)
    plain, added = (
        budget.search_budget(options, load_dataset(colours), replace(recipe, unknown=unknown))
        for unknown in (False, True)
    )
    growth = added["candidates"][0]["size_mb"] - plain["candidates"][0]["size_mb"]
    assert growth * 1e6 > 128 * 35 * 4  # its kernel, in float32


def test_the_search_chooses_the_most_accurate_cut_that_fits_and_then_the_faster(
    colours, monkeypatch
):
    accuracy = {"3a": 0.6, "3b": 0.9, "4a": 0.9, "4b": 0.7, "4c": 1.0}

    def a_millisecond_a_module(options, dataset, cut):
        return Candidate(cut.last_module, cut.image_size, 1 + [*accuracy].index(cut.last_module), 1)

    monkeypatch.setattr(budget, "_measure", a_millisecond_a_module)

    def stand_in(candidates, network, family, split):
        assert len(set(map(split.name, range(len(split))))) == len(split), "a copy is probed"
        places = np.arange(len(split)) / len(split)
        return [
            np.eye(3)[(split.targets + (places >= accuracy[c.last_module])) % 3] for c in candidates
        ]

    monkeypatch.setattr(budget, "_features", stand_in)
    monkeypatch.setattr(budget, "out_of_fold_logits", lambda inputs, *_: inputs)
    options = RunOptions(max_latency_ms=4.5, overrides={"image_size": 64})
    recipe = Recipe(arch="googlenet", batch_size=1, learning_rate=1)
    dataset = load_dataset(colours)
    twice = replace(dataset, train=dataset.train.take([*range(len(dataset.train))] * 2))
    found = budget.search_budget(options, twice, recipe)
    assert [each["fits"] for each in found["candidates"]] == [True] * 4 + [False]
    assert chosen_cut(found) == {"last_module": "3b", "image_size": 64}


def test_one_pass_gives_each_candidate_its_own_features(colours, tmp_path):
    family, split = ARCHITECTURES["googlenet"], load_dataset(colours).validation
    build_classifier(family, width=0.05, last_module="4a").save_weights(
        path := tmp_path / "net.weights.h5"
    )

    def network(module, size):
        shape = {"width": 0.05, "input_shape": (size, size, 3), "last_module": module}
        return build_classifier(family, weights=path, classes=3, **shape)

    cuts = [("3a", 32), ("3b", 32), ("4a", 31)]
    shared = budget._features([Candidate(*cut, 0, 0) for cut in cuts], network, family, split)
    for cut, found in zip(cuts, shared, strict=True):
        np.testing.assert_allclose(found, features(network(*cut), split), rtol=1e-4, atol=1e-6)
