from dataclasses import replace

import pytest

from benchmarks import trials
from trainers.tasks.classification.defaults import small_images


@pytest.mark.slow
def test_a_trial_learns_and_is_scored_on_other_training_images(monkeypatch):
    monkeypatch.setattr(trials, "HELD_OUT", 200)
    recipe = replace(small_images(1_000, None), image_size=28, epochs=2)
    assert trials._run(trials.Trial("sample", 1_000, recipe)).top1 > 0.4
