"""How far an accuracy, a score or a difference between two models can be trusted."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

CONFIDENCE = 0.95
CALIBRATION_BINS = 15


def interval(fraction: float, count: int) -> list[float]:
    """Returns Wilson's 95% interval around a `fraction` of `count` trials: 0 to 1 with none."""
    if not count:
        return [0.0, 1.0]
    test = _binomial_test(round(fraction * count), count)
    return list(map(float, test.proportion_ci(CONFIDENCE, method="wilson")))


def with_interval(name: str, hits: float, count: int) -> dict[str, Any]:
    """Returns the fraction, which is None if there is nothing to count, and its interval."""
    fraction = float(hits / count) if count else None
    return {name: fraction, f"{name}_interval": interval(fraction or 0, int(count))}


def interval_text(fraction: float, count: int) -> str:
    low, high = interval(fraction, count)
    return f"{100 * low:.1f}–{high:.1%}"


def calibration_error(scores: np.ndarray, correct: np.ndarray) -> float:
    """The gap between mean score and accuracy in 15 equal bins, weighted by their images."""
    bins = np.digitize(scores, np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], right=True)
    return float(np.abs(np.bincount(bins, scores.astype(float) - correct)).sum() / len(scores))


@dataclass(frozen=True)
class Comparison:
    """McNemar's exact test. Only the images that one model gets right, and not both, count."""

    only_first: int
    only_second: int
    p_value: float
    """How often two equally good models would differ by at least as much."""
    significant: bool


def compare(first_correct: np.ndarray, second_correct: np.ndarray) -> Comparison:
    first = int((first_correct & ~second_correct).sum())
    second = int((second_correct & ~first_correct).sum())
    p_value = float(_binomial_test(first, first + second).pvalue) if first + second else 1.0
    return Comparison(first, second, p_value, p_value < 1 - CONFIDENCE)


@lru_cache(maxsize=4096)  # the counts of a thousand classes mostly repeat
def _binomial_test(hits: int, count: int) -> Any:
    from scipy.stats import binomtest  # takes a second, which `predict` need not wait for

    return binomtest(hits, count)
