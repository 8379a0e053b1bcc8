import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainers.engine.schedule import Schedule
from trainers.options.papers import PAPER_RECIPES
from trainers.options.recipe import Recipe


def test_nin_on_cifar_drops_tenfold_after_200_and_230_epochs():
    schedule = Schedule(PAPER_RECIPES["nin_cifar10"], 50_000)
    assert (schedule.steps_per_epoch, schedule.epochs) == (391, 260)
    steps = [0, 200 * 391 - 1, 200 * 391, 230 * 391 - 1, 230 * 391]
    assert [schedule.rate(step) for step in steps] == pytest.approx([0.1, 0.1, 0.01, 0.01, 0.001])


def test_nin_on_imagenet_drops_every_200_000_steps():
    schedule = Schedule(PAPER_RECIPES["nin_imagenet"], 1_281_167)
    assert schedule.steps == 450_000
    rates = [schedule.rate(step) for step in (199_999, 200_000, 400_000)]
    assert rates == pytest.approx([0.01, 0.001, 0.0001])


def test_googlenet_loses_4_percent_every_8_epochs():
    schedule = Schedule(PAPER_RECIPES["googlenet"], 3200)
    rates = [schedule.rate(step) for step in (799, 800, 1600)]
    assert rates == pytest.approx([0.01, 0.0096, 0.009216])


@settings(derandomize=True)
@given(st.integers(1, 200), st.floats(0, 0.99))
def test_the_rate_rises_to_its_peak_then_falls_and_is_never_zero(steps, warmup):
    recipe = Recipe(arch="nin", batch_size=1, learning_rate=1.0, max_steps=steps, warmup=warmup)
    rates = [Schedule(recipe, 7).rate(step) for step in range(steps)]
    peak = rates.index(1.0)
    assert rates == sorted(rates[:peak]) + sorted(rates[peak:], reverse=True)
    assert min(rates) > 0


def test_the_linear_rate_falls_by_equal_steps():
    recipe = Recipe(
        arch="nin", batch_size=1, learning_rate=1.0, max_steps=6, warmup=1 / 3, schedule="linear"
    )
    rates = [Schedule(recipe, 7).rate(step) for step in range(6)]
    assert rates == pytest.approx([0.5, 1, 1, 0.75, 0.5, 0.25])
