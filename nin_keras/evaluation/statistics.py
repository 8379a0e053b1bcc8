"""How far an accuracy, a score or a difference between two models can be trusted."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from scipy.special import bdtr

CONFIDENCE = 0.95
CALIBRATION_BINS = 15


def interval(fraction: float, count: int) -> list[float]:
    """Wilson's 95% interval around a `fraction` of `count` trials. With none, it is 0 to 1."""
    z2 = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) ** 2
    middle = (fraction * count + z2 / 2) / (count + z2)
    reach = math.sqrt(z2 * (fraction * (1 - fraction) * count + z2 / 4)) / (count + z2)
    return [middle - reach if fraction > 0 else 0.0, middle + reach if fraction < 1 else 1.0]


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
    p_value = min(1.0, 2 * float(bdtr(min(first, second), first + second, 0.5)))
    return Comparison(first, second, p_value, p_value < 1 - CONFIDENCE)
