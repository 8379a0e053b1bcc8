import math

import numpy as np
import pytest

from nin_keras.evaluation.statistics import calibration_error, compare, interval


@pytest.mark.parametrize(("hits", "count"), [(0, 1), (1, 1), (22, 35), (0, 9), (460, 500)])
def test_an_interval_is_wilsons(hits, count):
    # The ends are the p for which (fraction - p)² = z² p (1 - p) / count.
    fraction, spread = hits / count, 1.959964**2 / count
    expected = sorted(np.roots([1 + spread, -2 * fraction - spread, fraction**2]))
    assert interval(fraction, count) == pytest.approx(expected)


def test_nothing_counted_could_be_anything():
    assert interval(0, 0) == [0, 1]


@pytest.mark.parametrize("seed", range(5))
def test_calibration_error_follows_its_formula(seed):
    random = np.random.default_rng(seed)
    scores = np.append(random.random(300), [1, 1, 0.2])
    correct = random.random(len(scores)) < scores ** (seed + 1)
    bins = [(scores > n / 15) & (scores <= (n + 1) / 15) for n in range(15)]
    expected = sum(rows.mean() * abs(scores[rows].mean() - correct[rows].mean()) for rows in bins)
    assert calibration_error(scores, correct) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("first", "second"), [(0, 0), (0, 5), (6, 0), (7, 7), (30, 12), (900, 1000)]
)
def test_a_comparison_counts_only_where_the_models_differ(first, second):
    counts = [first, second, 50, 20]
    test = compare(*(np.repeat(each, counts) == 1 for each in ([1, 0, 1, 0], [0, 1, 1, 0])))
    tail = sum(math.comb(first + second, hits) for hits in range(min(first, second) + 1))
    expected = min(1, 2 * tail / 2 ** (first + second))
    assert (test.only_first, test.only_second, test.significant) == (first, second, expected < 0.05)
    assert test.p_value == pytest.approx(expected)
