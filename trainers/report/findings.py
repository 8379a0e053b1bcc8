"""What a run's validation scores say, in plain words: a verdict, checks and a threshold."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

Scores = Mapping[str, Any]
"""What metrics.json has under "keras"."""

# With fewer, an accuracy near 50% is uncertain by more than ten points either way.
ENOUGH_IMAGES = 100
ENOUGH_FOR_A_VERDICT = 20
ENOUGH_TO_JUDGE_A_CLASS = 5
FAILING = 0.5
CLASSES_NAMED = 3

GRADES = ("Useless", "Weak", "Fair", "Good")
USELESS, WEAK = 0, 1
TOO_FEW = "Too few validation images to tell"


class Finding(NamedTuple):
    passed: bool
    headline: str
    detail: str
    classes: Sequence[tuple[str, str]] = ()
    """Names, each with its score. They are apart so that the page can isolate their direction."""
    more: int = 0


class Assessment(NamedTuple):
    verdict: Finding
    checks: list[Finding]
    advice: str
    """One sentence on the minimum score that an app should use."""
    min_score: float | None


def verdict_of(
    grades: Sequence[int],
    headline: str,
    detail: str,
    labels: str,
    count: int,
    checks: Sequence[Finding],
) -> Finding:
    """Words a verdict. `grades` are those of the interval's low end, the score and the high end."""
    low, grade, high = grades
    if high - low > 1 or count < ENOUGH_FOR_A_VERDICT:
        return Finding(False, TOO_FEW, detail)
    if grade <= WEAK:
        return Finding(False, headline, f"{detail} Check the {labels}, add images or train longer.")
    if failing := [check for check in checks if check.classes and not check.passed]:
        return Finding(False, f"{headline}, but {failing[0].headline.lower()}", detail)
    return Finding(True, headline if low == grade else f"Probably a {headline.lower()}", detail)


def enough_check(count: int, things: str, doubt: str) -> Finding:
    if count >= ENOUGH_IMAGES:
        return Finding(True, f"Enough validation {things}: {count:,}", "")
    remedy = "Score more, which the model was not trained on."
    return Finding(False, f"Few validation {things}: {count}", f"{doubt} {remedy}")


def is_failing(score: float, examples: int) -> bool:
    """Returns whether a class is mostly wrong, on enough examples to tell."""
    return score < FAILING and examples >= ENOUGH_TO_JUDGE_A_CLASS


def classes_check(named: Sequence[tuple[str, str]], fails: Sequence[bool], labels: str) -> Finding:
    """Says which classes fail. `named` has the weakest first."""
    if not (failing := list(compress(named, fails))):
        return Finding(True, "No class is clearly behind. The weakest", "", named[:1])
    headline = "A class fails" if len(failing) == 1 else f"{len(failing):,} classes fail"
    remedy = f"Check the {labels}, and add training images."
    return Finding(False, headline, remedy, failing[:CLASSES_NAMED], len(failing[CLASSES_NAMED:]))
